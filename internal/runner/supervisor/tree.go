package supervisor

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner"
)

// flushTime is how long the helpers of a job that has finished get to leave by themselves.
const flushTime = time.Second

// A tree is a job's processes, all of which are below this one, because it is a subreaper.
type tree struct {
	paths config.Paths
	order runner.Order

	main      int
	mainEnded bool
	status    syscall.WaitStatus
	// gone may leave children that were spared.
	gone, spared bool

	// These are set once it is ending. It is to be advanced when due fires, and when a child ends.
	stopper *runner.Stopper
	due     <-chan time.Time
}

// stop begins to end the job, unless it is ending already.
func (t *tree) stop() (begun bool) {
	t.advance()
	if t.gone || t.stopping() {
		return false
	}
	t.stopper = runner.NewStopper(t.main, t.order.Signal(), t.order.Grace, time.Now())
	t.advance()
	return true
}

func (t *tree) stopping() bool { return t.stopper != nil }

func (t *tree) advance() {
	t.gone = t.reap()
	if t.gone {
		return
	}
	if t.mainEnded && !t.stopping() {
		t.stopper = runner.NewStopper(0, syscall.SIGTERM, t.order.Grace, time.Now().Add(flushTime))
	}
	if !t.stopping() {
		return
	}
	table := proc.Scan()
	daemon, _ := instance.PID(t.paths)
	living, spared := members(table, os.Getpid(), t.paths, daemon)
	if t.mainEnded && spared && len(living) == 0 {
		t.gone = true
		t.spared = true
		return
	}
	// Only the ends of this process's own children are announced.
	t.due = time.After(t.stopper.Advance(living, time.Now()))
}

func (t *tree) reap() (noChildren bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if pid <= 0 {
			return errors.Is(err, syscall.ECHILD)
		}
		if pid == t.main && !t.mainEnded {
			t.mainEnded = true
			t.status = status
		}
	}
}

func (t *tree) notes() []string {
	if !t.stopping() {
		return nil
	}
	return t.stopper.Notes()
}

// members lists the living processes of a job that are below root, parents first. A job that adds
// another can start the queue's daemon, which is spared, and so are the supervisors that it leaves.
func members(table proc.Table, root int, paths config.Paths, daemon int) (living []proc.Process, spared bool) {
	table.Walk(root, func(p proc.Process) bool {
		isSupervisor := p.Name == processName && slices.Contains(p.Args(), paths.State)
		if p.PID == daemon || isSupervisor {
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
