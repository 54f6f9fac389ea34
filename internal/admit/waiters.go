package admit

import (
	"slices"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/scheduler"
)

// SetUnplanned says how many of the queue's jobs wait besides those of the next call of Admit.
func (g *Gate) SetUnplanned(jobs int) { g.unplanned = jobs }

// lineOf lists, for people, the jobs that a plan has left waiting for a GPU, with the times since when they really have.
func (g *Gate) lineOf(planned []scheduler.Job, plan scheduler.Result) ledger.Line {
	line := ledger.NewLine(len(planned))
	for _, j := range planned {
		started := slices.ContainsFunc(plan.Starts, func(start scheduler.Start) bool { return start.Job == j.ID })
		if started {
			continue
		}
		candidate := slices.IndexFunc(plan.Candidates, func(c scheduler.Job) bool { return c.ID == j.ID })
		switch {
		case candidate >= 0:
			j.Need = plan.Candidates[candidate].Need
			line.Add(toLedger(j))
		case j.GPUs > 0 && !line.Full():
			line.Add(toLedger(j))
		default:
			line.More++
		}
	}
	if len(line.Jobs) == 0 {
		return ledger.Line{}
	}
	line.More += g.unplanned
	return line
}

func (o *Observer) waiters() []machine.Waiter {
	waiters := []machine.Waiter{}
	for _, queue := range o.queues {
		jobs := queue.Line.Jobs
		if len(jobs) == 0 {
			jobs = queue.Candidates // the first release publishes only these
		}
		waiters = slices.Grow(waiters, len(jobs))
		for _, c := range jobs {
			waiters = append(waiters, machine.Waiter{
				User:   userName(queue.UID),
				Name:   c.Name,
				JobID:  o.jobID(queue.Owner, queue.Queue, c.Job),
				GPUs:   c.GPUs,
				Memory: o.bytesOf(c),
				On:     append([]string{}, c.On...),
				Since:  c.Since,
				Later:  !slices.ContainsFunc(queue.Candidates, func(next ledger.Candidate) bool { return next.Job == c.Job }),
			})
		}
		if len(jobs) > 0 {
			waiters[len(waiters)-1].More = queue.Line.More
		}
	}
	slices.SortStableFunc(waiters, func(a, b machine.Waiter) int { return a.Since.Compare(b.Since) })
	return waiters
}
