package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func wantMatches(t *testing.T, printed string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(printed) {
			t.Errorf("nothing matches %s in:\n%s", pattern, printed)
		}
	}
}

// The settings name this machine twice over, as a shared home's would, and a host that is down.
func TestAllHostsAreListedOnce(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	lab := here.Hosts(24576, "lab")[0]
	here.SSH("again", here)
	here.SSH("off", lab.Machine).SetDown(true)
	own, _ := os.Hostname()

	unset := here.Try("cotenant", "ls", "--host", "all")
	if unset.Status != 2 || !strings.Contains(unset.Stderr, "config set remote.hosts") {
		t.Errorf("without remote.hosts: %+v", unset)
	}
	here.Run("config", "set", "remote.hosts", own+",again,lab,off")
	here.Run("add", "--name", "near", "--metric", "acc", "--", "echo", "acc=0.5")
	lab.Run("add", "--name", "far", "--metric", "acc", "--", "echo", "acc=0.9")
	lab.Run("sweep", "--hold", "--param", "n=1,2", "--", "echo", "{n}")
	lab.Run("run", "--name", "outside", "--", "true")
	here.Run("wait", "1")
	lab.Run("wait", "1")

	wantMatches(t, here.Run("ls", "--host", "all"),
		`\AID .*\n1 +succeeded +near .*\nlab:1 +succeeded +far .*\nlab:s1 +held .*\nlab:run +succeeded +outside .*\noff:\? +unknown .*unreachable.*\z`)
	wantMatches(t, here.Run("ls", "1", "lab:1", "--sort=-acc"), `\AID .*\nlab:1 .*0\.9.*\n1 .*0\.5.*\z`)
	wantMatches(t, here.Run("ls", "--host", "lab", "s1"), "^lab:3 +held .*`cotenant release --host lab`")
	if partly := here.Try("cotenant", "ls", "1", "lab:99"); partly.Status != 1 || !strings.Contains(partly.Stderr, "lab: ") {
		t.Errorf("a job that is not there: %+v", partly)
	}

	listing := rig.JSON[api.Listing](here, "ls", "--host", "all")
	if len(listing.Jobs) != 4 || listing.Jobs[0].Host != "" || listing.Jobs[1].Host != "lab" || listing.Counts[job.Held] != 2 {
		t.Errorf("the jobs: %+v", listing)
	}
	if len(listing.Hosts) != 3 || listing.Hosts[1].Error != "" || !strings.Contains(listing.Hosts[2].Error, "unreachable") {
		t.Errorf("the hosts: %+v", listing.Hosts)
	}

	wantMatches(t, here.Run("report", "--host", "all"),
		`\AOn 2 machines: 2 succeeded, 2 held\. Unknown: off\.$`, `^== lab ==\nSince .*1 succeeded, 2 held`, `^== off ==\nunknown: unreachable`)
	wantMatches(t, here.Run("report", "--host", "all", "--json"), `"hosts":\[\{"name":"lab","error":"","report":\{"since".*"name":"far".*\{"name":"off","error":"unreachable.*"report":null`)
	wantMatches(t, here.Run("report", "--host", "all", "--by", "user", "--csv"), `\Auser,.*,host$`)

	status := here.Run("status", "--host", "all")
	wantMatches(t, status, `^lab\b`, `^Your queue: 0 running, 0 queued, 2 held$`, `^off\b.*\n?.*unreachable`)
	if strings.Contains(status, "again") {
		t.Errorf("this machine is there twice:\n%s", status)
	}
}

func TestAHostWithTwoNamesIsWatchedOnceAndListedByEither(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	lab := here.Hosts(24576, "lab")[0]
	here.SSH("alias", lab.Machine)
	here.SSH("again", here)
	here.Run("config", "set", "remote.hosts", "again,lab,alias")
	watched := here.Run("status", "--host", "all", "--watch", "50ms", "--count", "2")
	if strings.Count(watched, "\n") != 3 || strings.Contains(watched, `"again"`) {
		t.Errorf("not two readings of two machines:\n%s", watched)
	}
	lab.Run("sweep", "--hold", "--param", "n=1,2", "--", "echo", "{n}")
	wantMatches(t, here.Run("ls", "lab:1", "alias:2"), `^lab:1 `, `^alias:2 `)
	wantMatches(t, here.Run("ls", "--host", "all", "held"), `\AID.*\nlab:s1 .*\nlab:1 .*\nlab:2 .*\z`)
}

func TestAHostNamedAllKeepsItsStatus(t *testing.T) {
	t.Parallel()
	here := rig.New(t)
	here.Hosts(24576, "all")
	wantMatches(t, here.Run("status", "--host", "all"), `^all\b`)
}

func TestAKeptSessionIsOnlyAShortCut(t *testing.T) {
	t.Parallel()
	here := rig.New(t)
	lab := here.Hosts(24576, "lab")[0]
	lab.Run("add", "--hold", "--", "true")
	kept := func() bool {
		sockets, _ := filepath.Glob(filepath.Join(here.Home, "hosts", "*", "ssh", "*.kept"))
		return len(sockets) == 1
	}
	here.Run("ls", "--host", "lab")
	rig.Eventually(t, "the session is kept", kept)

	// Without ssh, only the keeper can answer, and what it says is new.
	lab.Run("add", "--hold", "--", "true")
	withoutSSH := *here
	withoutSSH.Env = slices.Concat(here.Env, []string{"PATH=/nowhere"})
	wantMatches(t, withoutSSH.Run("ls", "--host", "lab"), `^lab:2 +held`)
	lab.Run("daemon", "stop") // to which the link there has kept a connection
	lab.Run("add", "--hold", "--", "true")
	wantMatches(t, withoutSSH.Run("ls", "--host", "lab"), `^lab:3 +held`)

	lab.Server.Cut()
	rig.Eventually(t, "the keeper has left", func() bool { return !kept() })
	wantMatches(t, here.Run("ls", "--host", "lab"), `^lab:2 +held`)
}
