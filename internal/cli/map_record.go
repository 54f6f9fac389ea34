package cli

import (
	"slices"

	"cotenant/internal/job"
	"cotenant/internal/job/runs"
	"cotenant/internal/runner/workers"
)

// endOfMap completes the record of a map that had begun.
func endOfMap(run runs.Run, summary *workers.Summary, stopped error, interrupted bool) runs.Run {
	run.Reason = summary.String()
	switch {
	case stopped != nil && interrupted:
		run.State = job.Cancelled
	case stopped != nil:
		run.State = job.Failed
		run.Reason += "; " + stopped.Error()
	case summary.Failed+summary.Left > 0:
		run.State = job.Failed
	default:
		run.State = job.Succeeded
	}
	for _, worker := range summary.Workers {
		run.GPUs = append(run.GPUs, worker.GPUs...)
	}
	slices.Sort(run.GPUs)
	run.GPUs = slices.Compact(run.GPUs)
	return run
}
