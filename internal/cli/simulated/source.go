package simulated

import (
	"context"
	"time"

	"cotenant/monitor"
)

// Open streams the simulated workstation, with the jobs that announce themselves in folder.
func Open(folder string, interval time.Duration) monitor.Source {
	ctx, cancel := context.WithCancel(context.Background())
	s := &source{snapshots: make(chan monitor.Snapshot, 1), refresh: make(chan struct{}, 1), stop: cancel}
	go s.run(ctx, folder, interval)
	return s
}

// Past gives the snapshots of the span before now, oldest first, so that charts and findings need not start empty.
// Only the outsiders were there, and the energy counters start again from zero when a source opens.
func Past(now time.Time, span, step time.Duration) []monitor.Snapshot {
	w := workstation{epoch: now}
	var past []monitor.Snapshot
	for at := now.Add(-span); at.Before(now); at = at.Add(step) {
		past = append(past, w.snapshot(at, nil))
	}
	return past
}

type source struct {
	snapshots chan monitor.Snapshot
	refresh   chan struct{}
	stop      context.CancelFunc
}

func (s *source) Snapshots() <-chan monitor.Snapshot { return s.snapshots }

func (s *source) Close() { s.stop() }

func (s *source) Refresh() {
	select {
	case s.refresh <- struct{}{}:
	default:
	}
}

func (s *source) run(ctx context.Context, folder string, interval time.Duration) {
	defer close(s.snapshots)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	w := workstation{epoch: time.Now()}
	for {
		now := time.Now()
		snapshot := w.snapshot(now, announced(folder, now))
		select {
		case <-s.snapshots:
		default:
		}
		s.snapshots <- snapshot
		select {
		case <-ticker.C:
		case <-s.refresh:
		case <-ctx.Done():
			return
		}
	}
}
