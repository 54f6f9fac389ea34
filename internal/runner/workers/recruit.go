package workers

import (
	"context"
	"errors"
	"slices"

	"cotenant/internal/runner/foreground"
)

// An admission is the wait for one more worker's room.
type admission struct {
	avoid  []string
	cancel context.CancelFunc
	done   chan struct{}
	claim  *foreground.Claim
	err    error
}

// needs says whether another worker is wanted, and which GPUs it must keep off. It stops a run that has no hope.
func (c *crew) needs() (another bool, avoid []string) {
	b := c.board
	var complaints []string
	b.mu.Lock()
	bad, anyGood := b.places.bad()
	for _, p := range bad {
		avoid = append(avoid, p.uuids...)
		if len(b.workers) > 0 && anyGood && !p.reported {
			p.reported, complaints = true, append(complaints, p.complaint())
		}
	}
	nowhere := len(bad) > 0 && (len(avoid) == 0 || slices.Equal(avoid, c.refused))
	if len(bad) > 0 && len(c.living) == 0 && b.short() && (nowhere || !anyGood) {
		b.stop(errors.New(bad[0].complaint()))
	}
	another = b.short() && !nowhere && (c.Workers == 0 || len(c.living) < c.Workers)
	b.mu.Unlock()
	for _, complaint := range complaints {
		c.Remark(complaint)
	}
	return another, avoid
}

// recruit keeps one request for room under way for as long as another worker is wanted.
func (c *crew) recruit() {
	another, avoid := c.needs()
	usable := func(claim *foreground.Claim) bool {
		return !slices.ContainsFunc(claim.Grant.UUIDs(), func(uuid string) bool { return slices.Contains(avoid, uuid) })
	}
	for another && slices.ContainsFunc(c.borrowed, usable) {
		i := slices.IndexFunc(c.borrowed, usable)
		claim := c.borrowed[i]
		c.borrowed = slices.Delete(c.borrowed, i, i+1)
		c.employ(claim)
		another, avoid = c.needs()
	}
	switch {
	case c.asking != nil && (!another || !slices.Equal(avoid, c.asking.avoid)):
		c.asking.cancel()
	case c.asking == nil && another:
		ctx, cancel := context.WithCancel(context.Background())
		asking := &admission{avoid: avoid, cancel: cancel, done: make(chan struct{})}
		c.asking = asking
		go func() {
			defer close(asking.done)
			asking.claim, asking.err = c.admitter.Await(ctx, foreground.WaitOptions{Hurried: true, Avoid: avoid, Waiting: c.noteWait})
			c.noteWait("")
		}()
	}
}

func (c *crew) noteWait(reason string) {
	c.board.mu.Lock()
	defer c.board.mu.Unlock()
	c.waiting = reason
}

func (c *crew) admit() {
	asked := c.asking
	c.asking = nil
	asked.cancel()
	switch another, avoid := c.needs(); {
	case asked.err == nil && another && slices.Equal(avoid, asked.avoid):
		c.employ(asked.claim)
	case asked.err == nil:
		asked.claim.Release()
	case errors.Is(asked.err, context.Canceled):
	case len(asked.avoid) > 0:
		c.refused = asked.avoid
	case len(c.living) == 0:
		c.stop(asked.err)
	default:
		// Those that run can finish the work, whatever has happened to the driver or the ledger.
		c.Remark("no more workers can join: " + asked.err.Error())
		c.Workers = len(c.living)
	}
}

func (c *crew) employ(claim *foreground.Claim) {
	number := 1
	for c.living[number] != nil {
		number++
	}
	w, err := c.startWorker(number, claim)
	if err != nil {
		claim.Release()
		c.stop(err)
		return
	}
	c.living[number] = w
	c.board.mu.Lock()
	w.share = c.shareOf(w)
	w.place = c.board.places.of(claim.Grant.UUIDs())
	w.share.Starts++
	c.board.workers = append(c.board.workers, w)
	c.board.mu.Unlock()
	go func() {
		c.serve(w)
		c.ended <- w
	}()
}
