package runner

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const (
	// lookEvery is also how long helpers get to leave by themselves.
	lookEvery = time.Second
	// A process that began so shortly before the main one ended was launched by it, and is no helper of its own work.
	launchWindow = 5 * time.Second
	// Work may be idle for as long as it has been seen to work, within these bounds.
	shortestPause = 10 * time.Second
	longestPause  = 5 * time.Minute
	// startUpTime is how long what was launched may take to show any work.
	startUpTime = 30 * time.Second
)

func isHelper(p proc.Process) bool { return slices.Contains(job.Helpers, p.Name) || isFilter(p) }

// Leftovers follows the processes that outlive a job's main one, and tells work, which the job lasts for, from idle helpers.
type Leftovers struct {
	mainEnded time.Time
	// mainSucceeded is false after a failure, whose remains, such as the other ranks of a crashed run, may spin for ever.
	mainSucceeded bool
	activity      interface {
		working(candidates, living []proc.Process, since time.Duration) []proc.Process
		close()
	}

	candidates []proc.Process // those of the last look that are no helpers
	lastLook   time.Time
	lastWork   time.Time
	worked     time.Duration
	workers    []proc.Process
	failure    string
}

// NewLeftovers is called as the main process ends.
func NewLeftovers(now time.Time, mainSucceeded bool) *Leftovers {
	return &Leftovers{mainEnded: now, mainSucceeded: mainSucceeded, lastWork: now, activity: &activity{}}
}

// Look takes in the living processes. It says when to call it again, or 0 if they are to be stopped now.
func (l *Leftovers) Look(living []proc.Process, now time.Time) (wait time.Duration) {
	if l.mainSucceeded {
		l.candidates = slices.DeleteFunc(slices.Clone(living), isHelper)
	}
	since := now.Sub(l.lastLook)
	if l.lastLook.IsZero() {
		since = 0
	} else if since < lookEvery {
		return lookEvery - since
	}
	l.lastLook = now
	working := l.activity.working(l.candidates, living, since)
	if len(working) > 0 {
		l.lastWork = now
		l.worked += since
	}
	for _, p := range working {
		if !l.hasWorked(p) && len(l.workers) < mostNoted {
			l.workers = append(l.workers, p)
		}
	}
	if now.Before(l.idleAt(living)) {
		return lookEvery
	}
	return 0
}

// idleAt is when the processes will count as idle, unless they work before then.
func (l *Leftovers) idleAt(living []proc.Process) time.Time {
	if len(l.candidates) == 0 {
		return l.lastWork.Add(lookEvery)
	}
	pause := min(max(l.worked, shortestPause), longestPause)
	times := []time.Time{l.lastWork.Add(pause)}
	if slices.ContainsFunc(l.candidates, l.wasLaunched) {
		times = append(times, l.mainEnded.Add(startUpTime))
	}
	// As in `(sleep 60; train) &`. A loop's later sleeps do not count, unless work came between.
	for _, p := range living {
		if p.Name == "sleep" && p.Started().Before(l.lastWork.Add(2*lookEvery)) {
			times = append(times, p.Started().Add(lengthOfSleep(p.Args())+shortestPause))
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// lengthOfSleep is 0 for one that is too long to wait for, such as a watchdog's.
func lengthOfSleep(args []string) time.Duration {
	amount := args[len(args)-1]
	length, err := time.ParseDuration(amount)
	if err != nil {
		length, _ = time.ParseDuration(amount + "s")
	}
	if length > longestPause {
		return 0
	}
	return length
}

func (l *Leftovers) wasLaunched(p proc.Process) bool {
	return l.mainEnded.Sub(p.Started()) < launchWindow
}

func (l *Leftovers) hasWorked(p proc.Process) bool {
	return slices.ContainsFunc(l.workers, func(worker proc.Process) bool { return worker.ID == p.ID })
}

// MayWork reports whether stopping them now could cut work short.
func (l *Leftovers) MayWork() bool {
	stillFirstLook := l.lastLook.Sub(l.mainEnded) < lookEvery
	return len(l.candidates) > 0 && (stillFirstLook || l.worked > 0 || slices.ContainsFunc(l.candidates, l.wasLaunched))
}

// Ended takes in a process that ended by itself, with no parent left to hear of it. It reports whether its status becomes the job's.
func (l *Leftovers) Ended(p proc.Process, status syscall.WaitStatus, now time.Time) (failsJob bool) {
	if status == 0 || !l.mainSucceeded || l.failure != "" || isHelper(p) || slices.Contains(job.Filters, p.Name) {
		return false
	}
	var outcome Outcome
	outcome.SetStatus(status)
	outlived := now.Sub(l.mainEnded)
	// A script often kills its server as it leaves, and a program's own children end badly for want of it.
	dismissed := outlived < shortestPause && isDismissal(syscall.Signal(outcome.Code.Value-128))
	launched := l.wasLaunched(p) && (p.Background || outlived >= lookEvery)
	if dismissed || (!launched && !l.hasWorked(p)) {
		return false
	}
	l.failure = fmt.Sprintf("its main process succeeded, but %s, which that left running, ended with status %d", ListProcesses([]proc.Process{p}), outcome.Code.Value)
	return true
}

func isDismissal(signal syscall.Signal) bool {
	return slices.Contains([]syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGKILL}, signal)
}

// Finish is called when the last process has gone. Its notes say what the job lasted for.
func (l *Leftovers) Finish() (notes []string) {
	l.activity.close()
	if len(l.workers) > 0 {
		notes = append(notes, fmt.Sprintf("it lasted %s after its main process, for the work of %s", text.Duration(l.lastWork.Sub(l.mainEnded)), ListProcesses(l.workers)))
	}
	if l.failure != "" {
		notes = append(notes, l.failure)
	}
	return notes
}
