package login

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// standInBusctl keeps systemd's rules for the two methods, and moves processes in the folder where it lies.
const standInBusctl = `#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >>calls
if [ -e down ]; then echo "Failed to connect to bus" >&2; exit 1; fi
unit=$8
case $6 in
StartTransientUnit)
	set -C
	echo "$*" >"$unit" || exit 1
	set +C
	set -- "${14}" ;;
AttachProcessesToUnit)
	grep -q 'Delegate b true' "$unit" || exit 1
	shift 10 ;;
esac
for pid; do
	mkdir -p "proc/$pid"
	echo "0::/user.slice/user-7.slice/user@7.service/app.slice/$unit" >"proc/$pid/cgroup"
done
`

func standInScopes(t *testing.T) (Scopes, string) {
	dir := t.TempDir()
	busctl := filepath.Join(dir, "busctl")
	// Written by another process, so that no child of this one holds it open when it is run.
	err := exec.Command("sh", "-ec", `printf %s "$1" >"$2"; chmod 755 "$2"`, "sh", standInBusctl, busctl).Run()
	if err != nil {
		t.Fatal(err)
	}
	return Scopes{root: os.DirFS(dir), busctl: busctl}, dir
}

func TestAJobIsGatheredThoughItForksMeanwhile(t *testing.T) {
	scopes, dir := standInScopes(t)
	rounds := [][]int{{10, 11}, {10, 11, 12}, {10, 12, 13}, {10, 12, 13, 14}}
	round := -1
	err := scopes.Gather(t.Context(), "job", func() []int {
		round = min(round+1, len(rounds)-1)
		return rounds[round]
	})
	if err != nil {
		t.Fatal(err)
	}
	for pid := 10; pid <= 14; pid++ {
		if !strings.Contains(cgroups(scopes.root, pid), "/job.scope") {
			t.Errorf("process %d stayed behind", pid)
		}
	}
	calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
	if strings.Count(string(calls), "StartTransientUnit") != 1 || !strings.Contains(string(calls), "DefaultDependencies b false") {
		t.Errorf("the calls were:\n%s", calls)
	}
}

func TestGatheringGivesUpWithoutAManager(t *testing.T) {
	scopes, dir := standInScopes(t)
	if err := os.Mkdir(filepath.Join(dir, "down"), 0o700); err != nil {
		t.Fatal(err)
	}
	err := scopes.Gather(t.Context(), "job", func() []int { return []int{10} })
	if !strings.Contains(fmt.Sprint(err), "Failed to connect") {
		t.Errorf("got %v", err)
	}
}

func TestScopesAreUsedOnlyWhereALogoutDoesNoMoreHarm(t *testing.T) {
	for _, test := range []struct {
		cgroup   string
		lingerer string
		want     bool
	}{
		{"/user.slice/user-7.slice/user@7.service/app.slice/cotenant-1.service", "other", true},
		{"/user.slice/user-7.slice/session-3.scope", "me", true},
		{"/user.slice/user-7.slice/session-3.scope", "other", false},
		{"/system.slice/slurmstepd.scope/job_4", "me", false},
		{"/", "me", false},
	} {
		root := fstest.MapFS{
			"proc/" + strconv.Itoa(os.Getpid()) + "/cgroup": {Data: []byte("0::" + test.cgroup + "\n")},
			"var/lib/systemd/linger/" + test.lingerer:       {},
		}
		scopes := Scopes{root: root, user: "me"}
		if scopes.Possible() != test.want {
			t.Errorf("%+v: got %t", test, !test.want)
		}
	}
}
