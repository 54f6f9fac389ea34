package supervisor

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
)

const (
	mostErrorFiles = 8
	// mostProcessesSeen keeps a look cheap. A script's redirections are near the top of its tree.
	mostProcessesSeen = 32
	mostTicksToLook   = 16
)

// errorFiles notes where a job's processes send their standard error, as a script's `train > log 2>&1` does.
// It looks less and less often.
type errorFiles struct {
	// paths has the last one seen at its end.
	paths       job.Words
	pause, wait int // in ticks
}

func (e *errorFiles) hurry() {
	e.pause = 0
	e.wait = 0
}

func (e *errorFiles) tick() {
	if e.wait > 0 {
		e.wait--
		return
	}
	e.wait = e.pause
	e.pause = min(e.pause+1, mostTicksToLook)
	pids := proc.Children(os.Getpid())
	for i := 0; i < len(pids) && i < mostProcessesSeen; i++ {
		e.note(proc.ID{PID: pids[i]}.Descriptor(syscall.Stderr))
		pids = append(pids, proc.Children(pids[i])...)
	}
}

func (e *errorFiles) note(target string) {
	if !strings.HasPrefix(target, "/") || target == os.DevNull {
		return
	}
	e.paths = slices.DeleteFunc(e.paths, func(path string) bool { return path == target })
	e.paths = append(e.paths, target)
	e.paths = e.paths[max(len(e.paths)-mostErrorFiles, 0):]
}
