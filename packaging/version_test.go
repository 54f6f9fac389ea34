package packaging_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/module"
)

// A daemon gives way to a newer program, so a release must be numbered as a build from source is.
func TestVersionIsSpelledAsGoDoes(t *testing.T) {
	t.Parallel()
	folder, when := t.TempDir(), time.Date(2026, 1, 2, 3, 4, 5, 0, time.FixedZone("", 3600))
	script, err := filepath.Abs("version")
	if err != nil {
		t.Fatal(err)
	}
	shell := func(commands string) string {
		t.Helper()
		cmd := exec.Command("bash", "-ec", commands)
		cmd.Dir, cmd.Env = folder, []string{
			"PATH=" + os.Getenv("PATH"), "SCRIPT=" + script, "GIT_COMMITTER_DATE=" + when.Format(time.RFC3339),
			"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.org",
		}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", commands, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	expect := func(want string) {
		t.Helper()
		if got := shell("packaging/version"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	shell(`git init -q; install -D "$SCRIPT" packaging/version; git add .; git commit -qm first`)
	expect(module.PseudoVersion("v0", "", when, shell("git rev-parse --short=12 HEAD")))
	for _, tag := range []string{"v0.9.0", "v0.10.0-rc.1", "v0.10.0"} {
		shell("git tag " + tag)
		expect(tag)
		expect(module.PseudoVersion("v0", tag, when, shell("git commit -q --allow-empty -m next; git rev-parse --short=12 HEAD")))
	}
	shell("git tag v1.0.0; touch uncommitted")
	expect("v1.0.0+dirty")
}
