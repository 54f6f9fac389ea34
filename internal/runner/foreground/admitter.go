// Package foreground puts work on GPUs without the daemon, for as long as the calling process lives.
package foreground

import (
	"slices"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/monitor"
)

// An Admitter takes claims for one kind of job, keeps them in the ledger, and learns from what they use.
type Admitter struct {
	Spec    job.Spec
	Context job.Context
	// OnOverrun is the setting queue.overrun.
	OnOverrun config.Overrun

	paths  config.Paths
	remark func(sentence string)
	book   learn.Book
	kind   job.Kind
	// capsByDefault is the setting queue.cap, and library the cap's, if its jobs are to be capped.
	capsByDefault bool
	library       string

	gate    *admit.Gate // for Await alone
	source  monitor.Source
	relayed chan monitor.Snapshot
	closing chan struct{}
	closed  chan struct{}

	mu     sync.Mutex
	meter  *admit.Gate // sees every snapshot, while gate sees only those of a wait
	gpus   []monitor.GPU
	claims map[*Claim]bool
	// raised is the least that a claim must be, after an overrun.
	raised       config.Bytes
	saidUncapped bool
	// enclosing is the job that this process runs in, if it does.
	enclosing config.Maybe[ledger.Claim]
}

// NewAdmitter takes a prepared spec. It must be closed.
func NewAdmitter(paths config.Paths, settings config.Settings, spec job.Spec, c job.Context, remark func(string)) *Admitter {
	enclosing := findEnclosing(paths, c)
	if enclosing.Known && len(enclosing.Value.GPUs) == 0 && settings.Queue.MaxRunning > 0 {
		settings.Queue.MaxRunning++ // or a job that only starts others could wait for itself
	}
	a := &Admitter{
		Spec:      spec,
		Context:   c,
		OnOverrun: settings.Queue.Overrun,
		paths:     paths,
		remark:    remark,
		book:      learn.NewBook(paths),
		kind:      learn.NewClassifier(c).Kind(spec, nil),
		gate:      admit.NewGate(paths, settings),
		source:    monitor.Open(settings.Monitor.Interval),
		relayed:   make(chan monitor.Snapshot, 1),
		closing:   make(chan struct{}),
		closed:    make(chan struct{}),
		meter:     admit.NewGate(paths, settings),
		claims:    map[*Claim]bool{},
		enclosing: enclosing,
	}
	a.gate.Enclosing = enclosing.Value.ID
	a.meter.Enclosing = enclosing.Value.ID
	a.capsByDefault = settings.Queue.Cap
	go a.watch()
	return a
}

// Order is what its jobs run.
func (a *Admitter) Order() runner.Order { return runner.NewOrder(a.Spec, a.Context) }

// Close comes after the last Await has returned and the last Claim has ended.
func (a *Admitter) Close() {
	close(a.closing)
	<-a.closed
	a.gate.Close()
	a.source.Close()
}

// restoreEvery puts back a claim that logind deleted within a second.
const restoreEvery = 500 * time.Millisecond

func (a *Admitter) watch() {
	defer close(a.closed)
	restore := time.NewTicker(restoreEvery)
	defer restore.Stop()
	for {
		select {
		case <-a.closing:
			return
		case <-restore.C:
			a.mu.Lock()
			for claim := range a.claims {
				_ = claim.Grant.Claim.Restore() // tried again at the next tick
			}
			a.mu.Unlock()
			if a.Spec.Preemptible {
				a.source.Refresh() // whatever the interval, so that no waiter is kept long
			}
		case snapshot := <-a.source.Snapshots():
			a.observe(snapshot)
			a.dropRelayed()
			a.relayed <- snapshot
		}
	}
}

func (a *Admitter) observe(snapshot monitor.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gpus = snapshot.GPUs
	view := a.meter.Observe(snapshot)
	admit.LetGoOfClosed(a.source, view)
	for claim := range a.claims {
		claim.track()
	}
}

func (a *Admitter) dropRelayed() {
	select {
	case <-a.relayed:
	default:
	}
}

// relay is the source as Await sees it.
type relay struct {
	monitor.Source
	snapshots chan monitor.Snapshot
}

func (r relay) Snapshots() <-chan monitor.Snapshot { return r.snapshots }

// allowedGPUs are those of the last snapshot that --on allows. It is called with the lock held.
func (a *Admitter) allowedGPUs() []monitor.GPU {
	on := a.meter.Need(admit.Request{Spec: a.Spec}).On
	return slices.DeleteFunc(slices.Clone(a.gpus), func(gpu monitor.GPU) bool { return len(on) > 0 && !slices.Contains(on, gpu.UUID) })
}
