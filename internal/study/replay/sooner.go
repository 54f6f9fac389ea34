package replay

import (
	"maps"
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

const (
	// A job that ran for fewer util_windows than this would have been over before much could be tried beside it.
	fewestWindows = 6
	// A saving of less than this part of the time is not worth telling.
	leastSaving = 0.1
	// The latest jobs are replayed, up to this many, so that a report stays quick.
	mostReplayed = 2000
)

// A pastRun is the last attempt of a job that has ended on this machine's GPUs.
type pastRun struct {
	job     *api.Job
	attempt api.Attempt
	ready   time.Time
}

// SoonerWithAuto says how much sooner the longest unbroken stretch of a listing's jobs would have ended, had those that
// took a whole GPU had --mem auto. It replays them both ways, on the GPUs that they used, whose sizes it is given by UUID.
// It is unknown when there is little to gain.
func SoonerWithAuto(listing api.Listing, sizes map[string]config.Bytes, settings config.Settings) config.Maybe[time.Duration] {
	runs := longestStretch(pastRuns(listing))
	runs = runs[max(0, len(runs)-mostReplayed):]
	machine, smallest := machineOf(runs, sizes)
	asRun := &Trace{Timed: true}
	withAuto := &Trace{Timed: true}
	differs := false
	for _, run := range runs {
		j := job{priority: run.job.Priority, arrival: run.ready.Sub(runs[0].ready), duration: run.duration()}
		need := scheduler.Need{
			GPUs: run.job.GPUCount, Memory: config.Memory{Bytes: run.attempt.Memory.Value},
			Util: math.Round(run.job.Util.Or(settings.Admission.AssumedUtil)),
		}
		asRun.add(need, j)
		claim := learn.WithReserve(run.attempt.PeakMemory.Value, false)
		if run.couldHaveShared(settings.Admission.UtilWindow) && claim <= smallest-settings.Admission.Headroom {
			need.Memory.Bytes = claim
			differs = true
		}
		withAuto.add(need, j)
	}
	if !differs {
		return config.Maybe[time.Duration]{}
	}
	options := Options{Admission: settings.Admission, Queue: settings.Queue}
	options.Queue.KeepFree = 0 // the GPUs that it kept free are not in the machine
	before, errBefore := once([]Machine{machine}, asRun, options)
	after, errAfter := once([]Machine{machine}, withAuto, options)
	saving := before.Makespan.Value - after.Makespan.Value
	if errBefore != nil || errAfter != nil || saving < leastSaving*before.Makespan.Value {
		return config.Maybe[time.Duration]{}
	}
	return config.Known(seconds(saving))
}

func (r pastRun) duration() time.Duration {
	return max(0, r.attempt.EndedAt.Value.Sub(r.attempt.StartedAt))
}

func (r pastRun) couldHaveShared(window time.Duration) bool {
	_, hasGrace := r.job.Flags["grace"]
	triable := r.job.GPUCount == 1 && !hasGrace && r.job.Flags["retries"] != "0"
	measured := r.attempt.PeakMemory.Known && r.job.Util.Value >= learn.LeastWork && r.duration() >= fewestWindows*window
	return r.job.Asked == config.Memory{}.String() && triable && measured
}

// pastRuns are in the order in which they were ready. One that waited for more than room is ready when it really started.
func pastRuns(listing api.Listing) (runs []pastRun) {
	limited := map[int]bool{}
	for _, sweep := range listing.Sweeps {
		limited[sweep.ID] = sweep.Limit > 0
	}
	for i := range listing.Jobs {
		j := &listing.Jobs[i]
		if j.Detail == nil || j.Cluster != "" || j.GPUCount == 0 || !j.State.Ended() || len(j.History) == 0 {
			continue
		}
		run := pastRun{job: j, attempt: j.History[len(j.History)-1], ready: j.SubmittedAt}
		heldBack := len(j.After)+len(j.AfterAny) > 0 || limited[j.Sweep] || j.Flags["not-before"] != ""
		if heldBack || len(j.History) > 1 {
			run.ready = run.attempt.StartedAt
		}
		runs = append(runs, run)
	}
	slices.SortStableFunc(runs, func(a, b pastRun) int { return a.ready.Compare(b.ready) })
	return runs
}

// longestStretch gives the runs of the longest time in which some job always waited or ran.
func longestStretch(runs []pastRun) (longest []pastRun) {
	var longestSpan time.Duration
	var end time.Time
	first := 0
	for i, run := range runs {
		if run.ready.After(end) {
			first = i
		}
		if run.attempt.EndedAt.Value.After(end) {
			end = run.attempt.EndedAt.Value
		}
		span := end.Sub(runs[first].ready)
		if span >= longestSpan {
			longestSpan = span
			longest = runs[first : i+1]
		}
	}
	return longest
}

func machineOf(runs []pastRun, sizes map[string]config.Bytes) (m Machine, smallest config.Bytes) {
	used := map[string]bool{}
	for _, run := range runs {
		for _, uuid := range run.attempt.UUIDs {
			used[uuid] = true
		}
	}
	for _, uuid := range slices.Sorted(maps.Keys(used)) {
		size := sizes[uuid]
		if size == 0 {
			continue
		}
		m.GPUs = append(m.GPUs, GPU{Memory: size})
		if smallest == 0 || size < smallest {
			smallest = size
		}
	}
	return m, smallest
}
