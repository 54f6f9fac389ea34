// Package scheduler decides which waiting jobs start where, and why the rest wait. It does no I/O and reads no clock.
package scheduler

import (
	"time"

	"cotenant/config"
)

// State is everything that a plan depends on. Planning does not change it.
type State struct {
	Admission config.Admission
	// Queue gives the policy, the placement and the limits. Its GPUs are not read: see GPU.Excluded.
	Queue config.Queue
	// ID names this queue, as its rivals know it.
	ID string
	// User owns the waiting jobs.
	User  string
	Nodes []Node
	// Waiting holds this queue's jobs that may start now, in order of arrival.
	Waiting []Job
	// Rivals are the other queues on this machine that have jobs waiting and a fresh heartbeat.
	Rivals []Rival
	// Drain is this queue's drain from the plan before, so that it stays on the same GPUs.
	Drain config.Maybe[Drain]
	// Clearings are this queue's from the plan before.
	Clearings []Clearing
	// Served is from the plan before: when this queue last had its turn.
	Served time.Time
	// History is the demand seen so far, against which fragments are measured.
	History []Demand
	// Seed varies the Random placement.
	Seed uint64
}

// A Node is one machine. A workstation's state has one, whose Cluster is empty. Thresholds and the queue's limits do not
// apply to the nodes of a cluster, which has rules of its own. CPUs or RAM of zero are unknown, and limit nothing.
type Node struct {
	Name    string
	Cluster string
	CPUs    float64
	RAM     config.Bytes
	// RAMAvailable is measured, so it leaves out what tenants have claimed and not yet taken.
	RAMAvailable config.Maybe[config.Bytes]
	Tenants      []Tenant
	GPUs         []GPU
	// NoGPUs says why the node's GPUs cannot be listed, when they cannot.
	NoGPUs string
}

// A Tenant is what a running job keeps of a node's cores and RAM. Every running job is one, whatever it claims.
type Tenant struct {
	Own    bool // started by this queue
	CPUs   float64
	RAM    config.Bytes
	RAMUse config.Bytes

	// Stoppable is set for a preemptible job. The rest is needed only then. Its claims have the same ID.
	Stoppable      bool
	ID, User, Name string
	Since          time.Time
	Grace          time.Duration
	// Sheltered is set while it is owed some time to work, and makes way for no waiter.
	Sheltered bool
}

// A GPU is a card or a MIG slice.
type GPU struct {
	UUID  string
	Label string // as users name it: "2" or "2:0"
	Model string
	// Unavailable completes "GPU 2 …" when no job may start on it now, such as "is lost".
	Unavailable string
	// Closed is set when that is for a fault which someone must mend. Jobs that the GPU could serve then say so while they wait.
	Closed bool
	// Excluded is set when the queue's settings keep it off this GPU.
	Excluded bool
	// Exclusive is set when the GPU takes one process at a time.
	Exclusive bool
	// Slice is set for MIG, where a job can use only one device.
	Slice bool
	// Unified is set when the GPU's memory is the host's RAM.
	Unified bool

	Usable config.Bytes // the total, less the driver's share
	Free   config.Bytes

	// Measured now.
	Util        config.Maybe[float64]
	Occupancy   config.Maybe[float64]
	Temperature config.Maybe[float64]
	// Uncredited is utilisation that no claim and no outsider counts for. It is load as an outsider's is.
	Uncredited float64

	Claims    []Claim
	Outsiders []Outsider
	Bookings  []Booking
}

// A Claim is what a running job keeps of one GPU.
type Claim struct {
	User  string
	Name  string
	Own   bool // started by this queue
	Whole bool
	// Memory is what was claimed, and Use what its processes hold now: zero when none can be matched to it.
	Memory, Use config.Bytes
	// Lent is kept for it above Memory, from all but its own queue's jobs that can be made to leave.
	Lent     config.Bytes
	Util     float64
	Deadline time.Time // zero without a time limit
	// Unmeasured is set while its numbers are a guess. No job joins it then.
	Unmeasured bool
	// TakesTrial is set when it has settled, and a job of the same queue may be tried beside it.
	TakesTrial bool
	// Preemptible is set when its job makes way for others. ID is its Tenant's.
	Preemptible bool
	ID          string
	// Job is its number in this queue, and Enough a claim that it has shown would do. Both may be zero.
	Job    int
	Enough config.Bytes
}

// An Outsider uses a GPU without a claim, or did so a moment ago. Memory that no process explains is one too, without a User.
type Outsider struct {
	User      string
	Name      string
	Now, Peak config.Bytes
	Util      float64 // averaged over the window
	Present   bool    // it has a context on the GPU now
	Graphics  bool    // it draws, as a desktop does
	// Newcomer is set for a compute program that has just arrived, and may still grow. No preemptible job joins it.
	Newcomer bool
}

// A Job waits to start.
type Job struct {
	ID       int
	Name     string
	Priority int
	Since    time.Time // when it could first have started
	Need
	// GivesUpAt, unless it is zero, is when it will wait no longer. No job is stopped for it that would not be gone by then.
	GivesUpAt time.Time
}

// A Need is what a job asks for.
type Need struct {
	GPUs int
	// Memory is claimed on each GPU. Auto must be resolved before planning; it counts as a whole GPU here.
	Memory config.Memory
	Util   float64
	// MaxUtil and MaxOccupancy are the job's own limits on how busy a GPU is now.
	MaxUtil, MaxOccupancy config.Maybe[float64]
	CPUs                  float64
	RAM                   config.Bytes
	On                    []string // UUIDs of the only GPUs that may serve; empty for any
	Models                []string // the only GPU models that may serve; empty for any
	Cluster               string   // empty for this machine, a name, or AnyCluster
	TimeLimit             time.Duration
	// Urgent puts the job first, and skips the checks of utilisation, occupancy, cores and max_running, but never that of memory.
	Urgent bool

	// UtilGuessed says that Util is neither declared nor learned. The job then takes an idle GPU if it can.
	UtilGuessed bool
	// JoinsUnmeasured lets it start beside a claim whose numbers are still a guess.
	JoinsUnmeasured bool
	// Trial lets a job for one whole GPU start beside claims that take a trial, when no GPU is idle. It claims all the room there.
	Trial bool
	// LeastMemory is the least room for a trial, and the least claim that a reason suggests.
	LeastMemory config.Bytes
	// Borrows lets it use what this queue's claims have Lent. It is for a job that leaves when they want that back.
	Borrows bool

	// Preemptible puts the job after all others, lets it use what keep_free, drains and bookings hold back, and has it
	// make way within its Grace.
	Preemptible bool
	Grace       time.Duration
}

// AnyCluster lets the planner choose among the clusters.
const AnyCluster = "auto"

// A Rival is another queue that competes for the same machine. It may be the same user's.
type Rival struct {
	ID         string
	User       string
	Candidates []Job // its next few, first one first
	Drain      config.Maybe[Drain]
	// Queue says which bookings are its own.
	Queue string
	// Preempts is false for the first release, which asks no job to make way.
	Preempts  bool
	Clearings []Clearing
}

// A Drain keeps new jobs off some GPUs until a job that has waited too long fits there.
type Drain struct {
	Job   int
	Since time.Time // since when the job has waited; the oldest drain is the one in force
	GPUs  []string  // UUIDs
}

// Demand counts the jobs of one shape.
type Demand struct {
	Need
	Count int
}

// A Result is a plan.
type Result struct {
	// Starts are in the order in which they were decided.
	Starts []Start
	// Waits has every other waiting job, in order of arrival.
	Waits []Wait
	// Drain is this queue's, to publish and to pass to the next plan. A rival's that is older goes before it.
	Drain config.Maybe[Drain]
	// Clearings are this queue's, to publish and to pass to the next plan.
	Clearings []Clearing
	// Served is to pass to the next plan.
	Served time.Time
	// Candidates are the next few jobs that this queue would start if there were room, to publish. Their On is narrowed to
	// the GPUs that the queue's limits allow, and their Since is no earlier than Served.
	Candidates []Job
	// Yielded lists the rivals' candidates for which this plan left room.
	Yielded []Yield
}

// A Start puts a job on a node.
type Start struct {
	Job    int          // its ID
	Node   int          // an index into State.Nodes
	GPUs   []int        // indices into the node's GPUs, ascending
	Memory config.Bytes // the claim on each of them; zero for whole GPUs
}

// A Wait says why a job does not start.
type Wait struct {
	Job    int
	Reason Reason
}

// A Yield names a rival's candidate.
type Yield struct {
	Rival string
	Job   int
}
