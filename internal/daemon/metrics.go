package daemon

import (
	"context"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"cotenant/internal/job/metric"
)

// How a running job's metrics are read.
const (
	readMetricsEvery = 200 * time.Millisecond
	// A reader that is behind reads for this long and then rests as long, so a costly expression takes half a core at most.
	readMetricsFor = 100 * time.Millisecond
	// A log that has grown by floodSize since the last step is read again this soon, before it drops what is unread.
	readFloodEvery = 25 * time.Millisecond
	floodSize      = 1 << 20
	// A listing reads this long for what a job has printed since.
	glanceFor = 10 * time.Millisecond
	// An ending waits this long for the rest of its log. What remains is left to the backlog.
	finishMetricsFor = time.Second
	saveMetricsEvery = 30 * time.Second
)

// A metricWatch follows the metrics of a running attempt. It reads only the log, so it works under any runner,
// of any release. The loop may call only setRules.
type metricWatch struct {
	log     string
	rules   atomic.Pointer[[]metric.Rule]
	changed chan struct{}

	mu     sync.Mutex
	reader *metric.Reader // nil until there is a rule
	behind bool
	// stepped is the reader's offset after the last step.
	stepped int64
}

func newMetricWatch(log string, rules []metric.Rule) *metricWatch {
	w := &metricWatch{log: log, changed: make(chan struct{}, 1)}
	w.rules.Store(&rules)
	return w
}

func (w *metricWatch) setRules(rules []metric.Rule) {
	w.rules.Store(&rules)
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// start reads in the background, until stop is called.
func (w *metricWatch) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { w.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (w *metricWatch) run(ctx context.Context) {
	saving := periodic{every: saveMetricsEvery, last: time.Now()}
	for ctx.Err() == nil {
		var again <-chan time.Time
		if len(*w.rules.Load()) > 0 {
			again = time.After(w.step(saving.due(time.Now())))
		}
		select {
		case <-again:
		case <-w.changed:
		case <-ctx.Done():
		}
	}
}

// step returns how long to rest.
func (w *metricWatch) step(save bool) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	began := time.Now()
	w.read(false, readMetricsFor)
	took := time.Since(began)
	grown := w.reader.Offset() - w.stepped
	w.stepped = w.reader.Offset()
	if save {
		saveMetrics(w.reader)
	}
	switch {
	case w.behind:
		return readMetricsFor
	case grown >= floodSize:
		return min(max(took, readFloodEvery), readMetricsFor)
	}
	return readMetricsEvery
}

// read needs the lock. After an error it counts as behind, and is tried again.
func (w *metricWatch) read(ended bool, budget time.Duration) {
	if w.reader == nil {
		w.reader = metric.Open(w.log)
	}
	caughtUp, _ := w.reader.Read(*w.rules.Load(), ended, budget)
	w.behind = !caughtUp
}

// glance gives the metrics as they are now, and the curve of one.
func (w *metricWatch) glance(curveOf string) ([]metric.Reading, []metric.Point) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.behind {
		w.read(false, glanceFor)
	}
	return w.reader.Readings(), w.reader.Curve(curveOf)
}

// finish reads the rest of a log that has ended. It gives nothing if that takes too long.
func (w *metricWatch) finish() []metric.Reading {
	if len(*w.rules.Load()) == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.read(true, finishMetricsFor)
	saveMetrics(w.reader)
	if w.behind {
		return nil
	}
	return w.reader.Readings()
}

// save keeps the place for the next daemon.
func (w *metricWatch) save() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reader != nil {
		saveMetrics(w.reader)
	}
}

func saveMetrics(reader *metric.Reader) {
	if err := reader.Save(); err != nil {
		log.Printf("metrics: %v", err)
	}
}
