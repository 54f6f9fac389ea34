package api

import "cotenant/internal/job"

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
