// Package machine describes a workstation as its users see it: a snapshot, with everyone's claims and waits laid over it.
package machine

import (
	"time"

	"cotenant/config"
	"cotenant/monitor"
)

// A View is what `status --json` prints, and what the dashboard, the findings and the history are made from.
// All text in it is untrusted.
type View struct {
	monitor.System
	GPUs    []GPU    `json:"gpus"`
	Waiters []Waiter `json:"waiting"`
	// Bookings are those that have not ended, the earliest first.
	Bookings []Booking `json:"bookings"`
	// Reminders are those for the viewer, from any queue.
	Reminders []Reminder `json:"-"`
}

// A GPU is a reading with the claims on it.
type GPU struct {
	monitor.Reading
	// Room is the largest claim that would fit now, by memory alone. It is zero on a closed GPU.
	Room config.Maybe[config.Bytes] `json:"memory_room_bytes"`
	// Promised is memory that is claimed and not yet used.
	Promised config.Bytes `json:"memory_promised_bytes"`
	// Uncredited is the part of Util that the driver credits to no process. While it is above zero, a process that reads 0%
	// may be at work. It is zero when the rest is within the readings' noise, or may be that of a process that has just ended.
	Uncredited float64 `json:"uncredited_util_percent"`
	// Closed is known while no job may start on the GPU because of a fault.
	Closed config.Maybe[Closure] `json:"closed"`

	Claims    []Claim   `json:"claims"`
	Processes []Process `json:"processes"`
}

// A Claim is what one job keeps of one GPU. A job with several GPUs has the same ID on each.
type Claim struct {
	ID    string            `json:"id"`
	User  string            `json:"user"`
	Name  string            `json:"name"`
	JobID config.Maybe[int] `json:"job_id"` // known for a job of the viewer's own queue
	// Memory is unknown for a claim on the whole GPU.
	Memory config.Maybe[config.Bytes] `json:"memory_bytes"`
	// Use is what its processes hold on this GPU. It is unknown while none can be matched to it.
	Use config.Maybe[config.Bytes] `json:"used_bytes"`
	// Util is what admission counts for it: declared, learned, assumed or measured.
	Util     float64                 `json:"util_percent"`
	Since    time.Time               `json:"since"`
	Deadline config.Maybe[time.Time] `json:"deadline"`
	// Preemptible is set when its job makes way for any that is not.
	Preemptible bool `json:"preemptible"`
}

// A Process is a GPU process and the claim that it runs under.
type Process struct {
	monitor.Process
	// ClaimID is empty for an outsider. When no claim on this GPU has it, the process has strayed from its own GPUs.
	ClaimID monitor.Text      `json:"claim_id"`
	JobID   config.Maybe[int] `json:"job_id"` // known for a job of the viewer's own queue
}

// A Waiter is a job of some user's queue that waits for a GPU, or a waiting `run`.
type Waiter struct {
	User  string            `json:"user"`
	Name  string            `json:"name"`
	JobID config.Maybe[int] `json:"job_id"` // known for a job of the viewer's own queue
	GPUs  int               `json:"gpu_count"`
	// Memory is unknown for a job that needs whole GPUs.
	Memory config.Maybe[config.Bytes] `json:"memory_bytes"`
	On     []string                   `json:"on"` // UUIDs of the only GPUs that may serve; empty for any
	Since  time.Time                  `json:"since"`
	// Later is set unless it is one of its queue's next few, which only a lack of room stops.
	Later bool `json:"later,omitzero"`
	// More is set on one waiter of a queue, and counts that queue's queued jobs that are not listed.
	More int `json:"more,omitzero"`
}
