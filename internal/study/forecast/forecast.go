// Package forecast says when waiting jobs will start, by running the planner forward. It does no I/O and reads no clock.
//
// A job is expected to end when its progress bar says, or else after the median time of like jobs, and at its time limit at
// the latest. Whatever has no such end, such as a process without a claim, is taken to stay. No further job is expected to come.
package forecast

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/times"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

// State is everything that a forecast depends on. To ask about a job that has not been submitted, add it to Unfinished and to a lane of its own.
type State struct {
	Now     time.Time
	Machine admit.Outlook
	// Unfinished has all of the queue's jobs that have not ended, in any order.
	Unfinished []*job.Job
	// Lanes has the queued jobs that may start on this machine. Any other waiting job is taken to wait for ever.
	Lanes  []Lane
	Sweeps map[int]Pace
	// BarEnds has, by id, when running jobs end according to their progress bars.
	BarEnds map[int]time.Time
	// Samples are of the jobs that have succeeded, the latest last.
	Samples []Sample
}

// A Lane holds jobs of one priority and sweep that need the same, in order of arrival.
type Lane struct {
	Need scheduler.Need
	Jobs []*job.Job
}

// A Pace is what holds a sweep back.
type Pace struct {
	Limit     int // the most jobs at once; 0 for any number
	Stagger   time.Duration
	LastStart time.Time
}

// A Forecast leaves out what it has no basis for.
type Forecast struct {
	// Starts are by the job's id, and SweepEnds by the sweep's.
	Starts, SweepEnds map[int]time.Time
	// End is when the last job that runs or is queued will have ended.
	End config.Maybe[time.Time]
}

// Run makes a forecast. The same state always gives the same one, and is not changed.
func Run(state State) Forecast {
	sim := newSimulation(state, false)
	sim.runUntil(func() bool { return false })
	for id := range sim.unsure {
		delete(sim.starts, id)
		delete(sim.ends, id)
	}
	forecast := Forecast{Starts: sim.starts, SweepEnds: map[int]time.Time{}}
	var end time.Time
	endless := map[int]bool{} // sweeps, and 0 for the jobs of none
	for _, j := range state.Unfinished {
		if j.State == job.Held {
			continue
		}
		jobEnd, known := sim.ends[j.ID]
		if !known {
			endless[j.Sweep] = true
		}
		end = times.Later(end, jobEnd)
		forecast.SweepEnds[j.Sweep] = times.Later(forecast.SweepEnds[j.Sweep], jobEnd)
	}
	delete(forecast.SweepEnds, 0)
	for sweep := range endless {
		delete(forecast.SweepEnds, sweep)
	}
	if len(endless) == 0 && !end.IsZero() {
		forecast.End = config.Known(end)
	}
	return forecast
}
