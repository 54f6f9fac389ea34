// Package report says what happened to the jobs and the GPUs over a span of time, such as a night.
package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/joblog"
)

const (
	// The history is read in about this many steps.
	historySteps = 100
	// Only the logs of this many of the latest failures are read.
	mostLogs = 1000
	// A finding is reported when it lasted this long, or a tenth of the time watched, or was critical.
	lasting = 5 * time.Minute
)

// A Report is what `report --json` prints. Its text is safe to print.
type Report struct {
	Since  time.Time         `json:"since"`
	Until  time.Time         `json:"until"`
	Counts map[job.State]int `json:"counts"`
	// Energy is that of all cards, while the daemon watched.
	Energy
	Jobs     []Job     `json:"jobs"`
	Failures []Failure `json:"failures"` // most frequent first
	GPUs     []GPU     `json:"gpus"`
	Findings []Finding `json:"findings"`
	// Remarks say what is missing from the report, or holds up the whole queue.
	Remarks []string `json:"remarks"`

	records []history.Record
}

// A Job ended in the span, or has yet to end.
type Job struct {
	ID       int               `json:"id"`
	Name     string            `json:"name"`
	Sweep    config.Maybe[int] `json:"sweep_id"`
	State    job.State         `json:"state"`
	Reason   string            `json:"reason"`
	ExitCode config.Maybe[int] `json:"exit_code"`
	Attempts int               `json:"attempts"`
	GPUs     []int             `json:"gpus"`
	// Wait is the time until its first start, or so far. Ran is that of all its attempts.
	Wait        config.Maybe[float64]      `json:"wait_seconds"`
	Ran         config.Maybe[float64]      `json:"run_seconds"`
	EndedAt     config.Maybe[time.Time]    `json:"ended_at"`
	Memory      config.Maybe[config.Bytes] `json:"memory_bytes"`
	PeakMemory  config.Maybe[config.Bytes] `json:"peak_memory_bytes"`
	Energy      config.Maybe[float64]      `json:"energy_joules"`
	CodeChanged bool                       `json:"code_changed"`
}

// A Finding held for part of the span.
type Finding struct {
	diagnose.Finding
	Lasted float64 `json:"lasted_seconds"`
}

// Sources are what a report is made from.
type Sources struct {
	// Jobs are those of Query, in order of id.
	Jobs    []api.Job
	Records []history.Record
	// Logs has the last lines of failed jobs, by id.
	Logs map[int]Log
}

// A Log is what a failed job's output says: the few lines that tell most, and the one that tells the cause.
type Log struct {
	Lines []string
	Cause string
}

// Query asks the daemon for the jobs that a report needs.
func Query(since time.Time) api.Query { return api.Query{EndedSince: since, Detail: true} }

// Gather reads the history and the failed jobs' logs, and builds the report. What it cannot read becomes a remark.
func Gather(paths config.Paths, listing api.Listing, since, until time.Time) Report {
	sources := Sources{Jobs: listing.Jobs, Logs: map[int]Log{}}
	start, _, historyErr := history.Start(paths)
	if historyErr == nil {
		sources.Records, historyErr = history.Read(paths, since, until, min(until.Sub(since), until.Sub(start))/historySteps)
	}
	for _, j := range slices.Backward(listing.Jobs) {
		if j.State == job.Failed && len(sources.Logs) < mostLogs {
			sources.Logs[j.ID] = LogOf(j)
		}
	}
	r := Build(sources, since, until)
	if listing.Paused {
		r.Remarks = append(r.Remarks, "The queue is paused: `cotenant resume` lets jobs start.")
	}
	if listing.Problem != "" {
		r.Remarks = append(r.Remarks, "The queue has a problem: "+text.Clean(listing.Problem))
	}
	if historyErr != nil {
		r.Remarks = append(r.Remarks, "The GPUs' figures are missing: "+text.Clean(historyErr.Error())+".")
	}
	return r
}

// LogOf reads why a job failed. It is empty for a job that did not.
func LogOf(j api.Job) Log {
	attempts := attemptsOf(j)
	if j.State != job.Failed || len(attempts) == 0 {
		return Log{}
	}
	lines, err := joblog.Tail(string(attempts[len(attempts)-1].Log), failure.Lines)
	if err != nil {
		return Log{Lines: []string{"(its log cannot be read: " + text.Clean(err.Error()) + ")"}}
	}
	return Log{Lines: failure.Telling(lines, tellingLines), Cause: strings.Join(failure.Telling(lines, 1), "")}
}

// Build makes the report. It does no I/O.
func Build(sources Sources, since, until time.Time) Report {
	r := Report{
		Since: since, Until: until, Counts: map[job.State]int{}, records: sources.Records,
		Jobs: make([]Job, len(sources.Jobs)), Findings: []Finding{}, Remarks: []string{},
	}
	for _, state := range states {
		r.Counts[state] = 0
	}
	for i, j := range sources.Jobs {
		r.Jobs[i] = summarise(j, until)
		r.Counts[j.State]++
	}
	r.Failures = failures(r.Jobs, sources.Logs)
	r.GPUs, r.Energy = gpus(sources, since, until)
	var watched time.Duration
	for _, record := range sources.Records {
		watched += record.Span()
	}
	for _, f := range history.Merge(sources.Records).Findings {
		if f.Severity == diagnose.Critical || f.Lasted >= min(lasting, watched/10) {
			r.Findings = append(r.Findings, Finding{f.Finding, f.Lasted.Seconds()})
		}
	}
	return r
}

// states are in the order in which they are counted.
var states = []job.State{job.Succeeded, job.Failed, job.Cancelled, job.Skipped, job.Running, job.Queued, job.Held}

func summarise(j api.Job, now time.Time) Job {
	s := Job{
		ID: j.ID, Name: text.Clean(j.Name), Sweep: config.Maybe[int]{Value: j.Sweep, Known: j.Sweep != 0},
		State: j.State, Reason: text.Clean(j.Reason), ExitCode: j.ExitCode, Attempts: j.Attempts, GPUs: append([]int{}, j.GPUs...),
		EndedAt: j.EndedAt, Memory: j.Memory, PeakMemory: j.PeakMemory, Energy: j.Energy, CodeChanged: j.Detail != nil && j.CodeChanged,
	}
	attempts := attemptsOf(j)
	for _, attempt := range attempts {
		s.Ran = config.Known(s.Ran.Value + max(attempt.EndedAt.Or(now).Sub(attempt.StartedAt), 0).Seconds())
	}
	if len(attempts) > 0 {
		s.Wait = config.Known(max(attempts[0].StartedAt.Sub(j.SubmittedAt), 0).Seconds())
	} else if j.State.Waiting() {
		s.Wait = config.Known(max(now.Sub(j.SubmittedAt), 0).Seconds())
	}
	return s
}

func attemptsOf(j api.Job) []api.Attempt {
	if j.Detail == nil {
		return nil
	}
	return j.History
}

// groupBy keeps the order in which keys first appear.
func groupBy[K comparable](jobs []Job, key func(Job) K) (groups [][]Job) {
	index := map[K]int{}
	for _, j := range jobs {
		k := key(j)
		i, ok := index[k]
		if !ok {
			i, index[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], j)
	}
	return groups
}

func largestFirst(groups [][]Job) [][]Job {
	slices.SortStableFunc(groups, func(a, b []Job) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func where(jobs []Job, keep func(Job) bool) (kept []Job) {
	for _, j := range jobs {
		if keep(j) {
			kept = append(kept, j)
		}
	}
	return kept
}
