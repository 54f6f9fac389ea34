package admit

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/text"
	"cotenant/monitor"
	"cotenant/scheduler"
)

const (
	// unexplainedPID stands for the memory that no process explains, among the outsiders and in the ledger.
	unexplainedPID = 0
	// Unexplained memory must last this long to count as a peak. A job that ends between the driver's
	// answers on memory and on processes leaves some for an instant.
	leastUnexplainedSpan = 50 * time.Millisecond
	endingJob            = "a job that is ending"
	leastSharedPeak      = 512 * config.MiB
	// No CUDA context takes less than this.
	leastContext = 64 * config.MiB
)

// An outsider is a process without a claim, followed over time.
type outsider struct {
	user, name string
	noticed    time.Time
	lastSeen   time.Time
	// confirmed is set by a reading that began after it was noticed. Until then it could be a job
	// that ended between a reading and the look at the ledger, which must leave nothing behind.
	confirmed bool
	present   bool
	graphics  bool
	// arrived is set unless it was there at the first reading.
	arrived bool
	now     config.Bytes
	memory  series
	util    series
}

// outsiders are those of one GPU.
type outsiders struct {
	byPID map[int]*outsider
	// The least unexplained memory since a moment ago.
	low      config.Bytes
	lowSince time.Time
	looked   bool
}

func (all *outsiders) track(pid int, now time.Time) *outsider {
	if all.byPID == nil {
		all.byPID = map[int]*outsider{}
	}
	if all.byPID[pid] == nil {
		all.byPID[pid] = &outsider{noticed: now, arrived: all.looked}
	}
	return all.byPID[pid]
}

// observe takes a new reading. It reports whether some outsiders have no figure of their own for utilisation,
// and so are taken to cause all that nobody else does.
func (all *outsiders) observe(gpu monitor.GPU, a account, rules config.Admission, now time.Time) (tookRest bool) {
	for _, o := range all.byPID {
		o.present = false
		o.now = 0
	}
	var unmeasured []*outsider
	for _, process := range a.outside {
		o := all.track(process.PID, now)
		o.see(process, gpu.ReadAt, rules)
		switch {
		case process.Util.Known:
		case process.Graphics:
			// A desktop would be blamed, for a whole window, for the last moments of every job.
			o.util.add(gpu.ReadAt, 0, rules.UtilWindow)
		default:
			unmeasured = append(unmeasured, o)
		}
	}
	unexplained := all.observeUnexplained(gpu, a, rules, now)
	// The little that always stays on an empty card runs no kernels.
	hidesProcess := a.opaque && (a.occupied || a.unexplained > leastContext)
	if unexplained.present && hidesProcess {
		unmeasured = append(unmeasured, unexplained)
	} else if unexplained.present {
		unexplained.util.add(gpu.ReadAt, 0, rules.UtilWindow)
	}
	if spare, known := a.spareUtil(gpu).Get(); known {
		for _, o := range unmeasured {
			o.util.add(gpu.ReadAt, spare/float64(len(unmeasured)), rules.UtilWindow)
		}
	}
	all.forget(gpu.ReadAt, a, rules)
	all.looked = true
	return len(unmeasured) > 0
}

func (o *outsider) see(process monitor.Process, at time.Time, rules config.Admission) {
	o.user = text.Clean(process.User)
	o.name = outsiderName(process)
	o.graphics = process.Graphics
	o.present = true
	o.now = process.Memory.Value
	o.lastSeen = at
	o.confirmed = o.confirmed || at.After(o.noticed)
	o.memory.add(at, float64(o.now), rules.PeakWindow)
	if util, known := process.Util.Get(); known {
		o.util.add(at, util, rules.UtilWindow)
	}
}

func (all *outsiders) observeUnexplained(gpu monitor.GPU, a account, rules config.Admission, now time.Time) *outsider {
	o := all.track(unexplainedPID, now)
	o.name = "unexplained memory"
	o.now = a.unexplained
	o.present = a.unexplained > 0
	o.confirmed = true
	lasting := max(a.unexplained-a.justEnded.Value, 0)
	all.low = min(all.low, lasting)
	if gpu.ReadAt.Sub(all.lowSince) >= leastUnexplainedSpan {
		o.memory.add(gpu.ReadAt, float64(all.low), rules.PeakWindow)
		all.low = lasting
		all.lowSince = gpu.ReadAt
	}
	// Some always stays on a real card, so a small rest means that whoever held it has left.
	if lasting > rules.IdleMemory {
		o.lastSeen = gpu.ReadAt
	} else if gpu.ReadAt.Sub(o.lastSeen) > rules.Linger {
		o.memory = series{}
	}
	return o
}

func (all *outsiders) forget(at time.Time, a account, rules config.Admission) {
	for pid, o := range all.byPID {
		if o.present {
			continue
		}
		o.util.add(at, 0, rules.UtilWindow)
		// A process that has made a claim since is counted by that.
		if pid != unexplainedPID && (!o.confirmed || at.Sub(o.lastSeen) > rules.Linger || a.owners[pid] != nil) {
			delete(all.byPID, pid)
		}
	}
}

// list gives the outsiders to the planner, at the higher of our own peaks and those that other queues have seen.
func (all *outsiders) list(a account, theirPeaks map[int]config.Bytes) []scheduler.Outsider {
	var list []scheduler.Outsider
	for _, pid := range slices.Sorted(maps.Keys(all.byPID)) {
		o := all.byPID[pid]
		peak := max(o.now, config.Bytes(o.memory.peak()), theirPeaks[pid])
		if pid != unexplainedPID || peak > 0 {
			// What an old driver reserves on an idle card is no process, and must not close one in exclusive mode.
			present := o.present && (pid != unexplainedPID || a.occupied)
			list = append(list, scheduler.Outsider{
				User: o.user, Name: o.name, Now: o.now, Peak: peak, Util: o.util.mean(), Present: present, Graphics: o.graphics,
				Newcomer: pid != unexplainedPID && o.computes() && o.arrived && o.lastSeen.Sub(o.noticed) < newcomerFor,
			})
		}
	}
	// A server outlives its clients, and keeps nobody out. The work that it is credited with is theirs.
	for _, server := range a.mpsServers {
		list = append(list, scheduler.Outsider{User: text.Clean(server.User), Name: text.Clean(server.Name), Now: server.Memory.Value})
	}
	for _, pid := range slices.Sorted(maps.Keys(theirPeaks)) {
		if all.byPID[pid] == nil && a.owners[pid] == nil {
			list = append(list, scheduler.Outsider{Name: fmt.Sprint("ended process ", pid), Peak: theirPeaks[pid]})
		}
	}
	if a.leaving > 0 {
		list = append(list, scheduler.Outsider{Name: endingJob, Now: a.leaving, Peak: a.leaving, Present: true})
	}
	return list
}

// peaks are what we tell other queues. They are only ever our own, so that two queues cannot keep one alive between them.
func (all *outsiders) peaks(gpu string) (peaks []ledger.Peak) {
	for _, pid := range slices.Sorted(maps.Keys(all.byPID)) {
		o := all.byPID[pid]
		if o.confirmed && o.memory.peak() > float64(leastSharedPeak) {
			peaks = append(peaks, ledger.Peak{GPU: gpu, PID: pid, Memory: config.Bytes(o.memory.peak())})
		}
	}
	return peaks
}
