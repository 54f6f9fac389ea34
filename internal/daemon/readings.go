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
	open     func(interval time.Duration) monitor.Source
	source   monitor.Source
	interval time.Duration

	// ever says that there has been a snapshot, and current that there has been one since they last let go.
	ever, current bool
	neededAt      time.Time
	hasLetGo      bool
	lookAt        time.Time
	lookAfter     time.Duration
	// wanted makes the next snapshot count as needed, though there is no work.
	wanted bool
}

func openReadings(open func(time.Duration) monitor.Source, interval time.Duration) *readings {
	return &readings{open: open, source: open(interval), interval: interval}
}

// refresh asks for a snapshot, and takes hold of the driver if it must.
func (r *readings) refresh() {
	r.setLetGo(false)
	r.source.Refresh()
}

func (r *readings) setInterval(interval time.Duration) {
	if interval == r.interval {
		return
	}
	go r.source.Close() // which may wait for the driver
	r.source = r.open(interval)
	r.interval = interval
}

// arrived is told of each snapshot, and whether the daemon has a use for more.
func (r *readings) arrived(needed bool, now time.Time) {
	if needed || r.wanted || !r.ever {
		r.wanted = false
		r.neededAt = now
		r.lookAfter = r.scaled(firstLookAfter)
	}
	if !r.hasLetGo {
		r.lookAt = now.Add(r.lookAfter)
	}
	r.setLetGo(now.Sub(r.neededAt) >= r.scaled(letGoAfter))
	r.ever = true
	r.current = !r.hasLetGo
}

// tick looks in when it is time to.
func (r *readings) tick(now time.Time) {
	if !r.hasLetGo || now.Before(r.lookAt) {
		return
	}
	r.lookAfter = min(2*r.lookAfter, r.scaled(longestLookAfter))
	r.lookAt = now.Add(r.lookAfter)
	r.source.Refresh()
}

func (r *readings) scaled(d time.Duration) time.Duration {
	return time.Duration(d.Seconds() * float64(min(r.interval, time.Second)))
}

func (r *readings) setLetGo(letGo bool) {
	if driver, holdsOne := r.source.(monitor.Releaser); holdsOne {
		r.hasLetGo = letGo
		driver.ReleaseDriver(letGo)
	}
}

// inUse reports whether anyone has a claim or work on a GPU. A desktop or an MPS server that only holds memory is no work.
func inUse(view machine.View, idleUtil float64) bool {
	computes := func(p machine.Process) bool { return !p.Graphics && !p.MPSServer }
	return slices.ContainsFunc(view.GPUs, func(gpu machine.GPU) bool {
		return len(gpu.Claims) > 0 || gpu.Util.Value > idleUtil || slices.ContainsFunc(gpu.Processes, computes)
	})
}
