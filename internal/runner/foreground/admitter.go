// Package foreground puts work on GPUs without the daemon, for as long as the calling process lives.
package foreground

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/job"
	"cotenant/monitor"
)

// An Admitter takes claims for one kind of job, keeps them in the ledger, and learns from what they use.
type Admitter struct {
	Spec    job.Spec
	Context job.Context

	paths  config.Paths
	remark func(sentence string)
	book   learn.Book
	kind   job.Kind

	gate    *admit.Gate // for Await alone
	source  monitor.Source
	relayed chan monitor.Snapshot
	closing chan struct{}
	closed  chan struct{}

	mu    sync.Mutex
	meter *admit.Gate // sees every snapshot, while gate sees only those of a wait
	gpus  []monitor.GPU
	holds map[*Hold]bool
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
		Spec: spec, Context: c, paths: paths, remark: remark, enclosing: enclosing,
		book: learn.NewBook(paths), kind: learn.NewClassifier(c).Kind(spec, nil),
		gate: admit.NewGate(paths, settings), meter: admit.NewGate(paths, settings), holds: map[*Hold]bool{},
		source: monitor.Open(settings.Monitor.Interval), relayed: make(chan monitor.Snapshot, 1),
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go a.watch()
	return a
}

// Close comes after the last Await has returned and the last Hold has ended.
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
			for hold := range a.holds {
				_ = hold.grant.Claim.Restore() // tried again at the next tick
			}
			a.mu.Unlock()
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
	a.meter.Observe(snapshot)
	for hold := range a.holds {
		hold.measure()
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

// A Wish is how one claim is waited for.
type Wish struct {
	// Urgent skips the checks of utilisation, but never that of memory.
	Urgent bool
	// Timeout of 0 tries once.
	Timeout config.Maybe[time.Duration]
	// Avoid lists the UUIDs of GPUs that must not serve.
	Avoid []string
	// Waiting gets each new reason, in place of the remarks.
	Waiting func(reason string)
}

// ErrTimedOut means that a Wish's timeout ran out.
var ErrTimedOut = errors.New("there was no room in time")

var errLearned = errors.New("a like job has shown what it needs")

// firstAnswerWithin is how far past a timeout the first reading is waited for.
const firstAnswerWithin = 10 * time.Second

// Await waits for room and claims it. Calls must not overlap.
func (a *Admitter) Await(ctx context.Context, wish Wish) (*Hold, error) {
	request := admit.Request{Spec: a.Spec, Since: time.Now(), Urgent: wish.Urgent}
	if len(wish.Avoid) > 0 {
		if request.Spec.On = a.allBut(wish.Avoid); len(request.Spec.On) < a.Spec.GPUs {
			return nil, errors.New("no GPU is left")
		}
	}
	if wish.Waiting == nil {
		wish.Waiting = a.remarkOnWait()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(wish.Timeout.Value+firstAnswerWithin, func() {
		if wish.Timeout.Known {
			cancel(ErrTimedOut)
		}
	})
	defer timer.Stop()
	reason := "the GPUs have not answered"
	for {
		grant, err := a.awaitTaught(ctx, request, func(said string) {
			timer.Reset(time.Until(request.Since.Add(wish.Timeout.Value)))
			reason = said
			wish.Waiting(said)
		})
		switch {
		case err == nil:
			return &Hold{admitter: a, grant: grant}, nil
		case errors.Is(err, ErrTimedOut):
			return nil, fmt.Errorf("%w: %s", err, reason)
		case !errors.Is(err, errLearned):
			return nil, err
		}
	}
}

// awaitTaught waits with what like jobs have taught, until they teach something else.
func (a *Admitter) awaitTaught(ctx context.Context, request admit.Request, waiting func(string)) (*admit.Grant, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lesson, _ := a.book.Recall(a.kind)
	go func() {
		for ticks := time.Tick(restoreEvery); a.Spec.Memory.Auto; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if latest, _ := a.book.Recall(a.kind); latest.Claim != lesson.Claim {
					cancel(errLearned)
				}
			}
		}
	}()
	a.dropRelayed()
	grant, err := a.gate.Await(ctx, relay{a.source, a.relayed}, request.Taught(lesson), waiting)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	return grant, err
}

func (a *Admitter) allBut(avoid []string) (uuids []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	allowed := a.meter.Need(admit.Request{Spec: a.Spec}).On
	for _, gpu := range a.gpus {
		if !gpu.Partitioned && gpu.UUID != "" && !slices.Contains(avoid, gpu.UUID) && (len(allowed) == 0 || slices.Contains(allowed, gpu.UUID)) {
			uuids = append(uuids, gpu.UUID)
		}
	}
	return uuids
}

// remarkOnWait repeats a reason whose numbers alone have changed at most once a minute.
func (a *Admitter) remarkOnWait() func(reason string) {
	var last string
	var saidAt time.Time
	return func(reason string) {
		gist := strings.Join(strings.FieldsFunc(reason, func(r rune) bool { return unicode.IsDigit(r) || r == '.' }), "")
		if gist == last && time.Since(saidAt) < time.Minute {
			return
		}
		a.remark("waiting: " + reason)
		if last == "" && len(a.enclosing.Value.GPUs) > 0 {
			a.remark("this runs inside a job that holds a GPU itself, and may be waiting for that job: give it --gpus 0")
		}
		last, saidAt = gist, time.Now()
	}
}
