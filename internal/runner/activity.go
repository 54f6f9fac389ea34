package runner

import (
	"slices"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/runner/keeper"
	"cotenant/monitor"
)

// Servers that only poll stay below these.
const (
	leastCPUShare       = 0.05
	leastBytesPerSecond = 256 << 10
)

// An activity tells which processes work, from one look to the next.
type activity struct {
	efforts map[proc.ID]effort
	// gpus is opened only for processes that show no other work. The daemon, which may be dead, is not asked.
	gpus     monitor.Source
	snapshot monitor.Snapshot
}

// An effort is what a process had done by one look.
type effort struct {
	cpu, collectedCPU time.Duration
	bytes             int64
	// awake is set if it ran, or waited for a core or a disk.
	awake bool
}

// working picks among the candidates. since is the time from the last call.
func (a *activity) working(candidates, living []proc.Process, since time.Duration) (working []proc.Process) {
	// What a loop collects between its sleeps, as from nvidia-smi, is no work.
	runsHelper := map[int]bool{}
	// A keeper stands for a container, whose work cannot be told from here, and its parent has that container's status.
	hasContainer := map[int]bool{}
	for _, p := range living {
		if keeper.Is(p) {
			hasContainer[p.PID] = true
			hasContainer[p.Parent] = true
		}
		runsHelper[p.Parent] = runsHelper[p.Parent] || slices.Contains(job.Helpers, p.Name)
	}
	last := a.efforts
	a.efforts = map[proc.ID]effort{}
	for _, p := range candidates {
		now := effort{cpu: p.CPU, collectedCPU: p.CollectedCPU, bytes: p.Transferred(), awake: p.Running || p.Blocked}
		a.efforts[p.ID] = now
		before, known := last[p.ID]
		if hasContainer[p.PID] || (known && now.showsWork(before, since, runsHelper[p.PID])) {
			working = append(working, p)
		}
	}
	if len(working) > 0 || len(candidates) == 0 || last == nil {
		return working
	}
	a.readGPUs()
	return slices.DeleteFunc(slices.Clone(candidates), func(p proc.Process) bool { return !a.worksOnGPU(p) })
}

func (e effort) showsWork(before effort, since time.Duration, ownCPUOnly bool) bool {
	cpu := e.cpu - before.cpu
	var bytes int64
	if !ownCPUOnly {
		cpu += e.collectedCPU - before.collectedCPU
		bytes = e.bytes - before.bytes
	}
	computes := cpu.Seconds() >= leastCPUShare*since.Seconds()
	transfers := float64(bytes) >= leastBytesPerSecond*since.Seconds()
	return computes || transfers || (e.awake && before.awake)
}

func (a *activity) readGPUs() {
	if a.gpus == nil {
		a.gpus = monitor.Open(lookEvery)
	}
	select {
	case a.snapshot = <-a.gpus.Snapshots():
	default:
	}
}

func (a *activity) worksOnGPU(p proc.Process) bool {
	for _, gpu := range a.snapshot.GPUs {
		for _, user := range gpu.Processes {
			// Where the driver cannot tell whose load it is, it may be this one's.
			if user.PID == p.PID && user.Util.Or(gpu.Util.Value) > 0 {
				return true
			}
		}
	}
	return false
}

func (a *activity) close() {
	if a.gpus != nil {
		go a.gpus.Close() // a driver that hangs must not hold up the job's end
	}
}
