package daemon

import (
	"slices"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

// readings are the daemon's source of snapshots. An open driver keeps a GPU from being reset, and a laptop's from
// sleeping, so they let go of it when there is nothing to follow, and only look in from time to time.
type readings struct {
	open func(interval time.Duration) monitor.Source
	// release closes a source without holding up the loop.
	release  func(monitor.Source)
	interval time.Duration

	source monitor.Source // nil while it has let go
	// ever says that there has been a snapshot, and current that there has been one since it last let go.
	ever, current bool
	neededAt      time.Time
	lookAt        time.Time
	lookAfter     time.Duration
}

// snapshots is nil, and so blocks, while it has let go.
func (r *readings) snapshots() <-chan monitor.Snapshot {
	if r.source == nil {
		return nil
	}
	return r.source.Snapshots()
}

func (r *readings) hasLetGo() bool { return r.source == nil }

// refresh asks for a snapshot, and takes hold of the driver if it must.
func (r *readings) refresh() {
	if r.source == nil {
		r.source = r.open(r.interval)
		return
	}
	r.source.Refresh()
}

func (r *readings) setInterval(interval time.Duration) {
	if interval == r.interval {
		return
	}
	r.interval = interval
	if r.source != nil {
		r.release(r.source)
		r.source = r.open(interval)
	}
}

// arrived is told of each snapshot, and whether the daemon has a use for more.
func (r *readings) arrived(needed bool, now time.Time) {
	if needed || !r.ever {
		r.neededAt = now
		r.lookAfter = r.scaled(firstLookAfter)
	}
	r.ever = true
	r.current = true
	if now.Sub(r.neededAt) < r.scaled(letGoAfter) {
		return
	}
	r.close()
	r.lookAt = now.Add(r.lookAfter)
	r.lookAfter = min(2*r.lookAfter, r.scaled(longestLookAfter))
}

// tick looks in when it is time to.
func (r *readings) tick(now time.Time) {
	if r.source == nil && !now.Before(r.lookAt) {
		r.refresh()
	}
}

func (r *readings) scaled(d time.Duration) time.Duration {
	return time.Duration(d.Seconds() * float64(min(r.interval, time.Second)))
}

func (r *readings) close() {
	if r.source != nil {
		r.release(r.source)
	}
	r.source = nil
	r.current = false
}

// inUse reports whether anyone has a claim or work on a GPU. A desktop that only holds memory is no work.
func inUse(view machine.View, idleUtil float64) bool {
	computes := func(p machine.Process) bool { return !p.Graphics }
	return slices.ContainsFunc(view.GPUs, func(gpu machine.GPU) bool {
		return len(gpu.Claims) > 0 || gpu.Util.Value > idleUtil || slices.ContainsFunc(gpu.Processes, computes)
	})
}
