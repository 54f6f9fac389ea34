package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Usage is what a process costs.
type Usage struct {
	CPU time.Duration // since it started
	// Resident and Private are in MiB. Private leaves out the pages of files, which other processes share.
	Resident, Private float64
	Descriptors       int
	Threads           int
}

// Usage reads it from /proc.
func (m *Machine) Usage(pid int) (usage Usage) {
	m.t.Helper()
	// Finer than the ticks in /proc/PID/stat.
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		var running time.Duration
		if stat, err := os.ReadFile(thread); err == nil {
			_, _ = fmt.Sscan(string(stat), &running)
		}
		usage.CPU += running
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	m.check(err)
	usage.Descriptors = len(descriptors)
	usage.Threads = len(threads)
	memory, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	m.check(err)
	for field, mebibytes := range map[string]*float64{"\nRss:": &usage.Resident, "\nAnonymous:": &usage.Private} {
		_, rest, _ := strings.Cut(string(memory), field)
		_, err := fmt.Sscan(rest, mebibytes)
		m.check(err)
		*mebibytes /= 1024
	}
	return usage
}
