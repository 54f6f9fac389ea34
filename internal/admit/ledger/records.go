// Package ledger is how the users of one machine tell each other what they have claimed and what they wait for.
//
// An entry is a small file in a folder that all can write to. It counts while its holder has a write lock on it,
// so the kernel ends it however the holder dies. A holder changes it by appending a line of JSON, and the last
// whole line is the entry: a reader never sees half a change, and nobody ever waits for a lock.
//
// A notice is such a file without a lock. It closes a faulty GPU or opens it again, and counts until it expires or the machine reboots.
package ledger

import (
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/admit/machine"
)

// version is the format's. Users run different releases side by side, so a later version may add fields
// but never changes these, and an entry of a later version counts by them.
const version = 1

// A record is one line of a file. An entry's has a Claim or a Queue, and a notice's a Closure or a Reopening.
type record struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Claim   *Claim `json:"claim,omitzero"`
	Queue   *Queue `json:"queue,omitzero"`

	Boot      string     `json:"boot,omitzero"` // of the machine, when a notice was written
	Closure   *Closure   `json:"closure,omitzero"`
	Reopening *reopening `json:"reopening,omitzero"`

	Booking *Booking `json:"booking,omitzero"`

	Container *container `json:"container,omitzero"`
}

// A claimRecord is a claim's record. It spares each supervisor the memory in which encoding/json describes all the other types.
type claimRecord struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Claim   *Claim `json:"claim"`
}

// Owner is the reader's knowledge of an entry, as opposed to what the entry says of itself.
type Owner struct {
	ID  string // unique among all users' entries, and the same after the file is put back
	UID int    // the file's owner
}

// A Claim is what a job keeps of GPUs, RAM and cores.
type Claim struct {
	Owner `json:"-"`
	// Committed is false while the holder checks that nobody claimed the same room at the same moment.
	Committed bool   `json:"committed"`
	Queue     string `json:"queue"` // tells one user's queues apart
	Job       int    `json:"job,omitzero"`
	Name      string `json:"name"`

	GPUs        []string     `json:"gpus"` // UUIDs
	Whole       bool         `json:"whole,omitzero"`
	Memory      config.Bytes `json:"memory_bytes,omitzero"` // on each GPU
	Util        float64      `json:"util_percent"`
	UtilAssumed bool         `json:"util_assumed,omitzero"` // neither declared nor learned
	RAM         config.Bytes `json:"ram_bytes,omitzero"`
	CPUs        float64      `json:"cpus,omitzero"`
	// Trial is set while Memory is all the room that there was, because the job has yet to show what it needs.
	Trial bool `json:"trial,omitzero"`
	// TakesTrial lets its queue try another job beside it, once it has settled.
	TakesTrial bool `json:"takes_trial,omitzero"`
	// Lent is the part of Memory that its own queue may give to jobs which leave when it is wanted back.
	Lent config.Bytes `json:"lent_bytes,omitzero"`
	// Growth is set while a capped job waits for others to leave the room that it has just claimed.
	Growth *Growth `json:"growth,omitzero"`
	// Preemptible is set for a job that makes way when it is asked to.
	Preemptible *Preemptible `json:"preemptible,omitzero"`
	// Beside is the memory that no process explained on each GPU when the claim was made, and so is not the job's.
	Beside map[string]config.Bytes `json:"beside_bytes,omitzero"`

	// Containers are the IDs of those that are the job's. They come from entries of their own.
	Containers []string `json:"-"`
	// The processes at or below PID are the job's.
	PID      int       `json:"pid,omitzero"`
	Since    time.Time `json:"since"`
	Deadline time.Time `json:"deadline,omitzero"`
	// FollowsDeadline is set by a holder that moves its job's time limit when the Deadline is amended.
	FollowsDeadline bool `json:"follows_deadline,omitzero"`
}

// Kept is the memory that is lent to nobody.
func (c *Claim) Kept() config.Bytes { return c.Memory - c.Lent }

// A Growth asks jobs to make way for one that runs. A preemptible one is stopped by its own supervisor, which reads this.
type Growth struct {
	Need  config.Bytes `json:"need_bytes"`
	Stops []string     `json:"stops"` // the IDs of claims
	Until time.Time    `json:"until"`
	// MemoryBefore and LentBefore are what the claim goes back to if the room does not come.
	MemoryBefore config.Bytes `json:"memory_before_bytes"`
	LentBefore   config.Bytes `json:"lent_before_bytes,omitzero"`
}

// TimeLimit is 0 for none.
func (c *Claim) TimeLimit() time.Duration {
	if c.Deadline.IsZero() {
		return 0
	}
	return c.Deadline.Sub(c.Since)
}

// Preemptible has the terms on which a job makes way.
type Preemptible struct {
	Grace time.Duration `json:"grace_ns"`
	// Shelter is how long after its start it makes way for no waiter.
	Shelter time.Duration `json:"shelter_ns,omitzero"`
	// Joined are the PIDs of the outsiders that were on its GPUs before it.
	Joined []int `json:"joined,omitzero"`
}

// Sheltered reports whether a preemptible claim is still owed its time to work.
func (c *Claim) Sheltered(now time.Time) bool {
	return c.Preemptible != nil && now.Sub(c.Since).Abs() < c.Preemptible.Shelter
}

// A Clearing asks preemptible jobs to make way for a waiting one. Each is stopped by its own supervisor, which reads this.
type Clearing struct {
	For     Candidate `json:"for"`
	Stops   []string  `json:"stops"` // the IDs of claims
	GPUs    []string  `json:"gpus"`
	Since   time.Time `json:"since"`
	Cleared time.Time `json:"cleared,omitzero"`
}

// A Queue is what a daemon, or a command that waits for room, tells the others.
type Queue struct {
	Owner `json:"-"`
	Queue string `json:"queue"`
	// FreshUntil is the heartbeat, on the clock of Uptime. The entry is ignored after it.
	FreshUntil time.Duration      `json:"fresh_until_ns"`
	Candidates []Candidate        `json:"candidates,omitzero"`
	Line       Line               `json:"line,omitzero"`
	Drain      *Drain             `json:"drain,omitzero"`
	Peaks      []Peak             `json:"peaks,omitzero"`
	Reminders  []machine.Reminder `json:"reminders,omitzero"`
	// Preempts is false for the first release, which has no Clearings.
	Preempts  bool       `json:"preempts,omitzero"`
	Clearings []Clearing `json:"clearings,omitzero"`
}

// A Candidate is one of the next few jobs of a queue.
type Candidate struct {
	Job           int                   `json:"job"`
	Name          string                `json:"name"`
	Since         time.Time             `json:"since"`
	GPUs          int                   `json:"gpus"`
	On            []string              `json:"on,omitzero"`
	Memory        config.Bytes          `json:"memory_bytes,omitzero"`
	MemoryPercent float64               `json:"memory_percent,omitzero"`
	Util          float64               `json:"util_percent"`
	MaxUtil       config.Maybe[float64] `json:"max_util_percent,omitzero"`
	MaxOccupancy  config.Maybe[float64] `json:"max_occupancy_percent,omitzero"`
	RAM           config.Bytes          `json:"ram_bytes,omitzero"`
	CPUs          float64               `json:"cpus,omitzero"`
	TimeLimit     time.Duration         `json:"time_limit_ns,omitzero"`
	// UtilGuessed makes it prefer an idle GPU, and Patient keeps it off one whose jobs are not measured yet.
	UtilGuessed bool `json:"util_guessed,omitzero"`
	Patient     bool `json:"patient,omitzero"`
	Preemptible bool `json:"preemptible,omitzero"`
}

// A Drain asks others to keep off some GPUs until a job that has waited too long fits.
type Drain struct {
	Job   int       `json:"job"`
	Since time.Time `json:"since"`
	GPUs  []string  `json:"gpus"`
}

// A Peak is the most memory that a process without a claim has lately held. It spares a newcomer from watching for itself.
type Peak struct {
	GPU    string       `json:"gpu"`
	PID    int          `json:"pid"`
	Memory config.Bytes `json:"memory_bytes"`
}

// Uptime is a clock that all processes share, and that does not jump when the date is set.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail with a valid clock and address
	return time.Duration(now.Nano())
}
