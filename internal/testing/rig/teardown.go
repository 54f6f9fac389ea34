package rig

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is long because it costs time only when a test fails, and CI's cores are shared.
const patience = 45 * time.Second

// Eventually polls until the condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !Poll(holds) {
		t.Fatalf("timed out waiting until %s", what)
	}
}

// Poll reports whether the condition came to hold in time.
func Poll(holds func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Processes lists the living processes that were started on the machine.
func (m *Machine) Processes() []int { return marked(m.Env[0]) }

func marked(entry string) (pids []int) {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		if environ, _ := os.ReadFile("/proc/" + process.Name() + "/environ"); slices.Contains(strings.Split(string(environ), "\x00"), entry) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func tearDown(t testing.TB, root, mark string) {
	// As after `daemon stop`, nothing then starts a killed daemon again.
	states, _ := filepath.Glob(filepath.Join(root, "*", "hosts", "*"))
	for _, state := range states {
		_ = os.WriteFile(filepath.Join(state, "daemon.stopped"), nil, 0o600) // failing that, a revived one is killed too
	}
	// A process in the middle of exec shows no environment, so one empty scan proves nothing.
	emptyScans := 0
	gone := Poll(func() bool {
		emptyScans++
		for _, pid := range marked(mark) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			emptyScans = 0
		}
		return emptyScans == 2
	})
	if !gone {
		t.Errorf("processes outlived the test: %v", marked(mark))
	}
	races, _ := filepath.Glob(filepath.Join(root, "race.*"))
	for _, file := range races {
		report, _ := os.ReadFile(file)
		t.Errorf("the binary has a data race:\n%s", report)
	}
	if t.Failed() {
		logs, _ := filepath.Glob(filepath.Join(root, "*", "hosts", "*", "daemon.log"))
		for _, file := range logs {
			log, _ := os.ReadFile(file)
			t.Logf("%s:\n%s", file, log[max(0, len(log)-4000):])
		}
	}
	if err := os.RemoveAll(root); err != nil {
		t.Error(err)
	}
}
