package link

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// AwaitChoosing makes commands that choose a host take turns. At once, they would all find the same one free.
// A command whose turn does not come, as behind one that is suspended, goes ahead without it.
func AwaitChoosing(ctx context.Context, paths config.Paths) (done func()) {
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout)
	defer cancel()
	here := To(paths, "")
	if here.makeFolder() != nil {
		return func() {}
	}
	done, _ = awaitTurn(ctx, filepath.Join(here.folder(), "choosing.lock"), func() bool { return true })
	return done
}

// MayHave reports whether the same jobs were sent to the host before, and no answer came. It does not ask the host.
func (h *Host) MayHave(submission job.Submission) bool {
	prefix := keyPrefix + digestOfJobs(h.Name, submission)
	entries, _ := os.ReadDir(h.folder()) // without the folder, nothing was kept
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		if !strings.HasPrefix(entry.Name(), prefix) {
			return false
		}
		info, err := entry.Info()
		return err == nil && time.Since(info.ModTime()) <= keyLife
	})
}
