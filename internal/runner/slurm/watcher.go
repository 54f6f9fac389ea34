package slurm

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/runner/supervisor"
	"cotenant/scheduler"
)

const (
	// A controller serves many, so questions slow down to one round in this many intervals while nothing happens.
	slowestRound = 30
	// A cluster without our jobs is read only for this long after someone asked about it.
	wantedFor = time.Minute
	// NFS may deny for a minute that a new file exists, so a missing mark counts only after this many intervals.
	patience = 70
)

// A Job is one run on a cluster.
type Job struct {
	Run  supervisor.Run
	Name string
	Need scheduler.Need
	// Order is called before a submission, on another goroutine. Its error fails the run.
	Order func() (supervisor.Order, error)
	// Grace is the order's.
	Grace time.Duration
	// Stopping says that Stop has been called for it, perhaps on an earlier fleet.
	Stopping bool
}

type run struct {
	Job
	cause      job.Stop
	unrecorded bool // the daemon has yet to record its launch
	request    request
	submitting bool
	refused    error
	statuses   chan Status // holds the latest
	askedAt    time.Time   // when the stop reached Slurm
	overAt     time.Time   // when Slurm first called it over
	evidence
	last Status
}

// A watcher keeps up with one cluster. One goroutine talks to Slurm, and another reads the marks,
// so that results come in while a controller is down.
type watcher struct {
	name    string
	paths   config.Paths
	changed func()
	toTalk  chan struct{}
	toLook  chan struct{}

	mu       sync.Mutex
	client   client
	interval time.Duration
	runs     map[string]*run // by token
	// abandoned are the tokens of ended runs, of which Slurm may still hold a pending job.
	abandoned map[string]bool
	// load includes the runs that Slurm has yet to start.
	load     load
	summary  api.Cluster // of the load as it was read
	readAt   time.Time
	current  bool // the readings have not stopped since readAt
	down     error
	wantedAt time.Time
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *watcher) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *watcher) inOrder() []*run {
	return slices.SortedFunc(maps.Values(w.runs), func(a, b *run) int { return cmp.Compare(a.Run.Job, b.Run.Job) })
}

func sleep(ctx context.Context, alarm <-chan time.Time, wake chan struct{}) (woken bool) {
	select {
	case <-ctx.Done():
	case <-alarm:
	case <-wake:
		return true
	}
	return false
}

func (w *watcher) keepLooking(ctx context.Context) {
	var alarm <-chan time.Time
	for sleep(ctx, alarm, w.toLook); ctx.Err() == nil; sleep(ctx, alarm, w.toLook) {
		var runs []*run
		w.locked(func() {
			if runs, alarm = w.inOrder(), nil; len(runs) > 0 {
				alarm = time.After(w.interval)
			}
		})
		for _, r := range runs {
			w.look(r)
		}
	}
}

func (w *watcher) look(r *run) {
	m := marksOf(w.paths, r.Run)
	var giveUp bool
	id := m.slurmID()
	w.locked(func() {
		// A job that any cluster may run does not wait for one that went down before taking it.
		if r.Need.Cluster == scheduler.AnyCluster && w.down != nil && w.current && id == "" && !r.submitting && r.refused == nil {
			r.refused = errMoved
		}
		giveUp = (r.Stopping || r.refused != nil) && !r.submitting
	})
	gone := giveUp && m.withdraw()
	start, exit := m.read(started), m.read(exited)
	if gone {
		start = mark{words: []string{withdrawn}}
	}

	var status Status
	var changed, urgent bool
	w.locked(func() {
		urgent = len(exit.words) > len(r.exit.words) || r.Stopping && len(start.words) > len(r.start.words)
		r.id, r.start, r.exit = cmp.Or(id, r.id), start, exit
		if isNumber(start.word(0)) {
			r.id = start.word(0)
		}
		if r.submitting {
			return // or its marks could be made again after Forget
		}
		status = w.status(r)
		changed, r.last = !reflect.DeepEqual(status, r.last), status
		if status.Exit.Known {
			delete(w.runs, r.Run.Token)
			w.abandoned[r.Run.Token] = true
		}
	})
	if urgent || status.Exit.Known {
		nudge(w.toTalk)
	}
	if changed {
		select {
		case <-r.statuses:
		default:
		}
		r.statuses <- status
	}
}

var errMoved = errors.New("its cluster went down before taking it")

func (w *watcher) status(r *run) Status {
	e := r.evidence
	e.cluster, e.patient = w.name, time.Since(r.overAt) < patience*w.interval
	if w.down != nil && w.current {
		e.trouble = "the cluster cannot be reached: " + w.down.Error()
	}
	status := e.status(time.Now())
	switch exit := &status.Exit.Value; {
	case exit.Kind == supervisor.Finished || !status.Exit.Known:
	case exit.Kind != supervisor.NeverStarted && r.Stopping:
		exit.Kind, exit.Detail, exit.Cause = supervisor.Stopped, "", r.cause
	case exit.Kind == supervisor.NeverStarted && !r.Stopping && r.refused != nil && !errors.Is(r.refused, errMoved):
		exit.Kind, exit.Detail = supervisor.LaunchFailed, r.refused.Error()
	}
	return status
}
