package daemon

import (
	"context"
	"log"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/trial"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/scheduler"
)

// attempts are the jobs that run, from their launch (launch.go) through their measuring (measure.go, trials.go) to their end (endings.go).
type attempts struct {
	loop      *loop
	now       func() time.Time
	paths     config.Paths
	queue     *queue.Queue
	writer    *writer
	estimates *estimates
	meter     meter
	runners   runners
	// replan is called when room may have come free.
	replan func()
	// capsByDefault is the setting queue.cap.
	capsByDefault bool

	byJob   map[int]*attempt
	streaks streaks
}

// A meter knows the GPUs as of the last snapshot. admit.Gate is one.
type meter interface {
	runner.Meter
	runner.Grower
	Need(admit.Request) scheduler.Need
	Largest(job.Spec) config.Bytes
	Offered(claimIDs map[string]bool) map[string]config.Bytes
	Activity(claimID string) admit.Activity
	HasWorked(claimID string) bool
	CPUTime(claimID string) time.Duration
	Overloaded(uuids []string) bool
	WhyMakeWay(claimID string) string
	Resize(claimID string, memory, lent config.Bytes) error
}

type runners struct{ local, cluster runner.Runner }

func (r runners) of(launch runner.Launch) runner.Runner {
	if launch.Cluster != "" {
		return r.cluster
	}
	return r.local
}

// An attempt is one that runs, with what has been measured since it was last saved.
type attempt struct {
	id        runner.ID
	handle    runner.Handle
	onCluster bool
	// stopAsked ends when the attempt is asked to stop, which a launch that waits for its folder must hear.
	stopAsked context.Context
	noteStop  context.CancelFunc
	// standing is what its runner last said of it.
	standing string

	tracker runner.Tracker
	tenant  trial.Tenant
	idle    idleClock
	energy  config.Maybe[float64]
	metrics *metricWatch

	// cancelled is set when that could not be recorded.
	cancelled bool
	// ending is set from its end until that is on disk.
	ending *queue.Ending
}

// newAttempt takes up the last attempt in a job's record.
func newAttempt(j *job.Job, isProbe bool) *attempt {
	last := j.Last()
	stopAsked, noteStop := context.WithCancel(context.Background())
	return &attempt{
		stopAsked: stopAsked,
		noteStop:  noteStop,
		id:        runner.IDOf(j, len(j.Attempts)),
		onCluster: last.Cluster != "",
		energy:    last.Energy,
		tracker: runner.Tracker{
			ClaimID: last.ClaimID,
			UUIDs:   last.UUIDs,
			Memory:  last.Memory,
			Started: last.StartedAt,
			First:   isProbe,
			Usage:   admit.Usage{Peak: last.Peak, Util: last.Util},
		},
	}
}

func (running *attempt) stop(cause job.Stop) {
	running.noteStop()
	running.handle.Stop(cause)
}

// afterCommit passes on to the runners what was asked of their jobs.
func (a *attempts) afterCommit(changes []queue.Change) {
	for _, change := range changes {
		if change.Before != nil && change.After != nil && change.Before.Stop == "" && change.After.Stop != "" {
			a.byJob[change.After.ID].stop(change.After.Stop)
		}
		if j := change.After; j != nil && a.byJob[j.ID] != nil && !slices.Equal(change.Before.Spec.Metrics, j.Spec.Metrics) {
			a.byJob[j.ID].metrics.setRules(j.Spec.Metrics)
		}
		if j := change.After; j != nil && a.byJob[j.ID] != nil && j.State == job.Running {
			a.byJob[j.ID].tracker.Memory = j.Last().Memory
		}
	}
}

// cancelUnrecorded stops jobs whose cancellation the disk did not take, since they may be what fills it.
func (a *attempts) cancelUnrecorded(ids []int) (stopped bool) {
	for _, id := range ids {
		if running := a.byJob[id]; running != nil {
			running.cancelled = true
			running.stop(job.StopToCancel)
			stopped = true
		}
	}
	return stopped
}

// amend adds to a running job's record what was found out after its launch.
func (a *attempts) amend(running *attempt, edit func(*job.Job)) {
	if a.byJob[running.id.Job] != running {
		return // its folder answered only after its end
	}
	tx := a.queue.Begin(a.now())
	edit(tx.Edit(a.queue.Live(running.id.Job)))
	a.writer.commit(tx)
}

// count leaves out the attempts on this machine that have ended, which stay for as long as the disk is full.
func (a *attempts) count() (here, onClusters int) {
	for _, running := range a.byJob {
		switch {
		case running.onCluster:
			onClusters++
		case running.ending == nil:
			here++
		}
	}
	return here, onClusters
}

// A writer commits the daemon's own changes, which it tries again with each snapshot until the disk takes them.
type writer struct {
	// problem is why the queue cannot be written to.
	problem string
}

func (w *writer) commit(tx *queue.Tx) bool {
	err := tx.Commit()
	if err != nil && err.Error() != w.problem {
		w.problem = err.Error()
		log.Print(err)
	}
	return err == nil
}
