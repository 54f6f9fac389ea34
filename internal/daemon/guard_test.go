package daemon

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

type notedLifeline struct{ bytes.Buffer }

func (*notedLifeline) Close() error { return nil }

func TestAGuardIsStartedOnceAndTriedAgainAfterAPause(t *testing.T) {
	f := newFixture(t)
	lifeline := &notedLifeline{}
	starts := 0
	g := &guard{loop: f.loop, start: func() (io.WriteCloser, func(), error) {
		starts++
		if starts == 1 {
			return nil, nil, errors.New("no more processes")
		}
		return lifeline, func() { <-f.loop.ctx.Done() }, nil
	}}
	g.ensure(f.now)
	f.turn()
	g.ensure(f.now.Add(retryGuardAfter / 2))
	if g.starting {
		t.Fatal("it was tried again at once")
	}
	later := f.now.Add(retryGuardAfter)
	g.ensure(later)
	g.ensure(later)
	f.turn()
	g.ensure(later)
	g.dismiss()
	if starts != 2 || g.starting || lifeline.Len() != 1 {
		t.Errorf("%d starts, and %d bytes to dismiss it", starts, lifeline.Len())
	}
}
