package rig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Freeze stops a process, and returns once it has. On a busy machine, its other threads run on for a while after SIGSTOP.
func Freeze(t testing.TB, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "every thread has stopped", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		for _, thread := range threads {
			status, _ := os.ReadFile(thread)
			if !bytes.Contains(status, []byte("State:\tT")) {
				return false
			}
		}
		return true
	})
}
