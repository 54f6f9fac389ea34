package e2e

import (
	"path/filepath"
	"testing"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/testing/rig"
)

// setSSH adds to the user's ssh settings for a host. The first value that ssh reads counts, and this file comes first.
func setSSH(here *rig.Machine, host, settings string) {
	here.Write("../ssh/0-"+host+".host", "Host "+host+"\n"+settings+"\n")
}

func TestAnUnknownHostKeyIsNeitherAskedAboutNorAccepted(t *testing.T) {
	t.Parallel()
	here, _ := withLab(t)
	setSSH(here, "lab", "StrictHostKeyChecking ask")
	term := here.Terminal(rig.Window{Columns: 200, Rows: 10}, "add", "--host", "lab", "true")
	term.Await("Host key verification failed", "`ssh lab` must work without a prompt")
	if status := term.Wait(); status != 1 || wholefile.Exists(filepath.Join(here.Dir, "../ssh/known")) {
		t.Errorf("status %d, or the key was kept", status)
	}
}

func TestTheUsersOwnConnectionServesAHostThatNeedsAPrompt(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	setSSH(here, "lab", "PubkeyAuthentication no\nControlPath "+filepath.Join(here.Dir, "master"))
	wantResult(t, here.Try("cotenant", "add", "--host", "lab", "true"), 1, "Permission denied")
	if n := lab.Server.Accepted(); n != 1 {
		t.Errorf("a refused login was tried %d times", n)
	}
	here.Start("ssh", "-MN", "-o", "PubkeyAuthentication=yes", "lab")
	awaitFileIn(t, here, "master")
	wantResult(t, here.Try("cotenant", "add", "--host", "lab", "true"), 0, "lab:1")
}

func TestAHostSpellsTimesInThisZone(t *testing.T) {
	t.Parallel()
	here, _ := withLab(t)
	here.Env = append(here.Env, "TZ=Asia/Tokyo")
	id := here.Run("add", "--host", "lab", "--not-before", "2099-03-01 08:15", "true")
	wantResult(t, here.Try("cotenant", "show", id), 0, "08:15")
	wantResult(t, here.Try("cotenant", "why", id), 0, "08:15")
}
