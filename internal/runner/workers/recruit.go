package workers

import (
	"context"
	"errors"
	"slices"

	"cotenant/internal/runner/foreground"
)

// A request for one more worker's room is under way.
type request struct {
	avoid  []string
	cancel context.CancelFunc
	done   chan struct{}
	hold   *foreground.Hold
	err    error
}

// needs says whether another worker is wanted, and which GPUs it must keep off. It stops a run that has no hope.
func (r *run) needs() (another bool, avoid []string) {
	b := r.board
	var complaints []string
	b.mu.Lock()
	bad, anyGood := b.places.bad()
	for _, p := range bad {
		avoid = append(avoid, p.uuids...)
		if len(b.workers) > 0 && anyGood && !p.reported {
			p.reported, complaints = true, append(complaints, p.complaint())
		}
	}
	nowhere := len(bad) > 0 && (len(avoid) == 0 || slices.Equal(avoid, r.refused))
	if len(bad) > 0 && len(r.living) == 0 && b.short() && (nowhere || !anyGood) {
		b.stop(errors.New(bad[0].complaint()))
	}
	another = b.short() && !nowhere && (r.Workers == 0 || len(r.living) < r.Workers)
	b.mu.Unlock()
	for _, complaint := range complaints {
		r.Remark(complaint)
	}
	return another, avoid
}

// recruit keeps one request for room under way for as long as another worker is wanted.
func (r *run) recruit() {
	another, avoid := r.needs()
	usable := func(h *foreground.Hold) bool {
		return !slices.ContainsFunc(h.UUIDs(), func(uuid string) bool { return slices.Contains(avoid, uuid) })
	}
	for another && slices.ContainsFunc(r.borrowed, usable) {
		i := slices.IndexFunc(r.borrowed, usable)
		hold := r.borrowed[i]
		r.borrowed = slices.Delete(r.borrowed, i, i+1)
		r.employ(hold)
		another, avoid = r.needs()
	}
	switch {
	case r.asking != nil && (!another || !slices.Equal(avoid, r.asking.avoid)):
		r.asking.cancel()
	case r.asking == nil && another:
		ctx, cancel := context.WithCancel(context.Background())
		asking := &request{avoid: avoid, cancel: cancel, done: make(chan struct{})}
		r.asking = asking
		go func() {
			defer close(asking.done)
			asking.hold, asking.err = r.admitter.Await(ctx, foreground.Wish{Avoid: avoid, Waiting: r.noteWait})
			r.noteWait("")
		}()
	}
}

func (r *run) noteWait(reason string) {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	r.waiting = reason
}

func (r *run) admit() {
	asked := r.asking
	r.asking = nil
	asked.cancel()
	switch another, avoid := r.needs(); {
	case asked.err == nil && another && slices.Equal(avoid, asked.avoid):
		r.employ(asked.hold)
	case asked.err == nil:
		asked.hold.Release()
	case errors.Is(asked.err, context.Canceled):
	case len(asked.avoid) > 0:
		r.refused = asked.avoid
	case len(r.living) == 0:
		r.stop(asked.err)
	default:
		// Those that run can finish the work, whatever has happened to the driver or the ledger.
		r.Remark("no more workers can join: " + asked.err.Error())
		r.Workers = len(r.living)
	}
}

func (r *run) employ(hold *foreground.Hold) {
	number := 1
	for r.living[number] != nil {
		number++
	}
	w, err := r.startWorker(number, hold)
	if err != nil {
		hold.Release()
		r.stop(err)
		return
	}
	r.living[number] = w
	r.board.mu.Lock()
	w.share, w.place = r.shareOf(w), r.board.places.of(hold.UUIDs())
	w.share.Starts++
	r.board.workers = append(r.board.workers, w)
	r.board.mu.Unlock()
	go func() {
		r.serve(w)
		r.ended <- w
	}()
}
