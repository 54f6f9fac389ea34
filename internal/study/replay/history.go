package replay

import (
	"errors"
	"fmt"
	"math"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// FromHistory makes a trace of the attempts that have run on this machine.
// A first attempt arrives when its job was added, and a later one when the one before it ended.
func FromHistory(jobs []api.Job, assumedUtil float64) (*Trace, error) {
	trace := &Trace{Name: "your history", Timed: true}
	var first time.Time
	for _, j := range jobs {
		if first.IsZero() || j.SubmittedAt.Before(first) {
			first = j.SubmittedAt
		}
	}
	var waited float64
	for _, j := range jobs {
		if j.Detail == nil || j.Cluster != "" {
			continue
		}
		arrived := j.SubmittedAt
		for _, attempt := range j.History {
			ended, ok := attempt.EndedAt.Get()
			if !ok {
				continue
			}
			need := scheduler.Need{GPUs: j.GPUCount, CPUs: 1}
			if j.GPUCount > 0 {
				need.CPUs = 0
				need.Memory = config.Memory{Bytes: attempt.Memory.Value}
				need.Util = math.Round(j.Util.Or(assumedUtil))
			}
			trace.add(need, job{priority: j.Priority, arrival: max(0, arrived.Sub(first)), duration: max(0, ended.Sub(attempt.StartedAt))})
			waited += max(0, attempt.StartedAt.Sub(arrived)).Seconds()
			arrived = ended
		}
	}
	if len(trace.jobs) == 0 {
		return nil, errors.New("no job has run and ended here in that time: there is nothing to replay")
	}
	trace.Remarks = []string{fmt.Sprintf("your jobs' real mean wait was %s; the replay leaves out other users, holds and --after",
		text.Duration(seconds(waited/float64(len(trace.jobs)))))}
	return trace, nil
}

// ThisMachine is the GPUs of a snapshot that the queue may use, as if they were empty.
func ThisMachine(snapshot monitor.Snapshot, allowed func(monitor.GPU) bool) []Machine {
	m := Machine{Name: "this machine", CPUs: float64(snapshot.Host.CPUs)}
	for _, gpu := range snapshot.GPUs {
		if total, ok := gpu.MemoryTotal.Get(); ok && !gpu.Partitioned && allowed(gpu) {
			m.GPUs = append(m.GPUs, GPU{Model: gpu.Name, Memory: total - gpu.MemoryReserved.Value})
		}
	}
	return []Machine{m}
}
