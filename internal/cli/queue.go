package cli

import (
	"context"
	"errors"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// openQueue returns a client that starts the daemon when it is needed.
func openQueue() (*api.Client, error) {
	paths, err := config.Locate()
	return api.NewClient(paths, api.StartAlways), err
}

// submit queues jobs and passes on the daemon's remarks.
func submit(ctx context.Context, submission job.Submission) (api.Receipt, error) {
	queue, err := openQueue()
	if err != nil {
		return api.Receipt{}, err
	}
	receipt, err := queue.Submit(ctx, submission)
	for _, said := range receipt.Remarks {
		remark("%s", said)
	}
	return receipt, err
}

func blamesRequest(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Usage
}
