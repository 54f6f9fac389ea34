package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// ReleasedCommit is the release that every later one must work with.
const ReleasedCommit = "218a216"

// A Release is the source and the binary of ReleasedCommit.
type Release struct {
	Source, Binary string
}

// Released builds the release from git's history. It skips the test in a copy that lacks that history.
func Released(t testing.TB) Release {
	t.Helper()
	if exec.Command("git", "-C", Root(), "cat-file", "-e", ReleasedCommit+"^{commit}").Run() != nil {
		t.Skipf("needs commit %s in git's history: run `git fetch --unshallow`", ReleasedCommit)
	}
	folder, err := buildRelease()
	if err != nil {
		t.Fatal(err)
	}
	return Release{Source: filepath.Join(folder, "source"), Binary: filepath.Join(folder, "cotenant")}
}

// The binary is dated long ago, because two builds without a version are ranked by their files' times.
// It has the race detector if the test has, so that the libraries are compiled only once.
const releaseRecipe = `set -euo pipefail
mkdir -p "$2/source"
git archive "$1" | tar -x -C "$2/source"
go -C "$2/source" build -buildvcs=false "$3" -o "$2/unfinished" .
touch -d 2020-01-01 "$2/unfinished"
mv "$2/unfinished" "$2/cotenant"`

var buildRelease = sync.OnceValues(func() (string, error) {
	name := fmt.Sprintf("release-%s-race-%t", ReleasedCommit, raceDetector)
	return buildInto(name, func(folder string) *exec.Cmd {
		if _, err := os.Stat(filepath.Join(folder, "cotenant")); err == nil {
			return nil
		}
		return exec.Command("bash", "-c", releaseRecipe, "bash", ReleasedCommit, folder, RaceFlag)
	})
})

// RaceFlag makes the go command use what was compiled for this test.
var RaceFlag = fmt.Sprintf("-race=%t", raceDetector)
