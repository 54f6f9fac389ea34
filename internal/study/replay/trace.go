// Package replay runs traces of jobs through the planner, on a simulated clock.
package replay

import (
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/scheduler"
)

// A Machine is one node to replay on. CPUs and RAM of zero limit nothing.
type Machine struct {
	Name, Cluster string
	CPUs          float64
	RAM           config.Bytes
	GPUs          []GPU
}

// A GPU is one card. Its Memory is what jobs can use of it, and zero where only shares of it matter.
type GPU struct {
	Model  string
	Memory config.Bytes
}

// A Trace is a list of jobs.
type Trace struct {
	Name string
	// Timed is set when the jobs have durations.
	Timed bool
	// Remarks are for the user, such as which columns were not read.
	Remarks []string

	jobs []job
	// shapes are the distinct needs.
	shapes  []scheduler.Need
	shapeAt map[string]int
}

type job struct {
	shape             int
	priority          int
	arrival, duration time.Duration
}

// The limits of a replay, far above the largest public traces.
const (
	maxGPUs        = 100_000
	MaxGPUsPerNode = 1024
	maxInflated    = 5_000_000 // jobs
)

func (t *Trace) add(need scheduler.Need, j job) {
	key := fmt.Sprint(need.GPUs, need.Memory.Bytes.Exact(), need.Memory.Percent, need.Util, need.CPUs, int64(need.RAM),
		need.Models, need.Cluster, int64(need.TimeLimit))
	shape, ok := t.shapeAt[key]
	if !ok {
		if t.shapeAt == nil {
			t.shapeAt = map[string]int{}
		}
		shape = len(t.shapes)
		t.shapes = append(t.shapes, need)
		t.shapeAt[key] = shape
	}
	j.shape = shape
	t.jobs = append(t.jobs, j)
}

// Workstation is one machine with some GPUs of one size.
func Workstation(gpus int, memory config.Bytes) []Machine {
	return []Machine{{Name: "workstation", GPUs: slices.Repeat([]GPU{{Memory: memory}}, gpus)}}
}

// withMoreGPUs adds GPUs to the first machine that has any, each like its largest.
func withMoreGPUs(machines []Machine, count int) []Machine {
	machines = slices.Clone(machines)
	if at := slices.IndexFunc(machines, func(m Machine) bool { return len(m.GPUs) > 0 }); at >= 0 {
		gpus := machines[at].GPUs
		largest := slices.MaxFunc(gpus, func(a, b GPU) int { return int(a.Memory/config.MiB - b.Memory/config.MiB) })
		machines[at].GPUs = slices.Concat(gpus, slices.Repeat([]GPU{largest}, count))
	}
	return machines
}
