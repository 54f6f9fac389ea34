package daemon

import (
	"io"
	"log"
	"time"

	"cotenant/config"
	"cotenant/internal/job/instance"
)

// A guard keeps a small process that starts a new daemon if this one dies.
type guard struct {
	loop *loop
	// start runs off the loop, because the binary may be in a user's folder. wait returns when the process has ended.
	start func() (lifeline io.WriteCloser, wait func(), err error)

	lifeline io.WriteCloser
	starting bool
	failedAt time.Time
}

func newGuard(l *loop, paths config.Paths) *guard {
	return &guard{loop: l, start: func() (io.WriteCloser, func(), error) { return startGuardProcess(paths) }}
}

// ensure starts the process, unless there is one or it has just failed to start.
func (g *guard) ensure(now time.Time) {
	if g.lifeline != nil || g.starting || now.Sub(g.failedAt) < retryGuardAfter {
		return
	}
	g.starting = true
	g.loop.background.Go(func() {
		lifeline, wait, err := g.start()
		taken := g.loop.post(func() { g.started(lifeline, err, now) })
		if err != nil {
			return
		}
		if !taken {
			sendAway(lifeline)
		}
		go func() {
			wait()
			g.loop.post(func() { g.exited(lifeline) })
		}()
	})
}

func (g *guard) started(lifeline io.WriteCloser, err error, now time.Time) {
	g.starting = false
	if err != nil {
		log.Printf("start a guard: %v", err)
		g.failedAt = now
		return
	}
	g.lifeline = lifeline
}

func (g *guard) exited(lifeline io.WriteCloser) {
	if g.lifeline == lifeline {
		g.lifeline = nil
	}
}

func (g *guard) dismiss() {
	if g.lifeline != nil {
		sendAway(g.lifeline)
		g.lifeline = nil
	}
}

func sendAway(lifeline io.WriteCloser) {
	_, _ = lifeline.Write([]byte{0}) // a guard that has died needs no telling
	lifeline.Close()
}

func startGuardProcess(paths config.Paths) (lifeline io.WriteCloser, wait func(), err error) {
	cmd, err := instance.Detached(paths, "daemon", "guard")
	if err != nil {
		return nil, nil, err
	}
	lifeline, err = cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	return lifeline, func() { _ = cmd.Wait() }, cmd.Start()
}

// Guard is the guard's side. Its lifeline gives a byte when it is dismissed, and ends without one when the daemon dies.
func Guard(paths config.Paths, lifeline io.Reader) error {
	n, _ := lifeline.Read(make([]byte, 1))
	if n > 0 {
		return nil
	}
	// The pause keeps a daemon that dies at once from spinning.
	time.Sleep(time.Second)
	if !instance.Used(paths) || instance.Stopped(paths) || instance.Running(paths) {
		return nil
	}
	return instance.Start(paths)
}
