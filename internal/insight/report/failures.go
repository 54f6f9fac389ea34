package report

import (
	"strings"
	"unicode"

	"cotenant/config"
	"cotenant/internal/job"
)

const (
	tellingLines = 3
	// Up to this many jobs, only those that say exactly the same are folded. Beyond, numbers may differ.
	fewJobs = 8
)

// A Failure is one way in which jobs failed, told by the last of them.
type Failure struct {
	JobIDs    []int             `json:"job_ids"`
	Reason    string            `json:"reason"`
	ExitCode  config.Maybe[int] `json:"exit_code"`
	LastLines []string          `json:"last_lines"`

	jobs []Job
}

func failures(jobs []Job, logs map[int]Log) []Failure {
	type way struct {
		exitCode      config.Maybe[int]
		reason, cause string
	}
	failed := where(jobs, func(j Job) bool { return j.State == job.Failed })
	all := []Failure{}
	for _, group := range largestFirst(groupBy(failed, func(j Job) way {
		if len(failed) <= fewJobs {
			return way{j.ExitCode, j.Reason, strings.Join(logs[j.ID].Lines, "\n")}
		}
		return way{j.ExitCode, gist(j.Reason), gist(logs[j.ID].Cause)}
	})) {
		last := group[len(group)-1]
		all = append(all, Failure{
			JobIDs: ids(group), Reason: last.Reason, ExitCode: last.ExitCode,
			LastLines: append([]string{}, logs[last.ID].Lines...), jobs: group,
		})
	}
	return all
}

// gist leaves out the numbers, in which like messages differ.
func gist(message string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) || r == '.' {
			return -1
		}
		return r
	}, message)
}

func ids(jobs []Job) []int {
	ids := make([]int, len(jobs))
	for i, j := range jobs {
		ids[i] = j.ID
	}
	return ids
}
