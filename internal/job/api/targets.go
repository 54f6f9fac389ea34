package api

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"cotenant/internal/job"
)

// Targets name jobs as users do: 7, 4-9, s3 for the jobs of a sweep, last, a state, or a name.
type Targets struct {
	Ranges []Range `json:"ranges,omitzero"`
	Sweeps []int   `json:"sweeps,omitzero"`
	// Last is the job that was added last.
	Last   bool        `json:"last,omitzero"`
	States []job.State `json:"states,omitzero"`
	// Names may be patterns, as in a shell. Each must match some job.
	Names []string `json:"names,omitzero"`
}

// A Range of ids includes both its ends. A range of one must exist and suit the change; a longer one takes those that do.
type Range struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Every reports whether the range is that of EveryJob.
func (r Range) Every() bool { return r.First == 1 && r.Last == math.MaxInt }

// JobTarget names one job.
func JobTarget(id int) Targets { return Targets{Ranges: []Range{{id, id}}} }

// JobTargets names some jobs, in as few ranges as it can.
func JobTargets(ascending []int) Targets {
	var ranges []Range
	for i, id := range ascending {
		if i > 0 && id == ascending[i-1]+1 {
			ranges[len(ranges)-1].Last = id
		} else {
			ranges = append(ranges, Range{id, id})
		}
	}
	return Targets{Ranges: ranges}
}

// LastJob names the job that was added last.
func LastJob() Targets { return Targets{Last: true} }

// EveryJob names them all, even if there are none.
func EveryJob() Targets { return Targets{Ranges: []Range{{1, math.MaxInt}}} }

// SweepTarget names the jobs of one sweep.
func SweepTarget(id int) Targets { return Targets{Sweeps: []int{id}} }

// Empty reports whether nothing is named.
func (t Targets) Empty() bool { return len(t.Ranges)+len(t.Sweeps) == 0 && !t.Described() }

// Described reports whether some jobs are named by what is true of them now, and not by a number.
func (t Targets) Described() bool { return t.Last || len(t.States)+len(t.Names) > 0 }

var states = []job.State{job.Queued, job.Held, job.Running, job.Succeeded, job.Failed, job.Cancelled, job.Skipped}

// ParseTargets reads arguments such as "7", "4-9,12", "s3", "last", "failed" and "resnet*".
func ParseTargets(args []string) (Targets, error) {
	var targets Targets
	for _, arg := range args {
		for word := range strings.SplitSeq(arg, ",") {
			if err := targets.add(strings.TrimSpace(word)); err != nil {
				return Targets{}, err
			}
		}
	}
	return targets, nil
}

func (t *Targets) add(word string) error {
	lower := strings.ToLower(word)
	afterS, startsWithS := strings.CutPrefix(lower, "s")
	switch {
	case lower == "last":
		t.Last = true
	case slices.Contains(states, job.State(lower)):
		t.States = append(t.States, job.State(lower))
	case isNumeric(word):
		first, last, err := job.ParseRange(word)
		if err != nil {
			return err
		}
		t.Ranges = append(t.Ranges, Range{first, last})
	case startsWithS && afterS != "" && isNumeric(afterS):
		first, last, err := job.ParseRange(afterS)
		if err != nil || first != last {
			return fmt.Errorf("%q is not a job id (7), a range of them (4-9) or a sweep (s3)", word)
		}
		t.Sweeps = append(t.Sweeps, first)
	default:
		t.Names = append(t.Names, word)
	}
	return nil
}

// isNumeric is also true of a mistyped id or range, which must not be taken for a name.
func isNumeric(word string) bool { return strings.Trim(word, "0123456789+-") == "" }
