// Package monitor reads the machine's GPUs, their processes and the host, and streams them as snapshots.
package monitor

import (
	"encoding/json"
	"strconv"
	"time"

	"cotenant/config"
)

// A Snapshot is the machine at one moment. Receivers share it, so nobody changes one that has been sent.
type Snapshot struct {
	System
	GPUs []GPU
}

// System is all of a snapshot but its GPUs.
type System struct {
	Time     time.Time `json:"time"`
	Hostname string    `json:"hostname"`
	Driver   Text      `json:"driver_version"`
	CUDA     Text      `json:"cuda_version"`
	// Error gives the cause and the cure when no GPU can be read at all.
	Error Text  `json:"error"`
	Fault Fault `json:"fault"`
	Host  Host  `json:"host"`
}

// Host is the machine's processors and memory.
type Host struct {
	CPUs         int                        `json:"cpus"`
	CPU          config.Maybe[float64]      `json:"cpu_percent"` // of all cores together
	IOWait       config.Maybe[float64]      `json:"io_wait_percent"`
	Load         config.Maybe[float64]      `json:"load_average"` // over a minute
	RAMTotal     config.Maybe[config.Bytes] `json:"ram_total_bytes"`
	RAMAvailable config.Maybe[config.Bytes] `json:"ram_available_bytes"`
	SwapUsed     config.Maybe[config.Bytes] `json:"swap_used_bytes"`
}

// A GPU is a card, or a MIG slice, which follows its card in a snapshot.
type GPU struct {
	Reading
	Processes []Process
}

// A Reading is all of a GPU but its processes.
type Reading struct {
	Index int               `json:"index"`     // the card's, in NVML's order
	Slice config.Maybe[int] `json:"mig_slice"` // known for a MIG slice
	UUID  string            `json:"uuid"`      // empty for a card that never answered
	Name  string            `json:"name"`
	Arch  Text              `json:"architecture"` // such as sm_86
	SMs   config.Maybe[int] `json:"sm_count"`
	// Error says why the GPU cannot be read, such as "lost: …" or "hung: …". The readings are then unknown.
	Error Text  `json:"error"`
	Fault Fault `json:"fault"`
	// ReadAt is when this reading began. It is older than the snapshot when the GPU was slow to answer.
	ReadAt time.Time `json:"read_at"`

	Partitioned bool        `json:"mig_enabled"`    // a card whose slices take the jobs
	Unified     bool        `json:"unified_memory"` // the memory figures are the host's
	Mode        ComputeMode `json:"compute_mode"`

	// Total is Reserved + Used + Free. Used leaves out the driver's share, which is Reserved.
	// An old driver does not tell them apart: Reserved is then unknown, and part of Used.
	// With unified memory, Used is what the GPU's processes hold, and Reserved what the rest of the host does.
	MemoryTotal    config.Maybe[config.Bytes] `json:"memory_total_bytes"`
	MemoryReserved config.Maybe[config.Bytes] `json:"memory_reserved_bytes"`
	MemoryUsed     config.Maybe[config.Bytes] `json:"memory_used_bytes"`
	MemoryFree     config.Maybe[config.Bytes] `json:"memory_free_bytes"`

	Util       config.Maybe[float64] `json:"util_percent"`        // time in which any kernel ran
	MemoryUtil config.Maybe[float64] `json:"memory_util_percent"` // time in which memory was read or written
	SMActivity config.Maybe[float64] `json:"sm_activity_percent"`
	Occupancy  config.Maybe[float64] `json:"sm_occupancy_percent"`
	Tensor     config.Maybe[float64] `json:"tensor_percent"`
	Bandwidth  config.Maybe[float64] `json:"memory_bandwidth_percent"`
	Encoder    config.Maybe[float64] `json:"encoder_percent"`
	Decoder    config.Maybe[float64] `json:"decoder_percent"`

	Temperature config.Maybe[float64] `json:"temperature_celsius"`
	Fan         config.Maybe[float64] `json:"fan_percent"`
	Power       config.Maybe[float64] `json:"power_watts"`
	PowerLimit  config.Maybe[float64] `json:"power_limit_watts"`
	// Energy counts from the loading of the driver, so it can start again from zero.
	Energy config.Maybe[float64] `json:"energy_joules"`

	SMClock     config.Maybe[int]         `json:"sm_clock_mhz"`
	MaxSMClock  config.Maybe[int]         `json:"max_sm_clock_mhz"`
	MemoryClock config.Maybe[int]         `json:"memory_clock_mhz"`
	ClockEvents config.Maybe[ClockEvents] `json:"clock_event_mask"`

	PCIeWidth    config.Maybe[int]          `json:"pcie_width"`
	MaxPCIeWidth config.Maybe[int]          `json:"max_pcie_width"`
	PCIeReceived config.Maybe[config.Bytes] `json:"pcie_rx_bytes_per_second"`
	PCIeSent     config.Maybe[config.Bytes] `json:"pcie_tx_bytes_per_second"`

	ECCErrors config.Maybe[int] `json:"uncorrected_ecc_errors"` // since the driver loaded
	// Xid is the latest critical error since the monitor opened.
	Xid config.Maybe[Xid] `json:"last_xid"`
	// WorstXid is the latest of the worst class. Harmless ones follow a fatal one.
	WorstXid config.Maybe[Xid] `json:"worst_xid"`
	// FatalXid is the latest that needs a reset or a reboot. It matters on a GPU that was put back in service after a worse one.
	FatalXid config.Maybe[Xid] `json:"-"`
	// A pending remapping of a bad row of memory does not harm later work. A failed one is for good.
	RemapPending config.Maybe[bool] `json:"row_remapping_pending"`
	RemapFailed  config.Maybe[bool] `json:"row_remapping_failed"`
	// WidestPCIeWidth is the widest that the link has been since the monitor opened. MaxPCIeWidth ignores a narrow slot.
	WidestPCIeWidth config.Maybe[int] `json:"widest_pcie_width"`
}

// Label is how users name the GPU: "2", or "2:0" for a MIG slice.
func (r Reading) Label() string {
	slice, ok := r.Slice.Get()
	if ok {
		return strconv.Itoa(r.Index) + ":" + strconv.Itoa(slice)
	}
	return strconv.Itoa(r.Index)
}

// ComputeMode says how many processes may compute on a GPU.
type ComputeMode string

// The compute modes.
const (
	Shared     ComputeMode = "default"
	Exclusive  ComputeMode = "exclusive"
	Prohibited ComputeMode = "prohibited"
)

// ClockEvents are the driver's reasons for holding the clocks down.
type ClockEvents uint64

// The reasons that matter to a job.
const (
	PowerCap         ClockEvents = 0x4
	HardwareSlowdown ClockEvents = 0x8
	Thermal          ClockEvents = 0x20 | 0x40
	PowerBrake       ClockEvents = 0x80
)

// A Process has a context on a GPU. Its User, Name and Command are untrusted text.
type Process struct {
	PID int `json:"pid"`
	// Visible is false when this machine has no such PID: it has just ended, or it lives in another
	// namespace. Only the GPU's own figures are known then.
	Visible  bool                    `json:"visible"`
	UID      config.Maybe[int]       `json:"uid"`
	User     Text                    `json:"user"`
	Name     Text                    `json:"name"` // short, such as train.py for "python train.py --lr 1"
	Command  Text                    `json:"command"`
	Started  config.Maybe[time.Time] `json:"started_at"`
	Graphics bool                    `json:"graphics"`
	// An MPS server stays when its clients have gone, and their activity counts as its own, so theirs is unknown.
	MPSServer bool `json:"mps_server"`
	MPSClient bool `json:"mps_client"`
	// ContainerID is known for a process in a container of Docker's or Podman's, and ContainerName if this user may ask the engine.
	ContainerID   Text `json:"container_id"`
	ContainerName Text `json:"container_name"`
	// ContainerOwner is the UID of the user whose rootless engine runs it, or else 0.
	ContainerOwner int `json:"-"`
	// Ancestors runs from the parent up to init.
	Ancestors []Ancestor `json:"-"`

	Memory config.Maybe[config.Bytes] `json:"memory_bytes"`
	Util   config.Maybe[float64]      `json:"util_percent"`
	CPU    config.Maybe[float64]      `json:"cpu_percent"` // of one core
	RAM    config.Maybe[config.Bytes] `json:"ram_bytes"`
	// ChildCPU is what its descendants use, such as a data loader's workers, in percent of one core.
	ChildCPU config.Maybe[float64] `json:"children_cpu_percent"`
	// WaitsForIO is whether it or a descendant was in uninterruptible sleep.
	WaitsForIO bool `json:"waits_for_io"`
}

// An Ancestor is a process above one that uses a GPU.
type Ancestor struct {
	PID  int
	Name string
}

// Text is a string that is unknown, and null in JSON, when it is empty.
type Text string

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// A Source streams snapshots. Open gives the real one.
type Source interface {
	// Snapshots keeps only the latest for a slow receiver. It is closed by Close.
	Snapshots() <-chan Snapshot
	// Refresh asks, without blocking, for a snapshot whose readings begin after this call.
	Refresh()
	Close()
}

// A Releaser is a Source that can let go of what it has open, which would block a GPU's reset. Open gives one.
// Its methods never block, and cost nothing when they change nothing. Nothing is let go while a call to a GPU hangs.
type Releaser interface {
	Source
	// ReleaseDriver(true) shuts the driver down and stops the stream, until ReleaseDriver(false).
	// Meanwhile each Refresh starts the driver for one snapshot, and no Xid is heard.
	ReleaseDriver(released bool)
	// ReleaseGPUs replaces the list of cards to stay away from. A slice's UUID stands for its card.
	// Their rows have the fault Released. A card that is taken back has its Xids forgotten.
	ReleaseGPUs(uuids []string)
}
