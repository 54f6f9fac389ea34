package link

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// keyLife is a little less than the hour for which a daemon keeps the answer to a key.
const keyLife = 55 * time.Minute

// Submit queues jobs on the host, exactly once. If no answer comes, it keeps their key on disk.
// The same submission then takes that key again, so the user can repeat the command without doubling the jobs.
func (h *Host) Submit(ctx context.Context, submission job.Submission) (api.Receipt, error) {
	queue := h.Queue(api.StartAlways)
	if !h.Remote() {
		return queue.Submit(ctx, submission)
	}
	keys := unansweredKeys{h.folder(), digestOf(h.Name, submission)}
	key, firstSent, repeated := keys.take()
	submission.Key = key
	receipt, err := queue.Submit(ctx, submission)
	failure, failed := errors.AsType[*Failure](err)
	if failed && (failure.Unanswered || repeated) {
		cure := "run the same command again within 55 minutes, which queues them only if they are not there"
		if keys.keep(key, firstSent) != nil {
			cure = h.Hint("see `cotenant ls` before you add them again")
		}
		return receipt, fmt.Errorf("%w\nIt is not known whether the jobs were queued: %s", err, cure)
	}
	if err == nil && repeated {
		receipt.Remarks = append(receipt.Remarks, "this settles the same submission of earlier, which got no answer: its jobs are queued once")
	}
	return receipt, err
}

// digestOf leaves out what differs each time that one command is typed.
func digestOf(host string, s job.Submission) string {
	s.Context = job.Context{Dir: s.Context.Dir, Env: slices.Sorted(slices.Values(travelling(s.Context.Env)))}
	s.Specs = slices.Clone(s.Specs)
	for i := range s.Specs {
		s.Specs[i].NotBefore = time.Time{}
	}
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]any{host, s}) // what cannot be encoded cannot be sent either
	return fmt.Sprintf("%.12x", digest.Sum(nil))
}

// unansweredKeys are empty files, named by a submission's digest and its key, and dated when it was first sent.
type unansweredKeys struct{ folder, digest string }

const unansweredPrefix = "unanswered-"

// take gives each kept key to one caller only, and otherwise a new one. It deletes those that are too old.
func (u unansweredKeys) take() (key string, firstSent time.Time, kept bool) {
	entries, _ := os.ReadDir(u.folder) // without the folder, nothing was kept
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !strings.HasPrefix(entry.Name(), unansweredPrefix) {
			continue
		}
		path := filepath.Join(u.folder, entry.Name())
		key, same := strings.CutPrefix(entry.Name(), unansweredPrefix+u.digest)
		switch {
		case time.Since(info.ModTime()) > keyLife:
			os.Remove(path)
		case same && os.Remove(path) == nil:
			return key, info.ModTime(), true
		}
	}
	return rand.Text(), time.Now(), false
}

func (u unansweredKeys) keep(key string, firstSent time.Time) error {
	path := filepath.Join(u.folder, unansweredPrefix+u.digest+key)
	return errors.Join(os.MkdirAll(u.folder, 0o700), os.WriteFile(path, nil, 0o600), os.Chtimes(path, firstSent, firstSent))
}
