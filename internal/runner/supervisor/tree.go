package supervisor

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner"
	"cotenant/internal/runner/keeper"
)

// flushTime is how long the output of a job that has finished gets to reach its file.
const flushTime = time.Second

// A tree is a job's processes, all of which are below this one, because it is a subreaper.
type tree struct {
	paths config.Paths
	order runner.Order

	main      int
	mainEnded bool
	// status is the main process's or, after its success, that of the first work which it left and which failed.
	status syscall.WaitStatus
	// gone may leave children that were spared.
	gone, spared bool

	// leftovers is set if processes outlive the main one, and stopper once the job is ending.
	leftovers  *runner.Leftovers
	stopper    *runner.Stopper
	errorFiles errorFiles
	// It is to be advanced when due fires, and when a child ends.
	due <-chan time.Time
}

// stop begins to end the job, and reports whether that cuts its work short.
func (t *tree) stop() (cutShort bool) {
	t.advance()
	if t.gone || t.stopping() {
		return false
	}
	cutShort = !t.mainEnded || t.leftovers.MayWork()
	t.stopper = runner.NewStopper(t.main, t.order.Signal(), t.order.Grace, time.Now())
	t.advance()
	return cutShort
}

func (t *tree) endGrace() {
	if t.stopping() && !t.gone {
		t.stopper.EndGrace(time.Now())
		t.advance()
	}
}

func (t *tree) stopping() bool { return t.stopper != nil }

func (t *tree) advance() {
	t.reapUpToMain()
	t.gone = t.mainEnded && !hasChildren()
	if t.gone || (!t.mainEnded && !t.stopping()) {
		return
	}
	now := time.Now()
	if t.leftovers == nil && !t.stopping() {
		t.leftovers = runner.NewLeftovers(now, t.status == 0)
		t.errorFiles.hurry()
	}
	table := proc.Scan()
	t.reapLeftovers(table, now)
	daemon, _ := instance.PID(t.paths)
	living, spared := members(table, os.Getpid(), t.paths, daemon)
	t.spared = t.mainEnded && spared && len(living) == 0
	t.gone = t.spared || (t.mainEnded && !hasChildren())
	if t.gone {
		return
	}
	if !t.stopping() {
		wait := t.leftovers.Look(living, now)
		if wait > 0 {
			t.due = time.After(wait)
			return
		}
		t.stopper = runner.NewStopper(0, syscall.SIGTERM, t.order.Grace, now)
	}
	// Only the ends of this process's own children are announced.
	t.due = time.After(t.stopper.Advance(living, now))
}

// reapUpToMain collects children until the main process is among them. The ends of later ones may be the job's result.
func (t *tree) reapUpToMain() {
	for !t.mainEnded {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return
		}
		if pid == t.main {
			t.mainEnded = true
			t.status = status
		}
	}
}

func (t *tree) reapLeftovers(table proc.Table, now time.Time) {
	if !t.mainEnded {
		return
	}
	table.Walk(os.Getpid(), func(child proc.Process) bool {
		if !child.Dead {
			return false
		}
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(child.PID, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid > 0 && !t.stopping() && t.leftovers.Ended(child, status, now) {
			t.status = status
		}
		return false
	})
}

// hasChildren counts zombies too, and collects none.
func hasChildren() bool {
	err := unix.Waitid(unix.P_ALL, 0, &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return !errors.Is(err, syscall.ECHILD)
}

// notes is called once, when the job has gone.
func (t *tree) notes() (notes []string) {
	if t.leftovers != nil {
		notes = t.leftovers.Finish()
	}
	if t.stopping() {
		notes = append(notes, t.stopper.Finish()...)
	}
	return notes
}

// members lists the living processes of a job that are below root, parents first. A job that adds
// another can start the queue's daemon, which is spared, and so are the supervisors that it leaves, and what Podman leaves.
func members(table proc.Table, root int, paths config.Paths, daemon int) (living []proc.Process, spared bool) {
	table.Walk(root, func(p proc.Process) bool {
		isSupervisor := p.Name == processName && slices.Contains(p.Args(), paths.State)
		if p.PID == daemon || isSupervisor || keeper.ServesAllContainers(p) {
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
