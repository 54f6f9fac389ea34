package daemon

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A fixture is a real queue in a folder of its own, with a clock and a loop that the test turns by hand.
type fixture struct {
	t         *testing.T
	now       time.Time
	paths     config.Paths
	loop      *loop
	queue     *queue.Queue
	estimates *estimates
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	paths := config.Paths{State: t.TempDir()}
	q, err := queue.Open(paths.State)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{
		t: t, now: time.Date(2027, 1, 1, 22, 0, 0, 0, time.UTC), paths: paths,
		loop: newLoop(context.Background()), queue: q, estimates: newEstimates(paths),
	}
	t.Cleanup(func() {
		f.loop.end(errFinished)
		f.loop.background.Wait()
		f.queue.Close()
	})
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// turn runs the next work that is posted to the loop.
func (f *fixture) turn() {
	f.t.Helper()
	select {
	case work := <-f.loop.inbox:
		work()
	case <-time.After(time.Minute):
		f.t.Fatal("nothing was posted to the loop")
	}
}

func acceptAll(job.Spec) error { return nil }

// add queues one job of each kind, and returns their ids.
func (f *fixture) add(spec job.Spec, sweep *job.Sweep, kinds ...string) []int {
	f.t.Helper()
	addition := queue.Addition{Submission: job.Submission{Key: rand.Text(), Sweep: sweep}}
	for _, kind := range kinds {
		spec.Command = job.Words{"train"}
		addition.Specs = append(addition.Specs, spec)
		addition.Kinds = append(addition.Kinds, job.Kind{Memory: kind, Failure: kind})
	}
	receipt, err := f.queue.Add(addition, acceptAll, f.now)
	f.check(err)
	return receipt.IDs
}

func (f *fixture) apply(verb api.Verb, id int) {
	f.t.Helper()
	_, err := f.queue.Apply(queue.Edit{Change: api.Change{Key: rand.Text(), Verb: verb, Targets: api.JobTarget(id)}}, acceptAll, f.now)
	f.check(err)
}

func (f *fixture) job(id int) *job.Job {
	f.t.Helper()
	j, err := f.queue.Find(id)
	f.check(err)
	return j
}
