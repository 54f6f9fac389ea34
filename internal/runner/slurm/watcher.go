package slurm

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/internal/runner"
	"cotenant/scheduler"
)

const (
	// A controller serves many, so questions slow down to one round in this many intervals while nothing happens.
	slowestRound = 30
	// A cluster without our jobs is read only for this long after someone asked about it.
	wantedFor = time.Minute
	// NFS may deny for a minute that a new file exists, so a missing mark counts only after this many intervals.
	markDelay = 70
)

// An attempt is a launch, and all that has become of it. Its Stop is set once it is to be stopped.
type attempt struct {
	runner.Launch
	evidence
	unrecorded bool // the daemon has yet to record its launch
	allocation allocation
	submitting bool
	// refused says why it will never be submitted.
	refused  error
	askedAt  time.Time // when the stop reached Slurm
	overAt   time.Time // when Slurm first called it over
	last     standing
	statuses chan standing // holds the latest
}

func (a *attempt) stopping() bool { return a.Stop != "" }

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
	attempts map[string]*attempt // by token
	// abandoned are the tokens of ended attempts, of which Slurm may still hold a pending job.
	abandoned map[string]bool
	// load includes the attempts that Slurm has yet to start.
	load     load
	summary  api.Cluster // of the load as it was read
	readAt   time.Time
	current  bool // the readings have not stopped since readAt
	down     error
	wantedAt time.Time
}

func wakeUp(c chan struct{}) {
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

func (w *watcher) inOrder() []*attempt {
	return slices.SortedFunc(maps.Values(w.attempts), func(a, b *attempt) int { return cmp.Compare(a.ID.Job, b.ID.Job) })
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
	for {
		sleep(ctx, alarm, w.toLook)
		if ctx.Err() != nil {
			return
		}
		var attempts []*attempt
		w.locked(func() {
			attempts = w.inOrder()
			alarm = nil
			if len(attempts) > 0 {
				alarm = time.After(w.interval)
			}
		})
		for _, a := range attempts {
			w.look(a)
		}
	}
}

func (w *watcher) look(a *attempt) {
	m := marksOf(w.paths, a.ID)
	var giveUp bool
	id := m.slurmID()
	w.locked(func() {
		// A job that any cluster may run does not wait for one that went down before taking it.
		if a.Need.Cluster == scheduler.AnyCluster && w.down != nil && w.current && id == "" && !a.submitting && a.refused == nil {
			a.refused = errMoved
		}
		giveUp = (a.stopping() || a.refused != nil) && !a.submitting
	})
	gone := giveUp && m.withdraw()
	start := m.read(started)
	exit := m.read(exited)
	if gone {
		start = mark{words: []string{withdrawn}}
	}

	var status standing
	var changed, urgent bool
	w.locked(func() {
		urgent = len(exit.words) > len(a.exit.words) || a.stopping() && len(start.words) > len(a.start.words)
		a.id = cmp.Or(id, a.id)
		a.start = start
		a.exit = exit
		if isNumber(start.word(0)) {
			a.id = start.word(0)
		}
		if a.submitting {
			return // or its marks could be made again after Forget
		}
		status = w.status(a)
		changed = !reflect.DeepEqual(status, a.last)
		a.last = status
		if status.Outcome.Known {
			delete(w.attempts, a.ID.Token)
			w.abandoned[a.ID.Token] = true
		}
	})
	if urgent || status.Outcome.Known {
		wakeUp(w.toTalk)
	}
	if changed {
		select {
		case <-a.statuses:
		default:
		}
		a.statuses <- status
	}
}

const errMoved = runner.Withdrawal("its cluster went down before taking it")

func (w *watcher) status(a *attempt) standing {
	e := a.evidence
	e.cluster = w.name
	e.markMayBeLate = time.Since(a.overAt) < markDelay*w.interval
	if w.down != nil && w.current {
		e.trouble = "the cluster cannot be reached: " + w.down.Error()
	}
	status := e.status(time.Now())
	outcome := &status.Outcome.Value
	neverStarted := outcome.Kind == runner.NeverStarted
	switch {
	case outcome.Kind == runner.Finished || !status.Outcome.Known:
	case !neverStarted && a.stopping():
		outcome.Kind = runner.Stopped
		outcome.Cause = a.Stop
		outcome.Detail = ""
	case neverStarted && !a.stopping() && a.refused != nil:
		*outcome = runner.Unstarted(a.refused, outcome.Ended)
	}
	return status
}
