package report

import (
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/joblog"
)

const tellingLines = 3

// A Failure is one way in which jobs failed, told by the last of them.
type Failure struct {
	JobIDs    []int             `json:"job_ids"`
	Reason    string            `json:"reason"`
	ExitCode  config.Maybe[int] `json:"exit_code"`
	LastLines []string          `json:"last_lines"`

	jobs []Job
}

// A Log is what a failed job's output says: the few lines that tell most, and the one that tells the cause.
type Log struct {
	Lines []string
	Cause string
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

func failures(jobs []Job, logs map[int]Log) []Failure {
	type way struct {
		exitCode      config.Maybe[int]
		reason, cause string
	}
	failed := where(jobs, func(j Job) bool { return j.State == job.Failed })
	groups := groupBy(failed, func(j Job) way {
		if len(failed) <= fewJobs {
			return way{j.ExitCode, j.Reason, strings.Join(logs[j.ID].Lines, "\n")}
		}
		return way{j.ExitCode, withoutNumbers(j.Reason), withoutNumbers(logs[j.ID].Cause)}
	})
	all := []Failure{}
	for _, group := range largestFirst(groups) {
		last := group[len(group)-1]
		all = append(all, Failure{
			JobIDs:    ids(group),
			Reason:    last.Reason,
			ExitCode:  last.ExitCode,
			LastLines: append([]string{}, logs[last.ID].Lines...),
			jobs:      group,
		})
	}
	return all
}
