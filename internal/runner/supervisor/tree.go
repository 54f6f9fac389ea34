package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job/instance"
)

// flushTime is how long the helpers of a job that has finished get to leave by themselves.
const flushTime = time.Second

// A tree is a job's processes, all of which are below this one, because it is a subreaper.
//
// They are ended in waves. The first is the main process. Each next wave is whatever is uppermost once the last has gone,
// so a program is never robbed of a helper while it writes its checkpoint. At the end of the grace period all are killed.
type tree struct {
	paths      config.Paths
	stopSignal syscall.Signal
	grace      time.Duration

	main      int
	mainEnded bool
	status    syscall.WaitStatus
	// gone may leave children that were spared.
	gone, spared bool

	// These are set once it is ending. It is to be advanced when due fires, and when a child ends.
	signal           syscall.Signal
	signalAt, killAt time.Time
	due              <-chan time.Time
	pause            time.Duration

	signalled       map[proc.ID]bool
	helpers, killed []proc.Process
}

func newTree(main int, paths config.Paths, order Order) *tree {
	return &tree{
		paths: paths, stopSignal: cmp.Or(unix.SignalNum(order.StopSignal), syscall.SIGTERM), grace: order.Grace,
		main: main, signalled: map[proc.ID]bool{},
	}
}

// stop begins to end the job, unless it is ending already.
func (t *tree) stop() (begun bool) {
	if t.advance(); t.gone || t.signal != 0 {
		return false
	}
	t.end(t.stopSignal, 0)
	t.advance()
	return true
}

func (t *tree) end(signal syscall.Signal, after time.Duration) {
	t.signal, t.signalAt = signal, time.Now().Add(after)
	t.killAt = t.signalAt.Add(t.grace)
}

func (t *tree) advance() {
	if t.gone = t.reap(); t.gone {
		return
	}
	if t.mainEnded && t.signal == 0 {
		t.end(syscall.SIGTERM, flushTime)
	}
	if t.signal == 0 {
		return
	}
	table := proc.Scan()
	daemon, _ := instance.PID(t.paths)
	living, spared := members(table, os.Getpid(), t.paths, daemon)
	switch now := time.Now(); {
	case t.mainEnded && spared && len(living) == 0:
		t.gone, t.spared = true, true
	case !now.Before(t.killAt):
		t.kill(living)
	case !now.Before(t.signalAt) && !slices.ContainsFunc(living, func(p proc.Process) bool { return t.signalled[p.ID] }):
		t.sendWave(living)
	}
	// Only the ends of this process's own children are announced.
	t.pause = min(2*t.pause+10*time.Millisecond, tickEvery)
	wait := t.pause
	for _, next := range []time.Time{t.signalAt, t.killAt} {
		if left := time.Until(next); left > 0 {
			wait = min(wait, left)
		}
	}
	t.due = time.After(wait)
}

func (t *tree) reap() (noChildren bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return errors.Is(err, syscall.ECHILD)
		}
		if pid == t.main && !t.mainEnded {
			t.mainEnded, t.status = true, status
		}
	}
}

// sendWave signals the uppermost processes, and through wrappers those that they run. Living lists parents first,
// so a shell has its signal before it can go on to its next command.
func (t *tree) sendWave(living []proc.Process) {
	wrappers := map[int]bool{os.Getpid(): t.mainEnded}
	for _, p := range living {
		isMain := !t.mainEnded && p.PID == t.main
		if !isMain && (!wrappers[p.Parent] || isFilter(p)) {
			continue
		}
		wrappers[p.PID], t.signalled[p.ID], t.pause = isWrapper(p), true, 0
		if p.Signal(t.signal) == nil && t.mainEnded {
			t.helpers = append(t.helpers, p)
		}
		_ = p.Signal(syscall.SIGCONT) // a stopped process would never see the other
	}
}

func (t *tree) kill(living []proc.Process) {
	for _, p := range living {
		if p.Signal(syscall.SIGKILL) == nil && len(t.killed) < 1000 && !slices.ContainsFunc(t.killed, func(q proc.Process) bool { return q.ID == p.ID }) {
			t.killed, t.pause = append(t.killed, p), 0
		}
	}
}

func (t *tree) notes() (notes []string) {
	if len(t.helpers) > 0 {
		notes = append(notes, "stopped what was left running after the main process: "+describe(t.helpers))
	}
	if len(t.killed) > 0 {
		notes = append(notes, fmt.Sprintf("killed what was still running after the grace period of %s: %s", text.Duration(t.grace), describe(t.killed)))
	}
	return notes
}

// members lists the living processes of a job that are below root, parents first. A job that adds
// another can start the queue's daemon, which is spared, and so are the supervisors that it leaves.
func members(table proc.Table, root int, paths config.Paths, daemon int) (living []proc.Process, spared bool) {
	table.Walk(root, func(p proc.Process) bool {
		if p.PID == daemon || p.Name == processName && slices.Contains(p.Args(), paths.State) {
			spared = true
			return false
		}
		if !p.Dead {
			living = append(living, p)
		}
		return true
	})
	return living, spared
}

// isWrapper tells the programs that run another, and do not pass signals on.
func isWrapper(p proc.Process) bool {
	// The kernel names a script's process after the script.
	switch strings.TrimPrefix(filepath.Base(p.Args()[0]), "-") {
	case "sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "fish", "csh", "tcsh", "time", "flock", "xargs":
		return true
	}
	return false
}

// isFilter tells the usual readers of a program's output. They end when it does, and if they ended first, so would it.
func isFilter(p proc.Process) bool {
	switch p.Name {
	case "tee", "cat", "grep", "rg", "sed", "awk", "gawk", "mawk", "tr", "cut", "head", "tail", "sort", "uniq", "wc", "jq",
		"ts", "pv", "logger", "systemd-cat", "rotatelogs", "gzip", "pigz", "bzip2", "xz", "zstd":
		return strings.HasPrefix(p.Descriptor(0), "pipe:")
	}
	return false
}

func describe(processes []proc.Process) string {
	const most = 5
	var names []string
	for _, p := range processes[:min(most, len(processes))] {
		names = append(names, fmt.Sprintf("%s (PID %d)", text.Clean(p.Name), p.PID))
	}
	if len(processes) > most {
		names = append(names, fmt.Sprintf("%d more", len(processes)-most))
	}
	return text.List(names)
}
