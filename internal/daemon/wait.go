package daemon

import (
	"context"
	"time"

	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A wait is answered this often even if it is not done, so that its client can tell a long wait from a stuck daemon.
const longestPoll = 30 * time.Second

func (d *daemon) wait(ctx context.Context, awaited api.Awaited) (api.Progress, error) {
	wait, err := onLoop(d, func() (*queue.Wait, error) { return d.queue.Await(awaited, time.Now()) })
	if err != nil {
		return api.Progress{}, err
	}
	timeout := time.After(longestPoll)
	for {
		var committed chan struct{}
		progress, err := onLoop(d, func() (api.Progress, error) {
			if committed = d.committed; !wait.Done() {
				return api.Progress{Since: wait.Since, Stalled: !awaited.Targets.Empty() && d.queue.Drained()}, nil
			}
			return d.finishWait(wait)
		})
		if err != nil || progress.Done || progress.Stalled != awaited.Stalled {
			return progress, err
		}
		select {
		case <-committed:
		case <-timeout:
			return progress, nil
		case <-d.ctx.Done():
			return progress, nil
		case <-ctx.Done():
			return progress, ctx.Err()
		}
	}
}

func (d *daemon) finishWait(wait *queue.Wait) (api.Progress, error) {
	const mostExamples = 10
	now := time.Now()
	endings, err := wait.Finish(now)
	progress := api.Progress{Done: true, Ended: len(endings), Examples: []api.Job{}, Held: d.queue.Count(job.Held)}
	for _, ending := range endings {
		if ending.State == job.Succeeded {
			continue
		}
		if progress.Unsuccessful++; progress.Unsuccessful <= mostExamples {
			example := api.Job{ID: ending.ID, Name: "removed", State: ending.State, Reason: "it was removed meanwhile", Command: []string{}, GPUs: []int{}}
			if j, err := d.queue.Find(ending.ID); err == nil {
				example = d.describe(j, false, now)
			}
			progress.Examples = append(progress.Examples, example)
		}
	}
	return progress, err
}
