package history

import (
	"errors"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
)

const (
	// Records wait for a slow disk in a queue of this length, and are dropped when it is full.
	backlog = 64
	// Close waits this long for a disk that hangs.
	closeWait = 2 * time.Second
)

// A Recorder writes the history. It is not safe for concurrent use, and a state folder has only one.
type Recorder struct {
	sampler sampler
	pending chan entry
	done    chan struct{}
}

type entry struct {
	tier   int
	record Record
	past   diagnose.Past
}

// NewRecorder carries on the history in the state folder. When writing begins to fail,
// it calls failed from a goroutine of its own, and keeps trying.
func NewRecorder(paths config.Paths, settings config.Settings, failed func(error)) *Recorder {
	r := &Recorder{pending: make(chan entry, backlog), done: make(chan struct{})}
	r.sampler = sampler{settings: settings, window: Window(paths, time.Now()), emit: r.enqueue}
	go r.write(folder(paths), failed)
	return r
}

// Add takes the next view, which must not be changed afterwards. It never blocks, and passes over
// views that come faster than twice in the monitor's interval.
func (r *Recorder) Add(view machine.View) { r.sampler.add(view) }

// Findings are those of the last view that was not passed over.
func (r *Recorder) Findings() []diagnose.Finding { return r.sampler.lastFindings }

// Configure applies changed settings.
func (r *Recorder) Configure(settings config.Settings) { r.sampler.settings = settings }

// Close writes the unfinished records.
func (r *Recorder) Close() {
	r.sampler.flush()
	close(r.pending)
	select {
	case <-r.done:
	case <-time.After(closeWait):
	}
}

func (r *Recorder) enqueue(tier int, record Record) {
	e := entry{tier: tier, record: record}
	if tier == 0 {
		e.past = r.sampler.window.Past()
	}
	select {
	case r.pending <- e:
	default:
	}
}

func (r *Recorder) write(dir string, failed func(error)) {
	defer close(r.done)
	var failing [len(tiers)]bool
	for e := range r.pending {
		err := tiers[e.tier].append(dir, e.record)
		if e.tier == 0 {
			err = errors.Join(err, savePast(dir, savedPast{e.record.To, e.past}))
		}
		if err != nil && !slices.Contains(failing[:], true) {
			failed(err)
		}
		failing[e.tier] = err != nil
	}
}
