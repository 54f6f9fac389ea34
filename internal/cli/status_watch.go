package cli

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"

	"cotenant/internal/admit"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/remote"
	"cotenant/internal/insight/status"
	"cotenant/internal/job/link"
	"cotenant/monitor"
)

// watchStatus prints each machine's views as they come, a line of JSON or a few rows of CSV for each.
func watchStatus(ctx context.Context, o statusOptions) error {
	paths, settings, err := loadSettings()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w := statusWatch{options: o, write: viewWriter(o.csv), fail: fail, names: newQueueNames(link.To(paths, ""))}

	var hosts sync.WaitGroup
	for _, host := range hostsToWatch(o.hosts, settings.Remote.Hosts) {
		hosts.Go(func() { w.followHost(ctx, link.To(paths, host)) })
	}
	w.followHere(ctx, admit.NewObserver(paths, settings))
	hosts.Wait()
	return context.Cause(ctx)
}

func viewWriter(asCSV bool) func(machine.View) error {
	if asCSV {
		return status.NewCSV(os.Stdout).Write
	}
	lines := json.NewEncoder(terminalSafe{os.Stdout})
	lines.SetEscapeHTML(false)
	return func(view machine.View) error { return lines.Encode(view) }
}

// A statusWatch prints the views of several machines, one at a time.
type statusWatch struct {
	options statusOptions
	writing sync.Mutex
	write   func(machine.View) error
	fail    context.CancelCauseFunc
	names   *queueNames
}

func (w *statusWatch) wantsMore(ctx context.Context, printed uint) bool {
	return ctx.Err() == nil && (w.options.count == 0 || printed < w.options.count)
}

func (w *statusWatch) print(view machine.View) {
	w.writing.Lock()
	defer w.writing.Unlock()
	if err := w.write(view); err != nil {
		w.fail(err)
	}
}

func (w *statusWatch) followHost(ctx context.Context, host *link.Host) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var printed uint
	// Whoever has typed its name sees it in any case.
	mayBeAlias := !slices.Contains(w.options.hosts, host.Name)
	// The channel closes once ssh has gone.
	for view := range remote.Watch(ctx, host, w.options.watch) {
		if mayBeAlias && view.Error == "" {
			mayBeAlias = false
			host.Greet(ctx)
			if w.names.shownAs(host) != host.Name {
				hangUp()
			}
		}
		if w.wantsMore(ctx, printed) {
			w.print(view)
			printed++
		}
		if !w.wantsMore(ctx, printed) {
			hangUp()
		}
	}
}

func (w *statusWatch) followHere(ctx context.Context, observer *admit.Observer) {
	source := monitor.Open(w.options.watch)
	defer source.Close()
	for printed := uint(0); w.wantsMore(ctx, printed); printed++ {
		view := observer.Observe(<-source.Snapshots())
		if view.Error == "" {
			admit.LetGoOfClosed(source, view)
			w.print(view)
			continue
		}
		// Someone who watches other machines from a laptop need not hear that it has no GPU.
		if len(w.options.hosts) == 0 {
			w.print(view) // which tells a reader over ssh
			w.fail(errors.New(string(view.Error)))
		}
		return
	}
}
