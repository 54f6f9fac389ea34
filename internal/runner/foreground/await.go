package foreground

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"cotenant/config"
	"cotenant/internal/admit"
)

const (
	// firstAnswerWithin is how far past a timeout the first reading is waited for.
	firstAnswerWithin = 10 * time.Second
	// recallEvery is how often a waiting job looks whether like jobs have shown what it needs.
	recallEvery = 500 * time.Millisecond
)

// WaitOptions say how one claim is waited for.
type WaitOptions struct {
	// Urgent skips the checks of utilisation, but never that of memory.
	Urgent bool
	// Hurried does not wait for a neighbour to be measured, and nor does a wait with a timeout.
	Hurried bool
	// Timeout of 0 tries once.
	Timeout config.Maybe[time.Duration]
	// Avoid lists the UUIDs of GPUs that must not serve.
	Avoid []string
	// Waiting gets each new reason, in place of the remarks.
	Waiting func(reason string)
}

// ErrTimedOut means that the timeout of a wait ran out.
var ErrTimedOut = errors.New("there was no room in time")

var errNewEstimate = errors.New("more is known of what the job needs")

// Raise makes every later claim at least this large, the one that is being waited for included.
func (a *Admitter) Raise(memory config.Bytes) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.raised = max(a.raised, memory)
}

// Await waits for room and claims it. Calls must not overlap.
func (a *Admitter) Await(ctx context.Context, options WaitOptions) (*Claim, error) {
	request := admit.Request{Spec: a.Spec, Since: time.Now(), Urgent: options.Urgent, Guess: a.book.Guess()}
	request.Hurried = options.Hurried || options.Timeout.Known
	if options.Timeout.Known {
		request.GivesUpAt = request.Since.Add(options.Timeout.Value)
	}
	if len(options.Avoid) > 0 {
		request.Spec.On = a.allBut(options.Avoid)
		if len(request.Spec.On) < a.Spec.GPUs {
			return nil, errors.New("no GPU is left")
		}
	}
	if options.Waiting == nil {
		options.Waiting = a.remarkOnWait()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(options.Timeout.Value+firstAnswerWithin, func() {
		if options.Timeout.Known {
			cancel(ErrTimedOut)
		}
	})
	defer timer.Stop()
	reason := "the GPUs have not answered"
	for {
		grant, err := a.awaitWithEstimate(ctx, request, func(said string) {
			timer.Reset(time.Until(request.Since.Add(options.Timeout.Value)))
			reason = said
			options.Waiting(said)
		})
		switch {
		case err == nil:
			return a.newClaim(grant), nil
		case errors.Is(err, ErrTimedOut):
			return nil, fmt.Errorf("%w: %s", err, reason)
		case !errors.Is(err, errNewEstimate):
			return nil, err
		}
	}
}

// awaitWithEstimate waits with what is known of the job's needs now, and gives up when that changes.
func (a *Admitter) awaitWithEstimate(ctx context.Context, bare admit.Request, waiting func(string)) (*admit.Grant, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request := a.withEstimate(bare)
	outdated := func() bool { return a.withEstimate(bare).Estimate != request.Estimate }
	go func() {
		ticks := time.Tick(recallEvery)
		for ctx.Err() == nil {
			<-ticks
			if outdated() {
				cancel(errNewEstimate)
			}
		}
	}()
	a.dropRelayed()
	grant, err := a.gate.Await(ctx, relay{a.source, a.relayed}, request, waiting)
	switch {
	case errors.Is(err, context.Canceled):
		return nil, context.Cause(ctx)
	case err == nil && outdated():
		grant.Claim.Release()
		return nil, errNewEstimate
	}
	return grant, err
}

func (a *Admitter) withEstimate(request admit.Request) admit.Request {
	lesson, _ := a.book.Recall(a.kind)
	a.mu.Lock()
	defer a.mu.Unlock()
	request.Estimate = a.raised
	return request.Taught(lesson)
}

func (a *Admitter) allBut(avoid []string) (uuids []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, gpu := range a.allowedGPUs() {
		if !gpu.Partitioned && gpu.UUID != "" && !slices.Contains(avoid, gpu.UUID) {
			uuids = append(uuids, gpu.UUID)
		}
	}
	return uuids
}

// remarkOnWait repeats a reason whose numbers alone have changed at most once a minute.
func (a *Admitter) remarkOnWait() func(reason string) {
	var last string
	var saidAt time.Time
	return func(reason string) {
		gist := strings.Join(strings.FieldsFunc(reason, func(r rune) bool { return unicode.IsDigit(r) || r == '.' }), "")
		if gist == last && time.Since(saidAt) < time.Minute {
			return
		}
		a.remark("waiting: " + reason)
		if last == "" && len(a.enclosing.Value.GPUs) > 0 {
			a.remark("this runs inside a job that holds a GPU itself, and may be waiting for that job: give it --gpus 0")
		}
		last = gist
		saidAt = time.Now()
	}
}
