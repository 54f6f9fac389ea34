package daemon

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/worktree"
	"cotenant/internal/runner/supervisor"
)

// A launch is a supervisor that waits for its order. One on a cluster has no supervisor, and no grant.
type launch struct {
	*run
	job     *job.Job
	context job.Context
	sweep   *job.Sweep
	grant   *admit.Grant
	pending *supervisor.Pending
	order   supervisor.Order
}

// launch starts a supervisor for each grant, commits, and only then lets the jobs start. Killed at any step,
// the daemon leaves either a queued job and a supervisor that gives up, or a running job that the next daemon finds.
func (d *daemon) launch(grants []*admit.Grant) (launched bool) {
	tx := d.queue.Begin(time.Now())
	var launches []*launch
	for _, grant := range grants {
		l, err := d.spawn(d.queue.Live(grant.ID), grant)
		if err != nil {
			grant.Claim.Release()
			d.plan.reasons[grant.ID] = admit.Sentence("cannot be launched: " + err.Error())
			continue
		}
		attempt := d.attempt(l)
		l.job = tx.Move(l.job, job.Running, "")
		l.job.Attempts = append(l.job.Attempts, attempt)
		launches = append(launches, l)
	}
	committed := d.commit(tx)
	for _, l := range launches {
		if !committed {
			l.pending.Abort()
			l.grant.Claim.Release()
			d.plan.reasons[l.Job] = admit.Sentence(d.problem)
			continue
		}
		l.grant.Claim.Close()
		d.runs[l.Job] = l.run
		d.busy.Go(func() { d.begin(l) })
	}
	return committed && len(launches) > 0
}

func (d *daemon) spawn(j *job.Job, grant *admit.Grant) (*launch, error) {
	context, err := d.queue.Context(j)
	if err != nil {
		return nil, err
	}
	r := &run{Run: supervisor.NewRun(j.ID, len(j.Attempts)+1), claimID: grant.Claim.ID(), started: time.Now(), probe: d.isFirstOfKind(j)}
	l := d.newLaunch(r, j, context)
	l.grant = grant
	l.pending, err = d.pool.Spawn(l.Run, grant.Claim)
	return l, err
}

func (d *daemon) newLaunch(r *run, j *job.Job, context job.Context) *launch {
	l := &launch{
		run: r, job: j, context: context, sweep: d.queue.Template(j),
		order: supervisor.Order{
			TimeLimit: j.Spec.TimeLimit, Grace: j.Spec.Grace.Or(job.DefaultGrace), StopSignal: j.Spec.StopSignal, LogSize: d.settings.Keep.LogSize,
		},
	}
	if j.Spec.Output != "" {
		l.order.Output = job.Path(context.Resolve(string(j.Spec.Output)))
	}
	return l
}

func (d *daemon) attempt(l *launch) job.Attempt {
	attempt := job.Attempt{
		Token: l.Token, Boot: l.Boot, ClaimID: l.claimID, Memory: l.grant.Memory, MemoryFrom: d.memoryFrom(l.job), StartedAt: l.started,
	}
	for _, device := range l.grant.Devices {
		attempt.GPUs, attempt.UUIDs = append(attempt.GPUs, device.Index), append(attempt.UUIDs, device.UUID)
	}
	return attempt
}

// memoryFrom says where the claim of a job's next attempt comes from.
func (d *daemon) memoryFrom(j *job.Job) string {
	memory := j.Spec.Memory
	if memory.Auto {
		if lesson, known := d.lessons.recall(j.Kind); known && lesson.Claim > j.RaisedClaim {
			return "learned: " + lesson.From
		}
	}
	switch {
	case j.Spec.GPUs == 0:
		return ""
	case j.RaisedClaim > 0:
		return j.RaisedWhy
	case memory.Auto:
		return "no like job has been measured, so it gets a whole GPU"
	case memory.Whole():
		return "no --mem was given, so it gets a whole GPU"
	}
	return "--mem " + memory.String()
}

// begin runs off the loop, because it reads the job's folder.
func (d *daemon) begin(l *launch) {
	kind := learn.NewClassifier(l.context).Kind(l.job.Spec, l.sweep)
	if kind != l.job.Kind {
		d.post(func() { d.amend(l.run, func(j *job.Job) { j.Kind = kind }) })
		if l.job.Spec.Memory.Auto && !l.probe && kind.Memory != l.job.Kind.Memory {
			d.abort(l, supervisor.NeverStarted, "its files have changed, so its claim is learned afresh")
			return
		}
	}
	if err := d.completeOrder(l); err != nil {
		d.abort(l, supervisor.LaunchFailed, fmt.Sprintf("its snapshot: %v", err))
		return
	}
	l.pending.Release(l.order)
	d.noteCode(l)
	d.await(l.run, l.job)
}

func (d *daemon) completeOrder(l *launch) (err error) {
	spec, context := l.job.Spec, l.context
	if l.job.Snapshot != "" {
		if context, spec.Command, err = d.snapshots.Enter(l.job.Snapshot, l.Job, context, spec.Command); err != nil {
			return err
		}
	}
	assignments, argv := spec.Argv(context)
	env := slices.Concat(context.Env, assignments)
	if l.grant != nil {
		env = l.grant.Env(env)
	}
	context.Env = env.
		With("COTENANT_JOB_ID", strconv.Itoa(l.Job)).
		With("COTENANT_ATTEMPT", strconv.Itoa(l.Attempt)).
		WithDefault("PYTHONUNBUFFERED", "1") // Python holds back its output from a pipe
	l.order.Argv, l.order.Context = argv, context
	return nil
}

func (d *daemon) abort(l *launch, kind supervisor.Kind, detail string) {
	l.pending.Withdraw()
	// Its claim is free after this. If it fails, the next plan that finds the claim gone uses the room.
	_, _ = supervisor.Wait(d.ctx, d.Paths, l.Run)
	exit := supervisor.Exit{Kind: kind, Detail: detail, Started: l.started, Ended: time.Now()}
	d.post(func() { d.ended(l.run, queue.Ending{Exit: exit}) })
}

func (d *daemon) noteCode(l *launch) {
	atAdd := l.job.Code
	if atAdd == nil {
		return
	}
	code, changed := *atAdd, false
	if l.job.Snapshot == "" {
		now, _ := worktree.Code(d.ctx, l.context.Dir) // what git cannot tell stays unknown
		if !now.Known {
			return
		}
		code, changed = now.Value, worktree.Changed(d.ctx, l.context.Dir, *atAdd, now.Value)
	}
	d.post(func() {
		d.amend(l.run, func(j *job.Job) {
			j.Last().Code, j.Last().CodeChanged = &code, changed
			if changed {
				j.Note("its code changed between its submission and its start; --snapshot would have kept it")
			}
		})
	})
}

// amend adds to a running job's record what was found out off the loop.
func (d *daemon) amend(r *run, edit func(*job.Job)) {
	tx := d.queue.Begin(time.Now())
	edit(tx.Edit(d.queue.Live(r.Job)))
	d.commit(tx)
}
