package cli

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"

	"cotenant/internal/admit"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/remote"
	"cotenant/internal/insight/status"
	"cotenant/monitor"
)

// watchStatus prints each machine's views as they come, a line of JSON or a few rows of CSV for each.
func watchStatus(ctx context.Context, o statusOptions) error {
	paths, settings, err := loadSettings()
	if err != nil {
		return err
	}
	lines := json.NewEncoder(terminalSafe{os.Stdout})
	lines.SetEscapeHTML(false)
	write := func(view machine.View) error { return lines.Encode(view) }
	if o.csv {
		write = status.NewCSV(os.Stdout).Write
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var writing sync.Mutex
	// follow prints views until it has had enough.
	follow := func(next func() (machine.View, bool)) {
		for n := uint(0); ctx.Err() == nil && (o.count == 0 || n < o.count); n++ {
			view, ok := next()
			if !ok {
				return
			}
			writing.Lock()
			if err := write(view); err != nil {
				fail(err)
			}
			writing.Unlock()
		}
	}

	var watching sync.WaitGroup
	for _, host := range o.hosts {
		watching.Go(func() {
			ctx, hangUp := context.WithCancel(ctx)
			views := remote.Watch(ctx, host, o.watch)
			follow(func() (machine.View, bool) { view, ok := <-views; return view, ok })
			hangUp()
			for range views { //nolint:revive // it closes once ssh has gone
			}
		})
	}
	source := monitor.Open(o.watch)
	observer := admit.NewObserver(paths, settings)
	defer source.Close()
	follow(func() (machine.View, bool) {
		view := observer.Observe(<-source.Snapshots())
		if view.Error != "" && len(o.hosts) == 0 {
			fail(errors.New(string(view.Error))) // after this view, which tells a reader over ssh
		}
		return view, view.Error == "" || len(o.hosts) == 0
	})
	watching.Wait()
	return context.Cause(ctx)
}
