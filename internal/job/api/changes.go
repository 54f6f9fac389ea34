package api

import (
	"fmt"
	"math"
	"strings"

	"cotenant/internal/job"
)

// Targets name jobs as users do: 7, 4-9, or s3 for the jobs of a sweep.
type Targets struct {
	Ranges []Range `json:"ranges,omitzero"`
	Sweeps []int   `json:"sweeps,omitzero"`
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

// EveryJob names them all, even if there are none.
func EveryJob() Targets { return Targets{Ranges: []Range{{1, math.MaxInt}}} }

// SweepTarget names the jobs of one sweep.
func SweepTarget(id int) Targets { return Targets{Sweeps: []int{id}} }

// Empty reports whether nothing is named.
func (t Targets) Empty() bool { return len(t.Ranges)+len(t.Sweeps) == 0 }

// ParseTargets reads arguments such as "7", "4-9,12" and "s3".
func ParseTargets(args []string) (Targets, error) {
	var targets Targets
	for _, arg := range args {
		for word := range strings.SplitSeq(arg, ",") {
			number, isSweep := strings.CutPrefix(strings.ToLower(strings.TrimSpace(word)), "s")
			first, last, err := job.ParseRange(number)
			switch {
			case isSweep && (err != nil || first != last):
				return Targets{}, fmt.Errorf("%q is not a job id (7), a range of them (4-9) or a sweep (s3)", word)
			case err != nil:
				return Targets{}, err
			case isSweep:
				targets.Sweeps = append(targets.Sweeps, first)
			default:
				targets.Ranges = append(targets.Ranges, Range{first, last})
			}
		}
	}
	return targets, nil
}

// A Verb is a way to change jobs. Each is the command of the same name.
type Verb string

// The verbs.
const (
	Cancel  Verb = "cancel"
	Hold    Verb = "hold"
	Release Verb = "release"
	Retry   Verb = "retry"
	Remove  Verb = "rm"
	Requeue Verb = "requeue"
	Start   Verb = "start"
	Set     Verb = "set"
)

// A Change applies a verb to jobs.
type Change struct {
	// Key is set by the client, and lets it repeat a change whose answer it never got.
	Key     string  `json:"key"`
	Verb    Verb    `json:"verb"`
	Targets Targets `json:"targets"`
	// ThenHold holds the jobs that Requeue or Retry puts back.
	ThenHold bool `json:"then_hold,omitzero"`
	// FreshSnapshot gives the jobs that Retry puts back a new snapshot, if they have one.
	FreshSnapshot bool `json:"fresh_snapshot,omitzero"`

	// The rest is for Set. Options maps the names of job flags to their text, as in {"mem": "8G"}.
	Options map[string]string `json:"options,omitzero"`
	// Raise is added to each job's priority.
	Raise int `json:"raise,omitzero"`
	// Command, when given, replaces the command, and Shell then says how it is run.
	Command job.Words `json:"command,omitzero"`
	Shell   bool      `json:"shell,omitzero"`
	// Params are new values for jobs of a sweep, whose commands are then filled in again.
	Params []job.Param `json:"params,omitzero"`
	// Limit is the most jobs of each sweep that run at once.
	Limit *int `json:"limit,omitzero"`
}

// Changed answers a Change.
type Changed struct {
	IDs []int `json:"ids"`
	// Refusals has a sentence for each named job that could not be changed.
	Refusals []string `json:"refusals"`
	// Remarks are for the user to read once, such as that a job was started ahead of one that it waited for.
	Remarks []string `json:"remarks,omitzero"`
}
