package daemon

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/joblog"
)

const (
	// waitForClues bounds the reading of a failed job's own files, whose file system may hang.
	waitForClues = 5 * time.Second
	// fileClockSkew allows for a file server's clock.
	fileClockSkew = 2 * time.Second
	// Only so many of a command's words, and files of this size, are tried as its launcher.
	mostLauncherWords = 16
	largestLauncher   = 256 * config.KiB
)

// clues are what a failed job's own files tell.
type clues struct {
	// errorFile took its standard error in place of its log, and ends with errorLines.
	errorFile  string
	errorLines []string
	// picksGPUs says where a launcher of a job that ran out of memory picks other GPUs.
	picksGPUs string
}

func (f *follower) readFailure(ending *queue.Ending) {
	logged, _ := joblog.Tail(f.attempt.id.Log(f.attempts.paths), failure.Lines) // without its log, it has failed all the same
	found := f.findCluesInTime(*ending, logged)
	lines := slices.Concat(found.errorLines, logged)
	if found.errorFile != "" {
		ending.Notes = append(ending.Notes, "its errors went to "+text.Clean(found.errorFile))
	}
	// On a cluster, nothing is known of whose memory it was.
	if !f.onCluster() {
		ending.OOM.Value, ending.OOM.Known = failure.OutOfMemory(lines)
		ending.PicksGPUs = found.picksGPUs
	}
	if telling := failure.Telling(lines, 1); len(telling) > 0 {
		ending.LastWords = text.Shorten(telling[0], longestLine)
	}
}

func (f *follower) findCluesInTime(ending queue.Ending, logged []string) clues {
	result := make(chan clues, 1)
	go func() {
		var found clues
		found.errorFile = lastWritten(slices.Concat(ending.ErrorFiles, f.redirections()), ending.Started)
		if found.errorFile != "" {
			found.errorLines, _ = joblog.Tail(found.errorFile, failure.Lines)
		}
		_, outOfMemory := failure.OutOfMemory(slices.Concat(found.errorLines, logged))
		if outOfMemory {
			found.picksGPUs = f.findOtherGPUs()
		}
		result <- found
	}()
	select {
	case found := <-result:
		return found
	case <-time.After(waitForClues):
		return clues{}
	}
}

func (f *follower) redirections() []string {
	context := f.context
	context.Env = slices.Clone(context.Env).With("COTENANT_JOB_ID", strconv.Itoa(f.attempt.id.Job))
	context.Env = context.Env.With("COTENANT_ATTEMPT", strconv.Itoa(f.attempt.id.Attempt))
	return f.job.Spec.ErrorFiles(context)
}

// lastWritten picks among the plain files that have been written since a time, or gives "".
func lastWritten(paths []string, since time.Time) (last string) {
	since = since.Add(-fileClockSkew)
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 && !info.ModTime().Before(since) {
			last = path
			since = info.ModTime()
		}
	}
	return last
}

// findOtherGPUs reads the files that the command names. A job that fails at once is never seen on the GPU that it went to.
func (f *follower) findOtherGPUs() string {
	words := slices.Concat(f.job.Spec.Calls()...)
	for _, word := range words[:min(len(words), mostLauncherWords)] {
		path := f.context.Resolve(word)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || config.Bytes(info.Size()) > largestLauncher {
			continue
		}
		source, _ := os.ReadFile(path)
		picked, found := failure.OtherGPUs(string(source), f.job.Last().GPUs)
		if found {
			return fmt.Sprintf("%s sets CUDA_VISIBLE_DEVICES=%s", word, picked)
		}
	}
	return ""
}
