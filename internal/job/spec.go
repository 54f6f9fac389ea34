// Package job says what a job is: what was submitted, the states that it goes through, and its record.
package job

import (
	"errors"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job/metric"
)

// A Submission is queued whole or not at all.
type Submission struct {
	// Key lets a client repeat a submission whose answer it never got, without queueing it twice.
	Key     string  `json:"key"`
	Context Context `json:"context"`
	Specs   []Spec  `json:"specs"`
	// Waits, when set, has an entry for each of Specs.
	Waits []Waits `json:"waits,omitzero"`
	// Sweep, when set, makes the jobs one sweep.
	Sweep *Sweep `json:"sweep,omitzero"`
}

// Waits are the earlier jobs of its own submission that a job waits for, by their places in it, in order.
type Waits struct {
	After    []int `json:"after,omitzero"`
	AfterAny []int `json:"after_any,omitzero"`
}

// WaitsAreInOrder reports whether each job names only earlier ones, in order.
func (s Submission) WaitsAreInOrder() bool {
	for i, waits := range s.Waits {
		for _, places := range [][]int{waits.After, waits.AfterAny} {
			if len(places) > 0 && (!slices.IsSorted(places) || places[0] < 0 || places[len(places)-1] >= i) {
				return false
			}
		}
	}
	return s.Waits == nil || len(s.Waits) == len(s.Specs)
}

// A Context is the surroundings of a submission, which its jobs run in.
type Context struct {
	Dir   Path  `json:"dir"`
	Env   Words `json:"env"`
	Umask int   `json:"umask"`
	// Conditions are nil in what the first release submits, whose jobs have the daemon's.
	Conditions *proc.Conditions `json:"conditions,omitzero"`
}

// A Spec is one job as the user described it.
type Spec struct {
	// Command may begin with VAR=value words. Under Shell it is one string.
	Command Words  `json:"command"`
	Name    string `json:"name,omitzero"`

	// The switches stand together, where they take one word of each job in a long queue.
	Shell bool `json:"shell,omitzero"`
	// Bash makes the shell bash, whatever the user's is. The jobs of a script have it.
	Bash bool `json:"bash,omitzero"`
	// MemoryUnset says that no --mem was given, not even whole. The queue puts its default in its place.
	MemoryUnset bool `json:"memory_unset,omitzero"`
	Hold        bool `json:"hold,omitzero"`
	// Preemptible has it make way for every job that is not.
	Preemptible bool `json:"preemptible,omitzero"`
	Snapshot    bool `json:"snapshot,omitzero"`
	// Cap is unknown unless the user gave it, and queue.cap then decides.
	Cap config.Maybe[bool] `json:"cap,omitzero"`

	GPUs         int                   `json:"gpus"`
	On           []string              `json:"on,omitzero"`
	Memory       config.Memory         `json:"memory,omitzero"`
	Util         config.Maybe[float64] `json:"util,omitzero"`
	MaxUtil      config.Maybe[float64] `json:"max_util,omitzero"`
	MaxOccupancy config.Maybe[float64] `json:"max_occupancy,omitzero"`
	RAM          config.Bytes          `json:"ram,omitzero"`
	CPUs         config.Maybe[float64] `json:"cpus,omitzero"`
	Cluster      string                `json:"cluster,omitzero"`

	Priority int   `json:"priority,omitzero"`
	After    []int `json:"after,omitzero"`
	// AfterAny are the jobs that must have ended first, in any way.
	AfterAny  []int     `json:"after_any,omitzero"`
	NotBefore time.Time `json:"not_before,omitzero"`

	TimeLimit time.Duration `json:"time_limit,omitzero"`
	// IdleTimeout is how long it may do no work, once it has worked on a GPU; 0 for ever.
	IdleTimeout time.Duration `json:"idle_timeout,omitzero"`
	// Retries is unknown unless the user gave it: a known 0 also forbids the reruns after a memory failure.
	Retries    config.Maybe[int]           `json:"retries,omitzero"`
	StopSignal string                      `json:"stop_signal,omitzero"` // such as SIGINT
	Grace      config.Maybe[time.Duration] `json:"grace,omitzero"`

	Output Path `json:"output,omitzero"`

	// Metrics are the numbers to follow in its output.
	Metrics []metric.Rule `json:"metrics,omitzero"`
	// Params are the values that a sweep filled in.
	Params []Param `json:"params,omitzero"`
}

// WithoutText leaves out the user's own words, which may hold a secret.
func (s Spec) WithoutText() Spec {
	s.Command = nil
	s.Name = ""
	s.Output = ""
	s.Params = nil
	return s
}

// Awaited lists all the jobs that must end first. The caller must not change the list.
func (s *Spec) Awaited() []int {
	if len(s.AfterAny) == 0 {
		return s.After
	}
	return slices.Concat(s.After, s.AfterAny)
}

// NeedsSuccessOf reports whether the job is skipped unless another succeeds.
func (s *Spec) NeedsSuccessOf(id int) bool {
	_, found := slices.BinarySearch(s.After, id)
	return found
}

// A Param is one value of one of a sweep's parameters.
type Param struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Sweep is a set of jobs that is shown and changed as one.
type Sweep struct {
	Name string `json:"name"`
	// Template is the command with its {placeholders} still in it.
	Template Words         `json:"template"`
	Limit    int           `json:"limit,omitzero"`   // the most that run at once; 0 for any number
	Stagger  time.Duration `json:"stagger,omitzero"` // the least time between two starts
}

// IDMark stands for the job's id in a Spec's Command, Name and Output until the queue gives it one.
// No argument can hold a NUL, so it never collides with the user's text.
const IDMark = "\x00id\x00"

// The limits of one submission and of a queue.
const (
	MaxCommandBytes = 1 * config.MiB
	MaxEnvBytes     = 1 * config.MiB
	MaxNameLength   = 200
	MaxGPUs         = 64
	MaxRetries      = 100
	MaxSubmission   = 100_000   // jobs
	MaxDependencies = 4_000_000 // of all the jobs of one request together
	MaxUnfinished   = 200_000   // jobs in one queue
)

// ErrDependencies refuses a request past MaxDependencies.
var ErrDependencies = errors.New("--after makes over 4,000,000 pairs of jobs: " +
	"let one `cotenant add --gpus 0 --after IDS -- true` wait for the earlier jobs, and the later ones for that")

// DefaultGrace is how long a job has between its stop signal and the kill, unless it asks otherwise.
const DefaultGrace = 10 * time.Second

// LongestPreemptibleGrace bounds how long others wait for a preemptible job.
const LongestPreemptibleGrace = 2 * time.Minute
