package link

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// Submit queues jobs on the host, exactly once. Their key is on disk until an answer comes.
// The same submission then takes that key again, so the user can repeat the command without doubling the jobs.
func (h *Host) Submit(ctx context.Context, submission job.Submission) (api.Receipt, error) {
	queue := h.Queue(api.StartAlways)
	if !h.Remote() {
		return queue.Submit(ctx, submission)
	}
	_ = h.makeFolder() // without it, the key is not kept
	key := takeKey(h.folder(), digestOf(h.Name, submission))
	defer key.release()
	submission.Key = key.value
	receipt, err := queue.Submit(ctx, submission)
	failure, failed := errors.AsType[*Failure](err)
	if failed && (failure.Unanswered || key.repeated) {
		cure := "run the same command again within 55 minutes, which queues them only if they are not there"
		if key.file == nil {
			cure = h.Hint("see `cotenant ls` before you add them again")
		}
		return receipt, fmt.Errorf("%w\nIt is not known whether the jobs were queued: %s", err, cure)
	}
	// A refusal of this try says nothing about an earlier one.
	if err == nil || !key.repeated {
		key.forget()
	}
	if err == nil && key.repeated {
		receipt.Remarks = append(receipt.Remarks, "this settles the same submission of earlier, which got no answer: its jobs are queued once")
	}
	return receipt, err
}

// digestOf leaves out what differs each time that one command is typed.
func digestOf(host string, s job.Submission) string {
	there := job.Context{Dir: s.Context.Dir, Env: slices.Sorted(slices.Values(travelling(s.Context.Env)))}
	return digestOfJobs(host, s) + digestOfJSON(there)
}

// digestOfJobs leaves out the context, which only the host can tell.
func digestOfJobs(host string, s job.Submission) string {
	s.Context = job.Context{}
	s.Specs = slices.Clone(s.Specs)
	for i := range s.Specs {
		s.Specs[i].NotBefore = time.Time{}
	}
	return digestOfJSON([]any{host, s})
}

func digestOfJSON(value any) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(value) // what cannot be encoded cannot be sent either
	return fmt.Sprintf("%.12x", digest.Sum(nil))
}
