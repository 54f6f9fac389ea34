package supervisor

import (
	"context"
	"log"
	"sync/atomic"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// Prepare gives the attempt a supervisor, which shares its claim.
func (p *Pool) Prepare(launch runner.Launch) (runner.Handle, error) {
	var claim *ledger.Entry
	if launch.Grant != nil {
		claim = launch.Grant.Claim
	}
	pending, err := p.spawn(launch.ID, claim)
	if err != nil {
		return nil, err
	}
	return &handle{paths: p.paths, scopes: p.scopes, launch: launch, pending: pending}, nil
}

// Adopt finds the supervisors that an earlier daemon left, of this release or any before it.
func (p *Pool) Adopt(launches []runner.Launch) []runner.Handle {
	var ids []runner.ID
	var handles []runner.Handle
	for _, launch := range launches {
		h := &handle{paths: p.paths, scopes: p.scopes, launch: launch}
		if launch.Stop != "" {
			h.Stop(launch.Stop)
		}
		ids = append(ids, launch.ID)
		handles = append(handles, h)
	}
	clearUp(p.paths, ids)
	return handles
}

// A handle is the daemon's side of one supervised attempt.
type handle struct {
	paths  config.Paths
	scopes scoper
	launch runner.Launch
	// pending is nil once the supervisor has had its order.
	pending *pendingLaunch
	cause   atomic.Pointer[job.Stop]
	// over is set once it is forgotten.
	over atomic.Bool
}

func (h *handle) Run(ctx context.Context, report func(runner.Status)) (runner.Outcome, error) {
	if h.pending != nil {
		if err := h.sendOrder(); err != nil {
			// Its claim is free after this. If it fails, the next plan that finds the claim gone uses the room.
			_, _ = awaitOutcome(ctx, h.paths, h.launch.ID)
			return runner.Unstarted(err, time.Now()), nil
		}
		report(runner.Status{Started: time.Now()})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	scopeTimer := time.AfterFunc(scopeAfter, func() { h.moveToScope(ctx) })
	defer scopeTimer.Stop()

	outcome, err := h.waitWithRetries(ctx)
	cause := h.cause.Load()
	if outcome.Kind == runner.Stopped && cause != nil {
		outcome.Cause = *cause
	}
	return outcome, err
}

func (h *handle) sendOrder() error {
	pending := h.pending
	h.pending = nil
	order, err := h.launch.Order()
	if err != nil {
		pending.withdraw()
		return err
	}
	order.Context.Env = runner.Environment(order.Context.Env, runner.Place{ID: h.launch.ID, Grant: h.launch.Grant, Port: h.launch.Port, Cap: order.Cap})
	order.PlanContainers(h.paths, h.launch.ID, h.launch.Grant, "")
	pending.release(order)
	return nil
}

// waitWithRetries outlasts such troubles as too many open files.
func (h *handle) waitWithRetries(ctx context.Context) (runner.Outcome, error) {
	for {
		outcome, err := awaitOutcome(ctx, h.paths, h.launch.ID)
		if err == nil {
			return outcome, nil
		}
		select {
		case <-ctx.Done():
			return runner.Outcome{}, ctx.Err()
		case <-time.After(time.Second):
			log.Printf("wait for job %d: %v", h.launch.ID.Job, err)
		}
	}
}

func (h *handle) Stop(cause job.Stop) {
	if cause == job.StopAtOnce {
		_ = askToStop(h.paths, h.launch.ID, cause) // the grace ends by itself too
		return
	}
	if h.cause.CompareAndSwap(nil, &cause) {
		h.keepAskingToStop()
	}
}

// keepAskingToStop outlasts a FIFO that was deleted and is about to be put back, and such troubles as too many open files.
func (h *handle) keepAskingToStop() {
	if h.over.Load() {
		return
	}
	if err := askToStop(h.paths, h.launch.ID, *h.cause.Load()); err != nil {
		log.Printf("stop job %d: %v", h.launch.ID.Job, err)
	}
	time.AfterFunc(time.Second, h.keepAskingToStop)
}

func (h *handle) Forget() {
	h.over.Store(true)
	if h.pending != nil {
		h.pending.abort()
		return
	}
	removeFiles(h.paths, h.launch.ID)
}
