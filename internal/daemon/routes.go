package daemon

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"runtime"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A reader waits this long for the plan after a change, so that it sees the job started, or told why not.
const readerPatience = 2 * time.Second

func (d *daemon) routes() http.Handler {
	mux := http.NewServeMux()
	for route, handler := range map[string]http.HandlerFunc{
		api.RouteList:   handle(d.list),
		api.RouteShow:   handle(d.show),
		api.RouteSource: handle(d.sourceOf),
		api.RouteSubmit: handle(d.submit),
		api.RouteChange: handle(d.change),
		api.RoutePause:  handle(d.pause),
		api.RouteWait:   handle(d.wait),
		api.RouteStatus: handle(d.status),
	} {
		mux.Handle("POST "+route, handler)
	}
	return mux
}

func (d *daemon) catchUp(ctx context.Context) {
	d.awaitPlan(ctx, readerPatience, func() bool {
		d.followSettings()
		return len(d.runs)+d.queue.Count(job.Queued) > 0
	})
}

func (d *daemon) list(ctx context.Context, query api.Query) (api.Listing, error) {
	if !query.CountsOnly {
		d.catchUp(ctx)
	}
	var described page
	listing, err := onLoop(d, func() (api.Listing, error) {
		jobs, sweeps, err := d.queue.List(query)
		described = d.describeAll(jobs, query.Detail)
		counts := map[job.State]int{}
		for _, state := range []job.State{job.Queued, job.Held, job.Running} {
			counts[state] = d.queue.Count(state)
		}
		listing := api.Listing{Sweeps: d.describeSweeps(sweeps), Paused: d.queue.Paused(), Counts: counts, Problem: d.trouble()}
		if query.Targets.Empty() && !query.CountsOnly {
			listing.Clusters = d.fleet.Clusters()
		}
		return listing, err
	})
	listing.Jobs = described.read()
	return listing, err
}

func (d *daemon) trouble() string {
	if d.settings.err != nil {
		return cmp.Or(d.problem, d.settings.err.Error())
	}
	return d.problem
}

func (d *daemon) show(ctx context.Context, id int) (api.Job, error) {
	listing, err := d.list(ctx, api.Query{Targets: api.JobTarget(id), Detail: true})
	if err != nil {
		return api.Job{}, err
	}
	return listing.Jobs[0], nil
}

func (d *daemon) sourceOf(_ context.Context, id int) (api.Source, error) {
	return onLoop(d, func() (api.Source, error) {
		j, err := d.queue.Find(id)
		if err != nil {
			return api.Source{}, err
		}
		context, err := d.queue.Context(j)
		return api.Source{Context: context, Spec: j.Spec}, err
	})
}

func (d *daemon) pause(_ context.Context, paused bool) (struct{}, error) {
	return onLoop(d, func() (struct{}, error) {
		tx := d.queue.Begin(time.Now())
		tx.SetPaused(paused)
		d.replan()
		return struct{}{}, tx.Commit()
	})
}

func (d *daemon) status(context.Context, struct{}) (api.Status, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return onLoop(d, func() (api.Status, error) {
		return api.Status{
			PID: os.Getpid(), Version: d.build.Version, Started: d.started, Paused: d.queue.Paused(), Problem: d.trouble(),
			Goroutines: runtime.NumGoroutine(), HeapBytes: memory.HeapAlloc,
		}, nil
	})
}
