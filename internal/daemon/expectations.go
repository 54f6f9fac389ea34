package daemon

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/study/forecast"
)

// A keptForecast is a forecast without the map of starts, which takes megabytes for a long queue.
type keptForecast struct {
	starts    []keptStart // by id
	sweepEnds map[int]time.Time
	end       config.Maybe[time.Time]
}

type keptStart struct {
	id   int
	unix int64
}

func keep(f forecast.Forecast) keptForecast {
	starts := make([]keptStart, 0, len(f.Starts))
	for id, at := range f.Starts {
		starts = append(starts, keptStart{id, at.Unix()})
	}
	slices.SortFunc(starts, func(a, b keptStart) int { return a.id - b.id })
	return keptForecast{starts: starts, sweepEnds: f.SweepEnds, end: f.End}
}

func (k keptForecast) startOf(id int) (time.Time, bool) {
	at, found := slices.BinarySearchFunc(k.starts, id, func(start keptStart, id int) int { return start.id - id })
	if !found {
		return time.Time{}, false
	}
	return time.Unix(k.starts[at].unix, 0), true
}

// A queueOrder gives a queued job's position, from 1. It sorts the queue at its first call, so it is not for the loop.
type queueOrder func(*job.Job) int

// expectations are what a listing is still to be given, off the loop.
type expectations struct {
	jobs             []*job.Job // the listing's
	order            queueOrder
	previous, latest *forecastRun
}

func (e expectations) await() keptForecast {
	select {
	case <-e.latest.done:
		return e.latest.result
	case <-time.After(waitForForecast):
	}
	if e.previous == nil {
		return keptForecast{}
	}
	return e.previous.result
}

func (e expectations) addTo(listing *api.Listing, now time.Time) {
	if e.latest == nil {
		return
	}
	expected := e.await()
	// The forecast may be older than the listing.
	notPast := func(t time.Time) config.Maybe[time.Time] {
		if t.Before(now) {
			t = now
		}
		return config.Known(t.Round(time.Second))
	}
	for i, j := range e.jobs {
		if j.State != job.Queued {
			continue
		}
		listing.Jobs[i].Position = config.Known(e.order(j))
		if start, known := expected.startOf(j.ID); known {
			listing.Jobs[i].ExpectedStart = notPast(start)
		}
	}
	for i, sweep := range listing.Sweeps {
		end, known := expected.sweepEnds[sweep.ID]
		if known && sweep.Counts[job.Queued]+sweep.Counts[job.Running] > 0 {
			listing.Sweeps[i].EstimatedEnd = notPast(end)
		}
	}
	if expected.end.Known {
		listing.ExpectedEnd = notPast(expected.end.Value)
	}
}
