package daemon

import (
	"context"
	"time"

	"cotenant/internal/daemon/queue"
	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func (s *service) wait(ctx context.Context, awaited api.Awaited) (api.Progress, error) {
	wait, err := onLoop(s, func(d *daemon) (*queue.Wait, error) { return d.queue.Await(awaited, d.now()) })
	if err != nil {
		return api.Progress{}, err
	}
	if awaited.OnlySince {
		return api.Progress{Since: wait.Since}, nil
	}
	timeout := time.After(longestPoll)
	for {
		var committed <-chan struct{}
		progress, err := onLoop(s, func(d *daemon) (api.Progress, error) {
			if wait.Done() {
				return finishWait(d, wait)
			}
			committed = d.committed.next()
			return api.Progress{Since: wait.Since, Stalled: !awaited.Targets.Empty() && d.queue.Drained()}, nil
		})
		if err != nil || progress.Done || progress.Stalled != awaited.Stalled {
			return progress, err
		}
		select {
		case <-committed:
		case <-timeout:
			return progress, nil
		case <-s.d.loop.ctx.Done():
			return progress, nil
		case <-ctx.Done():
			return progress, ctx.Err()
		}
	}
}

func finishWait(d *daemon, wait *queue.Wait) (api.Progress, error) {
	const mostExamples = 10
	endings, err := wait.Finish(d.now())
	progress := api.Progress{Done: true, Ended: len(endings), Examples: []api.Job{}, Held: d.queue.Count(job.Held)}
	describer := d.describer()
	for _, ending := range endings {
		if ending.State == job.Succeeded {
			continue
		}
		progress.Unsuccessful++
		if len(progress.Examples) < mostExamples {
			progress.Examples = append(progress.Examples, describer.ended(ending))
		}
	}
	return progress, err
}

func (r describer) ended(ending store.Ending) api.Job {
	j, err := r.queue.Find(ending.ID)
	if err != nil {
		return api.Job{ID: ending.ID, Name: "removed", State: ending.State, Reason: "it was removed meanwhile", Command: []string{}, GPUs: []int{}}
	}
	return r.job(j, false)
}
