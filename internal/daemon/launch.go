package daemon

import (
	"fmt"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/scheduler"
)

// A placement is the room that a job was given: a grant on this machine, or a share of a cluster.
type placement struct {
	job    int
	memory config.Bytes
	grant  *admit.Grant

	cluster string
	share   string // such as "3 of a GPU's 8 shards"
}

func (p placement) giveBack() {
	if p.grant != nil {
		p.grant.Claim.Release()
	}
}

// launch prepares a runner for each placement, commits, and only then lets the jobs start. Killed at any step, the
// daemon leaves either a queued job and a runner that gives up, or a running job that the next daemon adopts.
// It returns why those that it could not launch go on waiting.
func (a *attempts) launch(placements []placement, logSize config.Bytes) (waits []scheduler.Wait) {
	type prepared struct {
		placement
		follower *follower
	}
	var launches []prepared
	tx := a.queue.Begin(a.now())
	for _, p := range placements {
		f, err := a.prepare(p, logSize)
		if err != nil {
			p.giveBack()
			waits = append(waits, scheduler.Wait{Job: p.job, Reason: admit.Sentence("cannot be launched: " + err.Error())})
			continue
		}
		tx.Move(a.queue.Live(p.job), job.Running, "").Attempts = f.job.Attempts
		launches = append(launches, prepared{p, f})
	}
	committed := a.writer.commit(tx)
	for _, l := range launches {
		if !committed {
			l.follower.attempt.handle.Forget()
			l.follower.attempt.tracker.Cap.Close()
			l.giveBack()
			waits = append(waits, scheduler.Wait{Job: l.job, Reason: admit.Sentence(a.writer.problem)})
			continue
		}
		if l.grant != nil {
			l.grant.Claim.Close() // the runner holds it now
		}
		a.follow(l.follower)
	}
	return waits
}

func (a *attempts) prepare(p placement, logSize config.Bytes) (*follower, error) {
	j := a.queue.Live(p.job).Clone()
	j.Attempts = append(j.Attempts, a.newRecord(j, p))
	f := a.newFollower(j, a.estimates.isFirstOfKind(j), logSize)
	if f.contextErr != nil {
		return nil, f.contextErr
	}
	launch := a.launchOf(f)
	launch.Grant = p.grant
	launch.Port = j.Last().Port
	handle, err := a.runners.of(launch).Prepare(launch)
	if err != nil {
		return nil, err
	}
	f.attempt.handle = handle
	f.attempt.tracker.Cap = a.newCap(&j.Spec, p)
	j.Last().Cap = f.attempt.tracker.Cap.Record
	return f, nil
}

func (a *attempts) newRecord(j *job.Job, p placement) job.Attempt {
	id := runner.NewID(j.ID, len(j.Attempts)+1)
	record := job.Attempt{Token: id.Token, Cluster: p.cluster, Memory: p.memory, MemoryFrom: a.estimates.memoryFrom(j), StartedAt: a.now()}
	if p.grant == nil {
		if j.Spec.GPUs > 0 && !j.Spec.Memory.Whole() {
			record.MemoryFrom += fmt.Sprintf(", which on %s is %s", p.cluster, p.share)
		}
		return record
	}
	if p.grant.Trial {
		record.OnTrial = true
		record.MemoryFrom = "no like job has been measured, so it is tried in the room that earlier jobs leave"
	} else if p.memory == 0 && a.estimates.isFirstOfKind(j) {
		record.MemoryFrom = "no like job has been measured, so it gets a whole GPU"
	}
	record.Boot = id.Boot
	record.Port = runner.FreePort()
	record.ClaimID = p.grant.Claim.ID()
	for _, device := range p.grant.Devices {
		record.GPUs = append(record.GPUs, device.Index)
		record.UUIDs = append(record.UUIDs, device.UUID)
	}
	return record
}

func (a *attempts) launchOf(f *follower) runner.Launch {
	launch := runner.Launch{ID: f.attempt.id, Spec: f.job.Spec, Cluster: f.job.Last().Cluster, Stop: f.job.Stop, Order: f.order}
	if launch.Cluster != "" {
		launch.Need = a.meter.Need(a.estimates.request(f.job, false))
	}
	return launch
}

func (a *attempts) follow(f *follower) {
	a.byJob[f.job.ID] = f.attempt
	f.attempt.tracker.Cap.Watch(a.loop.ctx, func() { a.loop.post(a.replan) })
	a.loop.background.Go(f.run)
}

// adopt takes up the jobs that were running under the last daemon.
func (a *attempts) adopt(logSize config.Bytes) {
	var here, onClusters []*follower
	for _, j := range a.queue.Unfinished() {
		if j.State != job.Running {
			continue
		}
		f := a.newFollower(j, a.estimates.isFirstOfKind(j), logSize)
		f.attempt.tracker.Cap = runner.OpenCap(j.Last().Cap)
		if f.attempt.onCluster {
			onClusters = append(onClusters, f)
		} else {
			here = append(here, f)
		}
	}
	a.adoptWith(a.runners.local, here)
	a.adoptWith(a.runners.cluster, onClusters)
}

func (a *attempts) adoptWith(r runner.Runner, followers []*follower) {
	launches := make([]runner.Launch, len(followers))
	for i, f := range followers {
		launches[i] = a.launchOf(f)
	}
	for i, handle := range r.Adopt(launches) {
		followers[i].attempt.handle = handle
		a.follow(followers[i])
	}
}

// noteStatus takes in what a runner says of an attempt.
func (a *attempts) noteStatus(running *attempt, status runner.Status) {
	running.standing = status.Reason
	recorded := a.queue.Live(running.id.Job).Last()
	if recorded.SlurmID == status.SlurmID && recorded.Node == status.Node {
		return
	}
	if status.Node != "" {
		running.tracker.Started = status.Started
	}
	a.amend(running, func(j *job.Job) {
		last := j.Last()
		last.SlurmID = status.SlurmID
		last.Node = status.Node
		last.StartedAt = running.tracker.Started
	})
}
