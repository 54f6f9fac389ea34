package config

import "time"

// Settings mirror the tables of config.toml.
type Settings struct {
	Monitor   Monitor
	Admission Admission
	Queue     Queue
	Diagnose  Diagnose
	Keep      Keep
	Hooks     Hooks
	Remote    Remote
	Clusters  map[string]Cluster
}

// Monitor says how the GPUs are read.
type Monitor struct {
	Interval time.Duration
}

// Admission holds the thresholds that decide whether a job fits a GPU.
type Admission struct {
	Headroom       Bytes   // memory that no claim may take
	MaxUtil        float64 // percent, the new job included
	MaxOccupancy   float64 // percent
	MaxTemperature float64 // °C
	AssumedUtil    float64 // percent, for a job not yet measured
	IdleMemory     Bytes   // outsiders within this and IdleUtil leave a GPU idle
	IdleUtil       float64
	UtilWindow     time.Duration
	PeakWindow     time.Duration
	Linger         time.Duration // how long an outsider's peak outlives it
}

// Queue says in which order jobs start, where they go, and how much of the machine they may take.
type Queue struct {
	Policy            Policy
	Placement         Placement
	StarveAfter       time.Duration
	GPUs              []string // indices or UUIDs; empty for all
	MaxGPUs           int      // 0 for no limit, as with the next two
	MaxRunning        int
	CPUs              float64
	HoldAfterFailures int
	KeepFree          int
	Overrun           Overrun
	DefaultMem        Memory // for a job without --mem
	Cap               bool   // for a job without --cap
}

// Policy orders waiting jobs, and says whether one that fits may pass one that does not.
type Policy string

// The waiting policies.
const (
	FIFO         Policy = "fifo"
	MMU          Policy = "mmu"
	PriorityFIFO Policy = "priority-fifo"
	PriorityMMU  Policy = "priority-mmu"
)

// Placement chooses among the GPUs that a job fits.
type Placement string

// The placements that a queue can use.
const (
	Pack               Placement = "pack"
	MostRoom           Placement = "most-room"
	LeastFragmentation Placement = "least-fragmentation"
)

// Overrun says what happens to a job that outgrows its claim and endangers a neighbour's.
type Overrun string

// The answers to an overrun.
const (
	Requeue Overrun = "requeue"
	Warn    Overrun = "warn"
)

// Diagnose holds the thresholds of findings.
type Diagnose struct {
	IdleAfter time.Duration
}

// Keep bounds what stays on disk.
type Keep struct {
	EndedFor  time.Duration // an ended job and its logs go after this long,
	EndedJobs int           // or once this many have ended after it
	LogSize   Bytes         // for each attempt
}

// Hooks are shell commands that the daemon runs when something happens.
type Hooks struct {
	OnFailure string
	OnEnd     string
	OnDrain   string
	OnFinding string
	Timeout   time.Duration
}

// Cluster is a Slurm cluster that jobs can be sent to.
type Cluster struct {
	SlurmConf string
	Partition string
	Account   string
	GPUMemory Bytes // of its smallest GPU, which Slurm does not know; 0 if not given
}

// Default returns the settings in force when no file changes them.
func Default() Settings {
	return Settings{
		Monitor: Monitor{Interval: time.Second},
		Admission: Admission{
			Headroom: 512 * MiB, MaxUtil: 100, MaxOccupancy: 100, MaxTemperature: 90, AssumedUtil: 50,
			IdleMemory: GiB, IdleUtil: 10,
			UtilWindow: 10 * time.Second, PeakWindow: 10 * time.Minute, Linger: 30 * time.Second,
		},
		Queue: Queue{
			Policy: PriorityMMU, Placement: LeastFragmentation, StarveAfter: 30 * time.Minute,
			HoldAfterFailures: 5, Overrun: Requeue,
		},
		Diagnose: Diagnose{IdleAfter: 10 * time.Minute},
		Keep:     Keep{EndedFor: 30 * day, EndedJobs: 100_000, LogSize: 256 * MiB},
		Hooks:    Hooks{Timeout: time.Minute},
	}
}
