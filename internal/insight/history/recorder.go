package history

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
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
	quietFile = "quiet.json"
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
	quiet  []diagnose.Quiet
}

// quietState is what a window needs to carry on from the daemon's.
type quietState struct {
	At    time.Time        `json:"at"`
	Quiet []diagnose.Quiet `json:"quiet"`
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
		e.quiet = r.sampler.window.Quiet()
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
			err = errors.Join(err, saveQuiet(dir, quietState{e.record.To, e.quiet}))
		}
		if err != nil && !slices.Contains(failing[:], true) {
			failed(err)
		}
		failing[e.tier] = err != nil
	}
}

func saveQuiet(dir string, state quietState) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, quietFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Window returns a window for findings that knows since when each process has idled, if a daemon was watching until just now.
func Window(paths config.Paths, now time.Time) *diagnose.Window {
	window := diagnose.NewWindow()
	var state quietState
	data, err := os.ReadFile(filepath.Join(folder(paths), quietFile))
	if err == nil && json.Unmarshal(data, &state) == nil && now.Sub(state.At).Abs() <= longestGap {
		window.Recall(state.Quiet)
	}
	return window
}
