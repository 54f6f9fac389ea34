// Package remote reads other workstations through the cotenant over there.
// A host that cannot be read gives a view whose Error says why.
package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/job/link"
	"cotenant/monitor"
)

const (
	// A host has this long, beyond the interval, for each view. It covers connecting, and a cold driver.
	answerTimeout = 30 * time.Second
	firstRetry    = time.Second
	longestRetry  = time.Minute
	longestView   = 8 << 20
)

// Read gives one view of a host. With sample, it includes the readings that need two samples.
func Read(ctx context.Context, host *link.Host, sample bool) machine.View {
	arguments := "--json"
	if sample {
		arguments += " --sample"
	}
	var view machine.View
	err := stream(ctx, host, arguments, answerTimeout, func(first machine.View) bool {
		view = first
		return false
	})
	if err != nil {
		return failure(host.Name, err)
	}
	return view
}

// Watch streams a host's views, and connects again whenever it has to. A slow receiver gets the latest.
// The channel is closed when ctx ends.
func Watch(ctx context.Context, host *link.Host, interval time.Duration) <-chan machine.View {
	views := make(chan machine.View, 1)
	go follow(ctx, host, interval, views)
	return views
}

func follow(ctx context.Context, host *link.Host, interval time.Duration, views chan machine.View) {
	defer close(views)
	arguments := fmt.Sprintf("--json --watch %dms", interval.Milliseconds())
	// The pause grows, because a server may ban a client that keeps failing to log in.
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		explained := false // by the host itself, which says so when it has no driver
		err := stream(ctx, host, arguments, interval+answerTimeout, func(view machine.View) bool {
			explained = view.Error != ""
			if !explained {
				pause = firstRetry
			}
			replace(views, view)
			return true
		})
		if ctx.Err() != nil {
			return
		}
		if !explained {
			replace(views, failure(host.Name, err))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// replace sends a view in place of one that has not been received.
func replace(views chan machine.View, view machine.View) {
	select {
	case <-views:
	default:
	}
	views <- view
}

// stream runs `cotenant status` on a host. It returns nil only when each has asked to stop.
func stream(ctx context.Context, host *link.Host, arguments string, silence time.Duration, each func(machine.View) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("unreachable: no answer for %s", text.Duration(silence))) })
	defer watchdog.Stop()

	// Not a Question of the link, since the first release answers this too.
	session, err := host.Start(ctx, "status "+arguments)
	if err != nil {
		return err
	}
	defer session.Close()
	context.AfterFunc(ctx, func() { session.Close() })

	lines := bufio.NewScanner(session)
	lines.Buffer(nil, longestView)
	var unreadable error
	for lines.Scan() {
		view, err := decode(host.Name, lines.Bytes())
		if err != nil {
			unreadable = err // perhaps only a greeting from the login shell
			continue
		}
		watchdog.Reset(silence)
		unreadable = nil
		if !each(view) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("its answer is over the limit of %d MiB", longestView>>20)
	}
	err = session.Wait(ctx)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case unreadable != nil:
		return fmt.Errorf("its answer is not a status: %w", unreadable)
	}
	return errors.New("unreachable: the connection was closed")
}

func failure(host string, err error) machine.View {
	return machine.View{
		System: monitor.System{Time: time.Now(), Hostname: host, Error: monitor.Text(text.Clean(err.Error()))},
		GPUs:   []machine.GPU{}, Waiters: []machine.Waiter{},
	}
}
