package supervisor

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"cotenant/config"
	"cotenant/internal/job/instance"
)

// A reviver starts a daemon in place of one that has died, so that the queue does not sit idle until morning.
type reviver struct {
	paths config.Paths
	off   bool
	// next is when to start one, or zero while none is missing.
	next  time.Time
	tries int
}

func (r *reviver) needed() bool {
	return !r.off && !instance.Running(r.paths) && instance.Used(r.paths) && !instance.Stopped(r.paths)
}

// pause is random, so that the first of many supervisors is enough. It grows while the daemon fails to start.
func (r *reviver) pause() time.Duration { return rand.N(2 * time.Second << min(r.tries, 6)) }

func (r *reviver) check() {
	switch {
	case !r.needed():
		r.next = time.Time{}
		r.tries = 0
	case r.next.IsZero():
		r.next = time.Now().Add(r.pause())
	case time.Now().After(r.next):
		r.start()
		r.tries++
		r.next = time.Now().Add(time.Second + r.pause())
	}
}

func (r *reviver) beforeLeaving() {
	r.tries = 0
	if r.needed() {
		time.Sleep(r.pause() / 4)
		if r.needed() {
			r.start()
		}
	}
}

func (r *reviver) start() {
	cmd, err := instance.Command(r.paths)
	if err != nil {
		return
	}
	if i := slices.Index(cmd.Env, oneCore); i >= 0 {
		cmd.Env = slices.Delete(cmd.Env, i, i+1)
	}
	// As a sibling: whatever is below a supervisor passes for its job.
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_PARENT
	if cmd.Start() == nil {
		_ = cmd.Process.Release()
	}
}
