package job

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/job/metric"
)

// A Job is the queue's record of one. Its JSON is what the database stores, so keys are added but never changed.
type Job struct {
	ID      int    `json:"id"`
	Spec    Spec   `json:"spec"`
	Context string `json:"context"` // the key of its Context, which many jobs share
	Sweep   int    `json:"sweep,omitzero"`
	// Edited is set once its command is no longer what its sweep made.
	Edited bool `json:"edited,omitzero"`
	// Template is what an edited command was filled in from, if it was.
	Template Words `json:"template,omitzero"`
	Kind     Kind  `json:"kind"`

	State State `json:"state"`
	// Reason says why it is held, is back in the queue, or ended as it did.
	Reason string   `json:"reason,omitzero"`
	Notes  []string `json:"notes,omitzero"`
	// HeldFor is the last of the like jobs whose failures it is held for.
	HeldFor int `json:"held_for,omitzero"`
	// Turn is its place in the order of arrival. A job that is put back gets a new one.
	Turn int `json:"turn"`
	// Stop is what was asked of it while it ran.
	Stop Stop `json:"stop,omitzero"`

	SubmittedAt time.Time `json:"submitted_at"`
	// ReadyAt is since when it has waited for room or, after a failure, when it may run again.
	ReadyAt time.Time `json:"ready_at"`
	EndedAt time.Time `json:"ended_at,omitzero"`

	// RaisedClaim replaces the Spec's after the job has outgrown that, and RaisedWhy says how it did.
	RaisedClaim  config.Bytes `json:"raised_claim,omitzero"`
	RaisedWhy    string       `json:"raised_why,omitzero"`
	Retried      int          `json:"retried,omitzero"`
	MemoryReruns int          `json:"memory_reruns,omitzero"`

	Code     *Code     `json:"code,omitzero"` // at its submission
	Snapshot string    `json:"snapshot,omitzero"`
	Attempts []Attempt `json:"attempts,omitzero"`
}

// A Kind holds two digests. Jobs with the same one are alike in that respect.
type Kind struct {
	Memory  string `json:"memory"`
	Failure string `json:"failure"`
}

// A Stop is a reason to stop a running job, and says what becomes of it.
type Stop string

// The reasons to stop.
const (
	StopToCancel  Stop = "cancel"
	StopToRequeue Stop = "requeue"
	StopToHold    Stop = "hold"
	StopIdle      Stop = "idle"
	StopOverrun   Stop = "overrun"
	// These two are for an earlier job's sake. A trial is undone with a short grace.
	StopTrial     Stop = "trial"
	StopToMakeWay Stop = "make_way"
	// StopPreempted is the only one that a supervisor also decides on by itself.
	StopPreempted Stop = "preempted"
	// StopAtOnce follows another, and ends its grace. It is never recorded.
	StopAtOnce Stop = "at_once"
)

// An Attempt is one run of a job.
type Attempt struct {
	// Token and Boot name its supervisor's files.
	Token   string `json:"token"`
	Boot    string `json:"boot,omitzero"`
	ClaimID string `json:"claim_id,omitzero"`
	Port    int    `json:"port,omitzero"` // its $COTENANT_PORT, on this machine

	// Cluster is set for an attempt under Slurm, and the other two once they are known.
	Cluster string `json:"cluster,omitzero"`
	SlurmID string `json:"slurm_id,omitzero"`
	Node    string `json:"node,omitzero"`

	GPUs       []int        `json:"gpus,omitzero"`
	UUIDs      []string     `json:"uuids,omitzero"`
	Memory     config.Bytes `json:"memory,omitzero"` // 0 for whole GPUs
	MemoryFrom string       `json:"memory_from,omitzero"`
	// OnTrial is set from a start on trial until that is passed.
	OnTrial bool `json:"on_trial,omitzero"`
	// Setback is set when a want of memory ended it. If it ran out, it Needed at least so much.
	Setback Setback      `json:"setback,omitzero"`
	Needed  config.Bytes `json:"needed,omitzero"`
	Cap     Cap          `json:"cap,omitzero"`

	Peak   config.Maybe[config.Bytes] `json:"peak,omitzero"`
	Util   config.Maybe[float64]      `json:"util,omitzero"`
	Energy config.Maybe[float64]      `json:"energy,omitzero"`
	// Worked is set at its first work on a GPU, if it has an idle timeout.
	Worked bool `json:"worked,omitzero"`
	// Metrics are recorded once it has ended.
	Metrics []metric.Reading `json:"metrics,omitzero"`

	Code        *Code `json:"code,omitzero"`
	CodeChanged bool  `json:"code_changed,omitzero"`

	StartedAt time.Time         `json:"started_at"`
	EndedAt   time.Time         `json:"ended_at,omitzero"`
	ExitCode  config.Maybe[int] `json:"exit_code,omitzero"`
	Outcome   string            `json:"outcome,omitzero"`
}

// Last is the latest attempt, or nil.
func (j *Job) Last() *Attempt {
	if len(j.Attempts) == 0 {
		return nil
	}
	return &j.Attempts[len(j.Attempts)-1]
}

// RanFor is how long the last attempt took, if the job ran to its end.
func (j *Job) RanFor() time.Duration {
	last := j.Last()
	if last != nil && (j.State == Succeeded || j.State == Failed) {
		return max(last.EndedAt.Sub(last.StartedAt), 0)
	}
	return 0
}

// Clone returns a copy that can be changed.
func (j *Job) Clone() *Job {
	clone := *j
	clone.Notes = slices.Clone(j.Notes)
	clone.Attempts = slices.Clone(j.Attempts)
	return &clone
}

// Note records something that happened besides, once.
func (j *Job) Note(note string) {
	const mostNotes = 50
	if !slices.Contains(j.Notes, note) {
		j.Notes = append(j.Notes[max(len(j.Notes)-mostNotes+1, 0):], note)
	}
}
