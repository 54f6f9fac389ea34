package queue

import (
	"fmt"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/runner"
)

// A FreshSnapshot takes the place of an older one of the same work tree.
type FreshSnapshot struct {
	ID   string
	Code *job.Code
}

// SnapshotFolders gives, for each snapshot that a retry could run again, a folder in its work tree.
func (q *Queue) SnapshotFolders(targets api.Targets) (map[string]job.Path, error) {
	jobs, err := q.Select(targets, true)
	if err != nil {
		return nil, err
	}
	folders := map[string]job.Path{}
	for _, j := range jobs {
		if j.Snapshot == "" || folders[j.Snapshot] != "" {
			continue
		}
		context, err := q.Context(j)
		if err != nil {
			return nil, err
		}
		folders[j.Snapshot] = context.Dir
	}
	return folders, nil
}

// retryOrRenew also takes a job that a plain retry has just queued, whose user has read that it keeps its old snapshot.
func (tx *Tx) retryOrRenew(j *job.Job, change Edit, evenIfSucceeded bool) error {
	_, renews := change.Snapshots[j.Snapshot]
	if renews && j.State.Waiting() && len(j.Attempts) > 0 {
		tx.Edit(j)
		return nil
	}
	return tx.retry(j, change.ThenHold, evenIfSucceeded)
}

// renewSnapshots gives retried jobs their fresh snapshots, and remarks on those that keep an old one.
func (tx *Tx) renewSnapshots(retried []int, snapshots map[string]FreshSnapshot) (remarks []string) {
	var stale []int
	for _, id := range retried {
		j := tx.current(id)
		fresh, renews := snapshots[j.Snapshot]
		switch {
		case renews:
			j = tx.Edit(j)
			j.Snapshot = fresh.ID
			j.Code = fresh.Code
			j.Note(fmt.Sprintf("it has a fresh snapshot from attempt %d on", len(j.Attempts)+1))
		case j.Snapshot != "":
			stale = append(stale, id)
		}
	}
	if len(stale) == 0 {
		return nil
	}
	const mostRanges = 20
	ranges := text.Ranges(stale)
	ids := strings.Join(ranges, ",")
	if len(ranges) > mostRanges {
		ids = "ID..."
	}
	return []string{fmt.Sprintf("%s will run the old snapshot, without your edits since: `cotenant retry --fresh-snapshot %s` takes a new one",
		text.Count(len(stale), "job"), ids)}
}

// withUndelivered fails a job whose outputs are stuck in its snapshot. Running it again would not free them, so it uses no retry.
func (v verdict) withUndelivered(e Ending) verdict {
	switch {
	case e.Undelivered == "" || e.Kind == runner.LaunchFailed: // a launch that they stopped has said so
	case v.state == job.Succeeded:
		v.state = job.Failed
		v.outcome += ", but " + e.Undelivered
	default:
		v.outcome += "; " + e.Undelivered
	}
	return v
}
