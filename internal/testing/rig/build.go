// Package rig is a simulated NVIDIA machine for tests and benchmarks, and the means to run the built binary on it.
// The product never imports it.
package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Root is the folder of the module under test.
var Root = sync.OnceValue(func() string {
	out, _ := exec.Command("go", "env", "GOMOD").Output() // a failure shows in the build that follows
	return filepath.Dir(strings.TrimSpace(string(out)))
})

// Tools builds gpurig and the stand-in NVML library, and returns their folder. Its "old" folder is an old driver.
var Tools = sync.OnceValues(func() (string, error) {
	sources := filepath.Join(Root(), "internal", "testing", "rig", "c")
	files, err := filepath.Glob(filepath.Join(sources, "*"))
	reader, readerErr := filepath.Glob(filepath.Join(sources, "..", "from", "*.go"))
	err = errors.Join(err, readerErr)
	digest := sha256.New()
	for _, file := range append(files, reader...) {
		content, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr)
		digest.Write(content)
	}
	if err != nil {
		return "", err
	}
	return buildInto(fmt.Sprintf("rig-%.6x", digest.Sum(nil)), func(folder string) *exec.Cmd {
		if _, err := os.Stat(filepath.Join(folder, "gpurig")); err == nil {
			return nil
		}
		return exec.Command("bash", filepath.Join(sources, "build"), folder)
	})
})

// Even a build that changes nothing touches its output, and other tests' daemons would hand over to that "newer" binary.
const binaryRecipe = `set -euo pipefail
go build "$2" -o "$1/built" .
cmp -s "$1/built" "$1/cotenant" || cp --remove-destination "$1/built" "$1/cotenant"`

// Binary builds cotenant, with the race detector if the test has it, and returns its path.
var Binary = sync.OnceValues(func() (string, error) {
	name := fmt.Sprintf("bin-%.6x-race-%t", sha256.Sum256([]byte(Root())), raceDetector)
	folder, err := buildInto(name, func(folder string) *exec.Cmd {
		return exec.Command("bash", "-c", binaryRecipe, "bash", folder, RaceFlag)
	})
	return filepath.Join(folder, "cotenant"), err
})

// buildInto keeps builds between runs, where the other Unix users of a test can reach them.
// Test binaries run side by side, so each folder has a lock.
func buildInto(name string, command func(folder string) *exec.Cmd) (string, error) {
	folder := filepath.Join(os.TempDir(), fmt.Sprintf("cotenant-test-%d", os.Getuid()), name)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	if build := command(folder); build != nil {
		build.Dir = Root()
		if out, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", build, err, out)
		}
	}
	return folder, nil
}
