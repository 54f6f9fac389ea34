package proc

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func softLimit(resource int) int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // it fails only for an unknown resource
	return int(min(limit.Cur, math.MaxInt32))
}

// FileLimit is this process's `ulimit -n`.
func FileLimit() int { return softLimit(unix.RLIMIT_NOFILE) }

// CanOpen reports whether this process could open so many more files.
func CanOpen(files int) bool {
	// No queue comes near such a limit, so the count is spared.
	const ample = 1 << 16
	limit := FileLimit()
	if limit >= ample {
		return true
	}
	open, err := os.ReadDir("/proc/self/fd")
	return err == nil && len(open)+files <= limit
}

// ThreadLimit is this process's `ulimit -u`, which counts the threads of all its user's processes.
func ThreadLimit() int { return softLimit(unix.RLIMIT_NPROC) }

// CanStart reports whether this process and its children could start so many more threads.
func CanStart(threads int) bool {
	room := ThreadLimit() - threads
	// The limit does not bind root. The machine's count is much cheaper than the user's.
	return os.Getuid() == 0 || threadsOfMachine() <= room || threadsOf(os.Getuid()) <= room
}

func threadsOfMachine() int {
	load, _ := os.ReadFile("/proc/loadavg")
	_, afterRunning, _ := strings.Cut(string(load), "/")
	total, _, _ := strings.Cut(afterRunning, " ")
	threads, err := strconv.Atoi(total)
	// A sandbox may give no count.
	if err != nil || threads == 0 {
		return math.MaxInt
	}
	return threads
}

func threadsOf(uid int) (threads int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		var tasks unix.Stat_t
		err = unix.Stat(file(pid, "task"), &tasks)
		// Like any folder, it has two links, and one for each folder in it.
		if err == nil && int(tasks.Uid) == uid {
			threads += max(int(tasks.Nlink)-2, 1)
		}
	}
	return threads
}
