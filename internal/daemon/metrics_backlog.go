package daemon

import (
	"context"
	"log"
	"slices"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/metric"
	"cotenant/internal/runner"
)

const (
	// A listing waits for the backlog until this long after its reading began.
	waitForBacklog = 5 * time.Second
	// The reading of one log, and of them all, stops after this long. The next listing goes on from there,
	// so a costly expression neither holds up the other jobs nor outlives its use.
	longestLogReading     = 10 * time.Second
	longestBacklogReading = 2 * time.Minute
)

// A metricBacklog reads the logs of ended jobs whose records lack a metric, as after `set --metric`, and adds it to
// their records. It learns of them from the listings that show them, so it has nothing to remember across a restart.
type metricBacklog struct {
	// reading is closed when the jobs that are being read are done, and is nil when there are none.
	reading chan struct{}
	since   time.Time
}

func recordedMetrics(j *job.Job) metric.Summaries {
	if !j.State.Ended() || j.Last() == nil {
		return metric.Summarise(j.Spec.Metrics, nil)
	}
	return metric.Summarise(j.Spec.Metrics, j.Last().Metrics)
}

// lacksMetrics takes a job that has ended after an attempt.
func lacksMetrics(j *job.Job) bool {
	return slices.ContainsFunc(j.Spec.Metrics, func(rule metric.Rule) bool {
		return !slices.ContainsFunc(j.Last().Metrics, func(r metric.Reading) bool { return r.Rule == rule })
	})
}

// take begins to read some jobs, unless others are being read.
func (b *metricBacklog) take(d *daemon, jobs []*job.Job) {
	if b.reading != nil {
		return
	}
	done := make(chan struct{})
	b.reading = done
	b.since = time.Now()
	d.loop.background.Go(func() {
		ctx, cancel := context.WithTimeout(d.loop.ctx, longestBacklogReading)
		defer cancel()
		const batchSize = 500
		for batch := range slices.Chunk(jobs, batchSize) {
			readings := make([][]metric.Reading, len(batch))
			for i, j := range batch {
				readings[i] = readEnded(ctx, runner.IDOf(j, len(j.Attempts)).Log(d.options.Paths), j.Spec.Metrics)
			}
			d.loop.post(func() { recordMetrics(d, batch, readings) })
		}
		d.loop.post(func() {
			b.reading = nil
			close(done)
		})
	})
}

// readEnded gives nothing if its time runs out. Of a log that cannot be read, it gives what is known.
func readEnded(ctx context.Context, path string, rules []metric.Rule) []metric.Reading {
	if ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestLogReading)
	defer cancel()
	reader := metric.Open(path)
	defer saveMetrics(reader)
	for ctx.Err() == nil {
		caughtUp, err := reader.Read(rules, true, readMetricsFor)
		if err != nil {
			log.Printf("metrics: %v", err)
		}
		if caughtUp || err != nil {
			return reader.Readings()
		}
	}
	return nil
}

func recordMetrics(d *daemon, read []*job.Job, readings [][]metric.Reading) {
	tx := d.queue.Begin(d.now())
	for i, then := range read {
		if readings[i] == nil {
			continue
		}
		j, err := d.queue.Find(then.ID)
		if err == nil && j.State.Ended() && len(j.Attempts) == len(then.Attempts) {
			tx.Edit(j).Last().Metrics = readings[i]
		}
	}
	d.writer.commit(tx)
}

// listedMetrics is what a listing's metrics still need, once it has left the loop. The maps go by a job's place in it.
type listedMetrics struct {
	watches map[int]*metricWatch
	// endedLogs is filled only when curves are wanted.
	endedLogs map[int]string
	curveOf   string

	unread  int
	backlog metricBacklog
}

func metricsOf(d *daemon, jobs []*job.Job, curveOf string) listedMetrics {
	m := listedMetrics{watches: map[int]*metricWatch{}, endedLogs: map[int]string{}, curveOf: curveOf}
	var unread []*job.Job
	for i, j := range jobs {
		switch {
		case len(j.Spec.Metrics) == 0 || j.Last() == nil || j.State.Waiting():
		case j.State == job.Running:
			m.watches[i] = d.attempts.byJob[j.ID].metrics
		case lacksMetrics(j):
			unread = append(unread, j)
		case curveOf != "":
			m.endedLogs[i] = runner.IDOf(j, len(j.Attempts)).Log(d.options.Paths)
		}
	}
	if len(unread) > 0 {
		d.metricBacklog.take(d, unread)
		m.unread = len(unread)
		m.backlog = d.metricBacklog
	}
	return m
}

// awaitBacklog reports whether the listing is worth making again.
func (m listedMetrics) awaitBacklog(ctx context.Context) bool {
	if m.unread == 0 {
		return false
	}
	select {
	case <-m.backlog.reading:
		return true
	case <-time.After(time.Until(m.backlog.since.Add(waitForBacklog))):
	case <-ctx.Done():
	}
	return false
}

func (m listedMetrics) addTo(listing *api.Listing) {
	listing.UnreadMetrics = m.unread
	for i, watch := range m.watches {
		j := &listing.Jobs[i]
		readings, curve := watch.glance(m.curveOf)
		j.Metrics = metric.Summarise(*watch.rules.Load(), readings)
		j.Curve = curve
	}
	for i, path := range m.endedLogs {
		listing.Jobs[i].Curve = metric.Open(path).Curve(m.curveOf)
	}
}
