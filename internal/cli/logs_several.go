package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
)

// severalLogs prints the logs of jobs, with each line marked by its job.
type severalLogs struct {
	logRequest
	// jobs are in detail, and in order of id.
	jobs []api.Job
}

func (s severalLogs) optionsFor(id int) joblog.Options {
	widest := len(s.host.ID(s.jobs[len(s.jobs)-1].ID))
	options := s.options
	options.Mark = fmt.Sprintf("%*s| ", widest, s.host.ID(id))
	return options
}

// copy prints one after another the attempt of each job that has had it.
func (s severalLogs) copy() error {
	missing := 0
	for _, j := range s.jobs {
		number := cmp.Or(s.attempt, uint(j.Attempts))
		if number == 0 || number > uint(j.Attempts) {
			missing++
			continue
		}
		if err := joblog.Copy(s.out, string(j.History[number-1].Log), s.optionsFor(j.ID)); err != nil {
			return err
		}
	}
	if missing > 0 {
		remark("%d of the %d jobs have no such log yet", missing, len(s.jobs))
	}
	return nil
}

// followAll prints what has ended, and then the lines of the rest as they come, until all have ended.
func (s severalLogs) followAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	f := logFollower{severalLogs: s, group: group, queue: s.host.Queue(api.StartIfUsed), seen: map[job.Path]bool{}}
	for _, j := range s.jobs {
		past := j.History
		if !j.State.Waiting() {
			past = past[:max(len(past)-1, 0)]
		}
		for _, attempt := range past {
			f.seen[attempt.Log] = true
		}
	}
	group.Go(func() error { return f.run(ctx) })
	return group.Wait()
}

// A logFollower asks the daemon about all its jobs at once, and has a goroutine for each attempt that runs.
type logFollower struct {
	severalLogs
	group *errgroup.Group
	queue *api.Client
	seen  map[job.Path]bool
	// running has what tells each goroutine that its attempt is over.
	running map[job.Path]*atomic.Bool
}

func (f *logFollower) run(ctx context.Context) error {
	jobs := f.jobs
	for {
		unfinished, err := f.takeUp(ctx, jobs)
		if err != nil || len(unfinished) == 0 {
			return err
		}
		const shortestPause = 200 * time.Millisecond
		const pausePerJob = time.Millisecond
		select {
		case <-time.After(shortestPause + time.Duration(len(unfinished))*pausePerJob):
		case <-ctx.Done():
			return ctx.Err()
		}
		listing, err := f.queue.List(ctx, api.Query{Targets: api.JobTargets(unfinished), Detail: true})
		// While the user has the daemon stopped, the jobs and their logs go on.
		if err == nil {
			jobs = listing.Jobs
		} else if !errors.Is(err, api.ErrNoDaemon) {
			return err
		}
	}
}

// takeUp begins on the attempts that are new, and lets go of those that are over.
func (f *logFollower) takeUp(ctx context.Context, jobs []api.Job) (unfinished []int, err error) {
	running := map[job.Path]*atomic.Bool{}
	for _, j := range jobs {
		if !j.State.Ended() {
			unfinished = append(unfinished, j.ID)
		}
		for _, attempt := range j.History {
			isNew := !f.seen[attempt.Log]
			f.seen[attempt.Log] = true
			switch {
			case isNew && attempt.EndedAt.Known:
				err = errors.Join(err, joblog.Copy(f.out, string(attempt.Log), f.optionsFor(j.ID)))
			case isNew:
				over := new(atomic.Bool)
				running[attempt.Log] = over
				f.group.Go(func() error { return joblog.Follow(ctx, f.out, string(attempt.Log), f.optionsFor(j.ID), over.Load) })
			case !attempt.EndedAt.Known && f.running[attempt.Log] != nil:
				running[attempt.Log] = f.running[attempt.Log]
			}
		}
	}
	for log, over := range f.running {
		over.Store(running[log] == nil)
	}
	f.running = running
	return unfinished, err
}

// A watchedWriter remembers whether anything was written.
type watchedWriter struct {
	io.Writer
	written atomic.Bool
}

func (w *watchedWriter) Write(output []byte) (int, error) {
	w.written.Store(true)
	return w.Writer.Write(output)
}
