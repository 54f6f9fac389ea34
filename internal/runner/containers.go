package runner

import (
	"cmp"
	"context"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/proc"
	"cotenant/internal/job/container"
	"cotenant/internal/runner/keeper"
)

// PlanContainers says what the containers that the job may start are to be kept to. It touches no file.
// Outside the queue, the ID has only a token. borrowed is the ID of the claim that a grant without one of its own is a part of.
func (o *Order) PlanContainers(paths config.Paths, id ID, grant *admit.Grant, borrowed string) {
	if grant == nil {
		return
	}
	plan := &o.Containers
	plan.Set = keeper.NewSet(paths, id.Token)
	plan.Ledger = paths.Ledger
	plan.Claim = borrowed
	if grant.Claim != nil {
		plan.Claim = grant.Claim.ID()
	}
	if id.Job != 0 {
		plan.Job = keeper.JobKey(paths, id.Job)
	}
	for _, device := range grant.Devices {
		plan.GPUs = append(plan.GPUs, container.GPU{Label: device.Label, UUID: device.UUID})
	}
}

// AttachContainers makes them a part of the job. It comes last before the start, and reads the job's scripts.
// With an owner, they are killed when that process ends. Its error is a LaunchError.
func (o *Order) AttachContainers(owner proc.ID) error {
	if o.Containers.Set == "" {
		return nil
	}
	o.Containers.Owner = owner
	attached, err := keeper.Attach(o.Argv, o.Context, o.Containers)
	if err != nil {
		return launchErrorf(CannotExecute, "%v", err)
	}
	o.Argv = attached.Argv
	o.Context.Env = attached.Env
	o.containerNotes = attached.Notes
	o.containerDoubt = attached.Doubt
	return nil
}

// OutlastContainers is called when the job's processes have gone, and so waits only for a container whose keeper was killed.
func (o Order) OutlastContainers(outcome *Outcome) {
	_ = o.Containers.Set.Await(context.Background()) // only its context could fail it
	outcome.Notes = append(outcome.Notes, o.containerNotes...)
	outcome.Doubt = cmp.Or(o.Containers.Set.Doubt(), o.containerDoubt)
	outcome.ConcludeContainers(o.Containers.Set)
}

// ConcludeContainers comes after SetStatus, when they have gone. A detached one that failed fails a job that had succeeded.
func (o *Outcome) ConcludeContainers(containers keeper.Set) {
	status, note := containers.Conclude()
	if status != 0 && o.Succeeded() {
		o.Code = config.Known(status)
		o.Notes = append(o.Notes, note)
	}
}
