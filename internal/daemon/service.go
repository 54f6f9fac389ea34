package daemon

import (
	"context"
	"errors"
	"net/http"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

// A service answers requests, each on a goroutine of its own. It reaches the daemon's parts only within onLoop.
type service struct {
	d       *daemon
	build   instance.Build
	started time.Time
	// warned is set once a submission has been told whether a logout would kill its jobs.
	warned atomic.Bool
	// forecaster is used only within onLoop.
	forecaster forecaster
}

func newService(d *daemon) *service {
	return &service{d: d, build: instance.ThisBuild(), started: d.now()}
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	for route, handler := range map[string]http.HandlerFunc{
		api.RouteList:   handle(s.list, writeListing),
		api.RouteShow:   handle(s.show, writeJSON),
		api.RouteSource: handle(s.source, writeJSON),
		api.RouteSubmit: handle(s.submit, writeJSON),
		api.RouteChange: handle(s.change, writeJSON),
		api.RoutePause:  handle(s.pause, writeJSON),
		api.RouteWait:   handle(s.wait, writeJSON),
		api.RouteStatus: handle(s.status, writeJSON),

		api.RouteProspect: handle(s.prospect, writeJSON),

		api.RouteBook:          handle(s.book, writeJSON),
		api.RouteCancelBooking: handle(s.cancelBooking, writeJSON),
		api.RouteBookings:      handle(s.listBookings, writeJSON),
	} {
		mux.Handle("POST "+route, handler)
	}
	if s.d.options.Embedded {
		return mux
	}
	return handOver(s.build, s.d.loop.end, mux)
}

// onLoop runs a function on the loop, under the latest settings, and waits for its result.
func onLoop[T any](s *service, work func(*daemon) (T, error)) (T, error) {
	var result T
	err := s.d.loop.do(func() (err error) {
		s.d.usedAt = s.d.now()
		s.d.followSettings()
		result, err = work(s.d)
		return err
	})
	return result, err
}

// readSettings lets a request see an edit that was made just before it.
func (s *service) readSettings(ctx context.Context) {
	s.d.settingsReader.catchUp(ctx, waitForSettings)
}

// awaitPlan waits, for a while, until the plan that has been asked for is made. needed is called on the loop.
func (s *service) awaitPlan(ctx context.Context, timeout time.Duration, needed func(*daemon) bool) {
	planned, _ := onLoop(s, func(d *daemon) (<-chan struct{}, error) {
		if needed(d) && d.planned.awaited() {
			return d.planned.next(), nil
		}
		return nil, nil
	})
	if planned == nil {
		return
	}
	select {
	case <-planned:
	case <-ctx.Done():
	case <-s.d.loop.ctx.Done():
	case <-time.After(timeout):
	}
}

func (s *service) list(ctx context.Context, query api.Query) (api.Listing, error) {
	if !query.CountsOnly {
		s.readSettings(ctx)
	}
	// Mostly no plan is due, and then one turn on the loop is enough.
	listing, metrics, err := s.listOnce(query, !query.CountsOnly)
	if errors.Is(err, errPlanDue) {
		s.awaitPlan(ctx, waitForPlan, (*daemon).hasWork)
		listing, metrics, err = s.listOnce(query, false)
	}
	// The first wait may be for the jobs of another listing.
	for waits := 0; waits < 2 && metrics.awaitBacklog(ctx); waits++ {
		listing, metrics, err = s.listOnce(query, false)
	}
	if err == nil {
		metrics.addTo(&listing)
	}
	return listing, err
}

var errPlanDue = errors.New("a plan has been asked for, and is yet to be made")

func (s *service) listOnce(query api.Query, needsPlan bool) (api.Listing, listedMetrics, error) {
	var metrics listedMetrics
	var logs runningLogs
	var expected expectations
	listing, err := onLoop(s, func(d *daemon) (api.Listing, error) {
		if needsPlan && d.hasWork() && d.planned.awaited() {
			return api.Listing{}, errPlanDue
		}
		jobs, sweeps, err := d.queue.List(query)
		if err != nil {
			return api.Listing{}, err
		}
		expected = s.forecaster.consult(d, query, jobs)
		describer := d.describer()
		logs = describer.logs(jobs)
		metrics = metricsOf(d, jobs, query.CurveOf)
		listing := api.Listing{
			Jobs:    describer.jobs(jobs, query.Detail),
			Sweeps:  describer.sweeps(sweeps),
			Paused:  d.queue.Paused(),
			Counts:  map[job.State]int{},
			Problem: problemOf(d),
		}
		for _, state := range []job.State{job.Queued, job.Held, job.Running} {
			listing.Counts[state] = d.queue.Count(state)
		}
		if query.Targets.Empty() && !query.CountsOnly {
			listing.Clusters = d.clusters.Clusters()
		}
		return listing, nil
	})
	if err == nil {
		logs.addEnds(listing.Jobs, s.d.now())
		expected.addTo(&listing, s.d.now())
	}
	return listing, metrics, err
}

// problemOf is what hinders the whole queue, if anything does.
func problemOf(d *daemon) string {
	err := d.settingsReader.problem()
	if d.writer.problem != "" || err == nil {
		return d.writer.problem
	}
	return err.Error()
}

func (s *service) show(ctx context.Context, id int) (api.Job, error) {
	listing, err := s.list(ctx, api.Query{Targets: api.JobTarget(id), Detail: true})
	if err != nil {
		return api.Job{}, err
	}
	return listing.Jobs[0], nil
}

func (s *service) source(_ context.Context, id int) (api.Source, error) {
	return onLoop(s, func(d *daemon) (api.Source, error) {
		j, err := d.queue.Find(id)
		if err != nil {
			return api.Source{}, err
		}
		context, err := d.queue.Context(j)
		source := api.Source{Context: context, Spec: j.Spec}
		if sweep := d.queue.Template(j); sweep != nil {
			source.Template = sweep.Template
		}
		return source, err
	})
}

func (s *service) pause(_ context.Context, paused bool) (struct{}, error) {
	return onLoop(s, func(d *daemon) (struct{}, error) {
		tx := d.queue.Begin(d.now())
		tx.SetPaused(paused)
		d.replan()
		return struct{}{}, tx.Commit()
	})
}

func (s *service) status(context.Context, struct{}) (api.Status, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return onLoop(s, func(d *daemon) (api.Status, error) {
		return api.Status{
			PID:        os.Getpid(),
			Version:    s.build.Version,
			Started:    s.started,
			Paused:     d.queue.Paused(),
			Problem:    problemOf(d),
			Goroutines: runtime.NumGoroutine(),
			HeapBytes:  memory.HeapAlloc,
		}, nil
	})
}
