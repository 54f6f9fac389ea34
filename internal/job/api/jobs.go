// Package api is the daemon's interface: the types that cross its socket, and a client.
package api

import (
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/metric"
	"cotenant/internal/job/progress"
	"cotenant/internal/job/runs"
)

// A Job is what `show --json` prints. Its name, command, reason and last line are untrusted text.
type Job struct {
	ID    int       `json:"id"`
	Name  string    `json:"name"`
	State job.State `json:"state"`
	// Reason says why it waits, is held, is being stopped or has ended as it did.
	Reason  string   `json:"reason"`
	Command []string `json:"command"`
	GPUs    []int    `json:"gpus"` // where it runs or last ran
	// Memory is the claim on each GPU, and unknown for whole GPUs.
	Memory     config.Maybe[config.Bytes] `json:"memory_bytes"`
	PeakMemory config.Maybe[config.Bytes] `json:"peak_memory_bytes"`
	Energy     config.Maybe[float64]      `json:"energy_joules"`
	Priority   int                        `json:"priority"`
	Attempts   int                        `json:"attempts"`
	ExitCode   config.Maybe[int]          `json:"exit_code"` // 128 + N after signal N

	SubmittedAt time.Time               `json:"submitted_at"`
	StartedAt   config.Maybe[time.Time] `json:"started_at"` // of the last attempt
	EndedAt     config.Maybe[time.Time] `json:"ended_at"`

	Shell    bool   `json:"shell,omitzero"`    // the command is one string for the user's shell
	GPUCount int    `json:"gpu_count"`         // how many it asks for
	Asked    string `json:"memory_asked"`      // --mem as it was given: a size, a percentage, auto or whole
	Sweep    int    `json:"sweep_id,omitzero"` // users name sweep 3 as s3
	Cluster  string `json:"cluster,omitzero"`
	// Host is set by `ls`, `show` and `wait` for a job on another machine, as it is for a sweep and a run.
	Host string `json:"host,omitzero"`

	// Params are its values in its sweep. In detail they are never nil.
	Params []job.Param `json:"params,omitzero"`
	// Metrics are from its last attempt, and unknown while it waits. Curve is there if the Query asked.
	Metrics metric.Summaries `json:"metrics"`
	Curve   []metric.Point   `json:"curve,omitzero"`

	// WaitingSince is when a queued or held job began its present wait.
	WaitingSince config.Maybe[time.Time] `json:"waiting_since"`
	// Position is a queued job's place in the policy's order, from 1. ExpectedStart is an estimate, and unknown without a basis.
	Position      config.Maybe[int]       `json:"position"`
	ExpectedStart config.Maybe[time.Time] `json:"expected_start_at"`

	// While it runs.
	UsedMemory config.Maybe[config.Bytes] `json:"used_memory_bytes,omitzero"`
	LastLine   string                     `json:"last_line,omitzero"`
	// Progress is from a progress bar at the end of its log.
	Progress config.Maybe[progress.Progress] `json:"progress,omitzero"`

	*Detail
}

// Detail is the part of a Job that a brief listing leaves out.
type Detail struct {
	Folder string `json:"folder"`
	// Environment names the conda or virtual environment that it runs in.
	Environment string `json:"environment"`
	// MemoryFrom says where the claim came from: given, learned from which jobs, or raised after an overrun.
	MemoryFrom string                `json:"memory_from"`
	Util       config.Maybe[float64] `json:"util_percent"` // measured
	After      []int                 `json:"after"`
	AfterAny   []int                 `json:"after_any,omitzero"`
	// Port is the $COTENANT_PORT of its last attempt on this machine.
	Port config.Maybe[int] `json:"port"`
	// Flags has the other job flags that were given, by name, as `set` takes them.
	Flags map[string]string `json:"flags"`
	// Notes are what happened besides, such as a helper that had to be stopped.
	Notes []string `json:"notes"`

	CodeAtAdd   config.Maybe[job.Code] `json:"code_at_add"`
	CodeAtStart config.Maybe[job.Code] `json:"code_at_start"`
	CodeChanged bool                   `json:"code_changed"`

	// OnTrial is set while it runs beside earlier jobs on a guess. TrialsUndone counts the attempts that were ended so.
	OnTrial      bool `json:"on_trial"`
	TrialsUndone int  `json:"trials_undone"`
	// Cap is nil for a job that wants none.
	Cap *Cap `json:"cap,omitzero"`

	History []Attempt `json:"attempt_history"`
}

// Trials puts OnTrial and TrialsUndone into words. It is empty when there is nothing to say.
func (d *Detail) Trials() string {
	var parts []string
	if d.OnTrial {
		parts = append(parts, "on trial now, so it makes way if an earlier job grows")
	}
	if d.TrialsUndone > 0 {
		parts = append(parts, strconv.Itoa(d.TrialsUndone)+" undone")
	}
	return strings.Join(parts, "; ")
}

// An Attempt is one run of a job.
type Attempt struct {
	Number     int                        `json:"number"`
	GPUs       []int                      `json:"gpus"`
	UUIDs      []string                   `json:"gpu_uuids"`
	Memory     config.Maybe[config.Bytes] `json:"memory_bytes"`
	PeakMemory config.Maybe[config.Bytes] `json:"peak_memory_bytes"`
	Energy     config.Maybe[float64]      `json:"energy_joules"`
	StartedAt  time.Time                  `json:"started_at"`
	EndedAt    config.Maybe[time.Time]    `json:"ended_at"`
	ExitCode   config.Maybe[int]          `json:"exit_code"`
	Outcome    string                     `json:"outcome"`
	Setback    job.Setback                `json:"setback,omitzero"`
	Log        job.Path                   `json:"log"` // read it through package joblog
	Cluster    string                     `json:"cluster,omitzero"`
	SlurmID    string                     `json:"slurm_job_id,omitzero"`
	Node       string                     `json:"node,omitzero"`
}

// A Sweep sums up the jobs of one.
type Sweep struct {
	ID      int               `json:"id"`
	Name    string            `json:"name"`
	Host    string            `json:"host,omitzero"`
	Limit   int               `json:"limit"`
	FirstID int               `json:"first_job_id"`
	Total   int               `json:"total"`
	Counts  map[job.State]int `json:"counts"`
	// Reason says why its next job waits.
	Reason       string                  `json:"reason"`
	EstimatedEnd config.Maybe[time.Time] `json:"estimated_end"`
	// SubmittedAt is unknown for a sweep that an earlier release queued, and EndedAt until all its jobs have ended.
	SubmittedAt config.Maybe[time.Time] `json:"submitted_at"`
	EndedAt     config.Maybe[time.Time] `json:"ended_at"`
}

// State is the first of these that any of its jobs has, so a sweep has succeeded only when all of them have.
func (s Sweep) State() job.State {
	for _, state := range []job.State{job.Running, job.Queued, job.Held, job.Failed, job.Cancelled, job.Skipped} {
		if s.Counts[state] > 0 {
			return state
		}
	}
	return job.Succeeded
}

// Ended counts its jobs that have ended, in any way.
func (s Sweep) Ended() int {
	return s.Total - s.Counts[job.Running] - s.Counts[job.Queued] - s.Counts[job.Held]
}

// A Query chooses jobs. The zero Query gives, in brief, those that have not ended.
type Query struct {
	// Targets, when given, are the only jobs wanted, whatever their state.
	Targets Targets `json:"targets,omitzero"`
	// Ended adds this many of the jobs that ended last, and EndedSince those that ended since then. Together, both must hold.
	Ended      int       `json:"ended,omitzero"`
	EndedSince time.Time `json:"ended_since,omitzero"`
	// Fold leaves out the jobs of sweeps, but for those that run and those of the sweeps in Unfold.
	Fold   bool  `json:"fold,omitzero"`
	Unfold []int `json:"unfold,omitzero"`
	Detail bool  `json:"detail,omitzero"`
	// CurveOf names a metric whose curve each job is to have. That reads a file for each, so it is for a few jobs.
	CurveOf string `json:"curve_of,omitzero"`
	// CountsOnly leaves out every job and sweep.
	CountsOnly bool `json:"counts_only,omitzero"`
}

// A Listing answers a Query. Jobs and sweeps are in order of id.
type Listing struct {
	Jobs   []Job   `json:"jobs"`
	Sweeps []Sweep `json:"sweeps"`
	Paused bool    `json:"paused"`
	// Counts covers every job that has not ended, listed or not.
	Counts map[job.State]int `json:"counts"`
	// ExpectedEnd estimates when the last job that runs or is queued will have ended.
	ExpectedEnd config.Maybe[time.Time] `json:"expected_end_at"`
	// Runs are what `run` and `map` ran. The daemon knows nothing of them, and `ls` adds them.
	Runs []runs.Run `json:"runs,omitzero"`
	// Problem is something that hinders the whole queue, such as a full disk or a bad settings file.
	Problem  string    `json:"problem,omitzero"`
	Clusters []Cluster `json:"clusters,omitzero"`
	// UnreadMetrics counts the jobs that lack some metrics because their logs are still being read.
	UnreadMetrics int `json:"unread_metrics,omitzero"`
	// Hosts are the machines that `ls` has asked, unless that is only this one.
	Hosts []HostState `json:"hosts,omitzero"`
}

// A Cluster is the load of a Slurm cluster.
type Cluster struct {
	Name      string                  `json:"name"`
	Error     string                  `json:"error,omitzero"`
	GPUs      int                     `json:"gpus"`
	Allocated float64                 `json:"allocated_gpus"`
	Pending   int                     `json:"pending_jobs"`
	ReadAt    config.Maybe[time.Time] `json:"read_at"`
}

// A Receipt says that a submission is on disk.
type Receipt struct {
	IDs   []int `json:"ids"`
	Sweep int   `json:"sweep_id,omitzero"`
	// Remarks are for the user to read once, such as that logind will end the jobs at logout.
	Remarks []string `json:"remarks,omitzero"`
}

// A Source is what a job was made from, for editing or duplicating it.
type Source struct {
	Context job.Context `json:"context"`
	Spec    job.Spec    `json:"spec"`
	// Template is its command with a sweep's {placeholders}, if it was made from one.
	Template job.Words `json:"template,omitzero"`
}

// A Preview says what would happen to a job if it were queued now.
type Preview struct {
	Starts  bool `json:"starts"`
	Refused bool `json:"refused"` // it could never run here
	// Sentence is "would start now on GPU 1", or why it would wait or be refused.
	Sentence string `json:"sentence"`
	// Suggested is the claim learned from like jobs, and SuggestedFrom says from which.
	Suggested     config.Maybe[config.Bytes] `json:"suggested_bytes"`
	SuggestedFrom string                     `json:"suggested_from"`
}
