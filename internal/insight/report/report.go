// Package report says what happened to the jobs and the GPUs over a span of time, such as a night.
package report

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/metric"
	"cotenant/internal/job/runs"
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
	// Sparse is how much of the time watched lay between the rare looks of a resting daemon.
	Sparse float64 `json:"sparse_seconds"`
	Jobs   []Job   `json:"jobs"`
	// Foreground is what `run` and `map` ran, which nothing else in the report counts.
	Foreground []runs.Run `json:"runs"`
	Failures   []Failure  `json:"failures"` // most frequent first
	GPUs       []GPU      `json:"gpus"`
	Findings   []Finding  `json:"findings"`
	// SoonerWithAuto is known when jobs that took whole GPUs would have ended much sooner with --mem auto.
	SoonerWithAuto config.Maybe[float64] `json:"sooner_with_auto_seconds"`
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
	Params      map[string]string          `json:"params"`
	Metrics     metric.Summaries           `json:"metrics"`
	Setbacks

	listed *api.Job
	host   string // empty for this machine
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

// Query asks the daemon for the jobs that a report needs.
func Query(since time.Time) api.Query { return api.Query{EndedSince: since, Detail: true} }

// Gather reads the history and the failed jobs' logs, and builds the report. What it cannot read becomes a remark.
func Gather(paths config.Paths, listing api.Listing, since, until time.Time) Report {
	records, historyErr := readHistory(paths, since, until)
	sources := Sources{Jobs: listing.Jobs, Records: records, Logs: map[int]Log{}}
	for _, j := range slices.Backward(listing.Jobs) {
		if j.State == job.Failed && len(sources.Logs) < mostLogs {
			sources.Logs[j.ID] = LogOf(j)
		}
	}
	r := Build(sources, since, until)
	r.addForeground(paths)
	if listing.Paused {
		r.Remarks = append(r.Remarks, "The queue is paused: `cotenant resume` lets jobs start.")
	}
	if listing.Problem != "" {
		r.Remarks = append(r.Remarks, "The queue has a problem: "+text.Clean(listing.Problem))
	}
	if listing.UnreadMetrics > 0 {
		r.Remarks = append(r.Remarks, "The logs of "+text.Count(listing.UnreadMetrics, "job")+" are still being read for their metrics.")
	}
	if historyErr != nil {
		r.Remarks = append(r.Remarks, "The GPUs' figures are missing: "+text.Clean(historyErr.Error())+".")
	}
	return r
}

// TakeFrom words a host's report for a reader on another machine, who knows the host by this name.
func (r *Report) TakeFrom(host string) {
	hint := func(sentence string) string { return link.Hint(host, sentence) }
	for i, j := range r.Jobs {
		r.Jobs[i].host = host
		r.Jobs[i].Reason = hint(j.Reason)
	}
	for i, f := range r.Failures {
		r.Failures[i].Reason = hint(f.Reason)
		for j := range f.jobs {
			f.jobs[j].host = host
		}
	}
	for i, f := range r.Findings {
		r.Findings[i].Finding = f.Reworded(hint)
	}
	for i, remark := range r.Remarks {
		r.Remarks[i] = hint(remark)
	}
}

func readHistory(paths config.Paths, since, until time.Time) ([]history.Record, error) {
	start, _, err := history.Start(paths)
	if err != nil {
		return nil, err
	}
	span := min(until.Sub(since), until.Sub(start))
	return history.Read(paths, since, until, span/historySteps)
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
		r.Jobs[i] = summarise(&sources.Jobs[i], until)
		r.Counts[j.State]++
	}
	r.Failures = failures(r.Jobs, sources.Logs)
	r.GPUs, r.Energy = gpus(sources, since, until)
	var watched time.Duration
	for _, record := range sources.Records {
		watched += record.Span()
		r.Sparse += record.Sparse.Seconds() * float64(record.Overlap(since, until)) / float64(record.Span())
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

func summarise(j *api.Job, now time.Time) Job {
	s := Job{
		ID:          j.ID,
		Name:        text.Clean(j.Name),
		Sweep:       config.Maybe[int]{Value: j.Sweep, Known: j.Sweep != 0},
		State:       j.State,
		Reason:      text.Clean(j.Reason),
		ExitCode:    j.ExitCode,
		Attempts:    j.Attempts,
		GPUs:        append([]int{}, j.GPUs...),
		EndedAt:     j.EndedAt,
		Memory:      j.Memory,
		PeakMemory:  j.PeakMemory,
		Energy:      j.Energy,
		CodeChanged: j.Detail != nil && j.CodeChanged,
		Params:      map[string]string{},
		Metrics:     j.Metrics,
		listed:      j,
	}
	for _, param := range j.Params {
		s.Params[text.Clean(param.Name)] = text.Clean(param.Value)
	}
	attempts := attemptsOf(*j)
	s.Setbacks = setbacksOf(attempts)
	for _, attempt := range attempts {
		s.Ran = config.Known(s.Ran.Value + secondsBetween(attempt.StartedAt, attempt.EndedAt.Or(now)))
	}
	if len(attempts) > 0 {
		s.Wait = config.Known(secondsBetween(j.SubmittedAt, attempts[0].StartedAt))
	} else if j.State.Waiting() {
		s.Wait = config.Known(secondsBetween(j.SubmittedAt, now))
	}
	return s
}

// secondsBetween is never negative, though the clock may have been set back.
func secondsBetween(from, to time.Time) float64 { return max(to.Sub(from), 0).Seconds() }

func attemptsOf(j api.Job) []api.Attempt {
	if j.Detail == nil {
		return nil
	}
	return j.History
}
