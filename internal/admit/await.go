package admit

import (
	"context"
	"errors"
	"time"

	"cotenant/monitor"
)

// Await waits for room for one job, and takes it. It reads the source's snapshots meanwhile, and calls
// waiting with each new reason. A job that could never fit gets a Refusal.
func (g *Gate) Await(ctx context.Context, source monitor.Source, request Request, waiting func(reason string)) (*Grant, error) {
	defer g.withdraw()
	if request.Since.IsZero() {
		request.Since = time.Now()
	}
	heartbeat := time.NewTicker(HeartbeatEvery)
	ledgerPoll := time.NewTicker(LedgerEvery)
	defer heartbeat.Stop()
	defer ledgerPoll.Stop()
	var retry <-chan time.Time
	var said string
	source.Refresh()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-heartbeat.C:
			g.Heartbeat()
		case <-retry:
			source.Refresh()
		case <-ledgerPoll.C:
			if g.LedgerChanged() {
				source.Refresh()
			}
		case snapshot, open := <-source.Snapshots():
			if !open {
				return nil, errors.New("the monitor has closed")
			}
			g.Observe(snapshot)
			if err := errors.Join(g.Refuse(request), g.ledgerErr); err != nil {
				return nil, err
			}
			outcome := g.Admit([]Request{request})
			switch {
			case len(outcome.Grants) > 0:
				return outcome.Grants[0], nil
			case outcome.RetryAfter > 0:
				retry = time.After(outcome.RetryAfter)
			default:
				reason := outcome.Waits[0].Reason.String()
				if reason != said {
					waiting(reason)
				}
				said = reason
			}
		}
	}
}
