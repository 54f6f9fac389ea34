package daemon

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime/debug"
	"sync"
	"time"
)

var errEnding = errors.New("the daemon is ending")

// A loop takes work for the one goroutine that owns the daemon's parts.
type loop struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	inbox chan func()
	// background counts the goroutines that a clean end waits for.
	background sync.WaitGroup
}

func newLoop(ctx context.Context) *loop {
	l := &loop{inbox: make(chan func())}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

// awaitBackground gives up on work that hangs. What that leaves is no worse than after a crash, and the next daemon takes it up.
func (l *loop) awaitBackground(longest time.Duration) {
	select {
	case <-inBackground(l.background.Wait):
	case <-time.After(longest):
		log.Print("leaving some work behind, whose folder does not answer")
	}
}

// inBackground starts work that may never return, and gives a channel that is closed if it does.
func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

// post has the loop run a function, unless the daemon is ending.
func (l *loop) post(work func()) bool {
	select {
	case l.inbox <- work:
		return true
	case <-l.ctx.Done():
		return false
	}
}

// do runs a request's work on the loop, and waits for it. A panic there fails that request alone, since it drops its transaction.
func (l *loop) do(work func() error) error {
	done := make(chan error, 1)
	if !l.post(func() { done <- catchPanic(work) }) {
		return errEnding
	}
	return <-done
}

// A bug is a panic that a request ran into.
type bug struct{ value any }

func (b bug) Error() string {
	return fmt.Sprintf("the daemon ran into a bug (%v): please report it, with the trace in its log", b.value)
}

func catchPanic(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			log.Printf("panic: %v\n%s", value, debug.Stack())
			err = bug{value}
		}
	}()
	return work()
}

// An event lets requests wait, off the loop, for the next time that something happens on it. The zero event is ready.
type event struct{ waiting chan struct{} }

// next returns a channel that the next fire closes.
func (e *event) next() <-chan struct{} {
	if e.waiting == nil {
		e.waiting = make(chan struct{})
	}
	return e.waiting
}

// awaited reports whether next has been called since the last fire.
func (e *event) awaited() bool { return e.waiting != nil }

func (e *event) fire() {
	if e.waiting != nil {
		close(e.waiting)
		e.waiting = nil
	}
}
