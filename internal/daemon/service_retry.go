package daemon

import (
	"context"
	"fmt"

	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/worktree"
)

// retryWithFreshSnapshots reads the work trees off the loop, and then retries.
func (s *service) retryWithFreshSnapshots(ctx context.Context, change api.Change) (api.Changed, error) {
	folders, err := onLoop(s, func(d *daemon) (map[string]job.Path, error) { return d.queue.SnapshotFolders(change.Targets) })
	if err != nil {
		return api.Changed{}, err
	}
	edit := queue.Edit{Change: change, Snapshots: map[string]queue.FreshSnapshot{}}
	var remarks []string
	for old, folder := range folders {
		id, said, err := worktree.NewSnapshots(s.d.options.Paths).Capture(ctx, folder)
		if err != nil {
			return api.Changed{}, fmt.Errorf("nothing was retried: %w", err)
		}
		fresh := queue.FreshSnapshot{ID: id}
		code, _ := worktree.Code(ctx, folder) // what git cannot tell stays unknown
		if code.Known {
			fresh.Code = &code.Value
		}
		edit.Snapshots[old] = fresh
		remarks = said
	}
	// If a folder hung until the client gave up, its user takes the jobs for unchanged.
	if err := ctx.Err(); err != nil {
		return api.Changed{}, err
	}
	changed, err := onLoop(s, func(d *daemon) (api.Changed, error) { return apply(d, edit) })
	changed.Remarks = append(changed.Remarks, remarks...)
	return changed, err
}
