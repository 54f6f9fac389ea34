package daemon

import (
	"context"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/insight/energy"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/runner"
	"cotenant/scheduler"
)

// A scriptedRunner runs nothing. Each attempt ends when the test sends its outcome.
type scriptedRunner struct{ handles map[int]*scriptedHandle }

type scriptedHandle struct {
	outcome   chan runner.Outcome
	stop      job.Stop
	forgotten bool
}

func (r scriptedRunner) Prepare(launch runner.Launch) (runner.Handle, error) {
	r.handles[launch.ID.Job] = &scriptedHandle{outcome: make(chan runner.Outcome), stop: launch.Stop}
	return r.handles[launch.ID.Job], nil
}

func (r scriptedRunner) Adopt(launches []runner.Launch) (handles []runner.Handle) {
	for _, launch := range launches {
		handle, _ := r.Prepare(launch)
		handles = append(handles, handle)
	}
	return handles
}

func (h *scriptedHandle) Run(ctx context.Context, _ func(runner.Status)) (runner.Outcome, error) {
	select {
	case outcome := <-h.outcome:
		return outcome, nil
	case <-ctx.Done():
		return runner.Outcome{}, ctx.Err()
	}
}

func (h *scriptedHandle) Stop(cause job.Stop) { h.stop = cause }
func (h *scriptedHandle) Forget()             { h.forgotten = true }

// A scriptedMeter says that every claim uses the same.
type scriptedMeter struct {
	meter
	usage    admit.Usage
	overruns []admit.Overrun
}

func (m *scriptedMeter) Usage(string) admit.Usage                   { return m.usage }
func (m *scriptedMeter) Overruns() []admit.Overrun                  { return m.overruns }
func (*scriptedMeter) Neighbours([]string, string) admit.Neighbours { return admit.Neighbours{} }
func (*scriptedMeter) Holding(string) (admit.Holding, bool)         { return admit.Holding{}, false }
func (*scriptedMeter) Need(admit.Request) scheduler.Need            { return scheduler.Need{} }

func (f *fixture) attempts(m meter) (*attempts, map[int]*scriptedHandle) {
	scripted := scriptedRunner{map[int]*scriptedHandle{}}
	a := &attempts{
		loop: f.loop, now: func() time.Time { return f.now }, paths: f.paths, queue: f.queue, writer: &writer{}, estimates: f.estimates,
		meter: m, runners: runners{local: scripted, cluster: scripted}, replan: func() {}, byJob: map[int]*attempt{}, streaks: streaks{},
	}
	f.queue.OnCommit = a.afterCommit
	return a, scripted.handles
}

// leaveRunning records a job as an earlier daemon would have.
func (f *fixture) leaveRunning(id int, stop job.Stop) {
	f.t.Helper()
	tx := f.queue.Begin(f.now)
	j := tx.Move(f.job(id), job.Running, "")
	j.Attempts = []job.Attempt{{ClaimID: "claim", UUIDs: []string{"GPU-0"}, StartedAt: f.now}}
	j.Stop = stop
	f.check(tx.Commit())
}

func TestAnAttemptIsForgottenOnlyOnceItsEndIsRecorded(t *testing.T) {
	f := newFixture(t)
	a, handles := f.attempts(&scriptedMeter{})
	f.add(job.Spec{Cluster: "alpha"}, nil, "kind")
	waits := a.launch([]placement{{job: 1, cluster: "alpha"}}, 0)
	if len(waits) > 0 || f.job(1).State != job.Running {
		t.Fatalf("after its launch, the job is %s: %v", f.job(1).State, waits)
	}
	f.apply(api.Cancel, 1)
	if handles[1].stop != job.StopToCancel {
		t.Errorf("its runner was asked to %q", handles[1].stop)
	}
	handles[1].outcome <- runner.Outcome{Kind: runner.Stopped}
	f.turn()
	if handles[1].forgotten {
		t.Error("it was forgotten before its end was recorded")
	}
	a.recordEndings(0)
	if f.job(1).State != job.Cancelled || !handles[1].forgotten || len(a.byJob) > 0 {
		t.Errorf("the job is %s, and forgotten is %t", f.job(1).State, handles[1].forgotten)
	}
}

func TestALaunchThatCannotBeRecordedNeverRuns(t *testing.T) {
	f := newFixture(t)
	a, handles := f.attempts(&scriptedMeter{})
	f.add(job.Spec{Cluster: "alpha"}, nil, "kind")
	_, err := f.queue.Context(f.job(1)) // which is then kept in memory
	f.check(err)
	f.check(f.queue.Close())
	waits := a.launch([]placement{{job: 1, cluster: "alpha"}}, 0)
	if len(waits) != 1 || !strings.Contains(waits[0].Reason.String(), "database") {
		t.Errorf("it waits for %v", waits)
	}
	if f.job(1).State != job.Queued || !handles[1].forgotten || len(a.byJob) > 0 {
		t.Errorf("the job is %s, and forgotten is %t", f.job(1).State, handles[1].forgotten)
	}
}

func TestAdoptedAttemptsKeepTheirStopAndAnswerForOverruns(t *testing.T) {
	f := newFixture(t)
	f.add(job.Spec{GPUs: 1}, nil, "stopping", "growing")
	f.leaveRunning(1, job.StopToHold)
	f.leaveRunning(2, "")
	a, handles := f.attempts(&scriptedMeter{overruns: []admit.Overrun{{ClaimID: "claim", Use: 18 * config.GiB, Victim: "ann's job"}}})
	a.adopt(0)
	a.measure(energy.Split{})
	a.answerOverruns(config.Requeue)
	if handles[1].stop != job.StopToHold || handles[2].stop != job.StopOverrun || !strings.Contains(f.job(2).Reason, "ann's job") {
		t.Errorf("they were asked to %q and %q: %s", handles[1].stop, handles[2].stop, f.job(2).Reason)
	}
}

func TestTheFirstOfAKindIsSampledOftenAndTeachesOnceItSettles(t *testing.T) {
	f := newFixture(t)
	f.add(autoSpec, nil, "kind")
	f.leaveRunning(1, "")
	m := &scriptedMeter{usage: admit.Usage{Peak: config.Known(4 * config.GiB)}}
	a, _ := f.attempts(m)
	a.adopt(0)
	a.measure(energy.Split{})
	_, taught := f.estimates.of(f.job(1).Kind)
	if taught || a.nextSample(f.now).IsZero() || !a.nextSample(f.now.Add(probeFor)).IsZero() {
		t.Errorf("it has taught: %t, and is next sampled at %v", taught, a.nextSample(f.now))
	}
	m.usage.Settled = true
	a.measure(energy.Split{})
	estimate, _ := f.estimates.of(f.job(1).Kind)
	if estimate.Peak != 4*config.GiB || estimate.Claim != 6*config.GiB {
		t.Errorf("once it settled, the estimate is %+v", estimate)
	}
}
