package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/scheduler"
)

const (
	mostMiB     = 1 << 30
	mostMilli   = 1e9
	mostSeconds = 4e9 // past any Unix time
)

func mib(n float64) config.Bytes { return config.Bytes(n * float64(config.MiB)) }

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// ReadMachines reads a table of nodes. gpuMemory is for those whose GPUs' size it does not give, and may be zero.
func ReadMachines(table *tabular.Table, gpuMemory config.Bytes) (machines []Machine, remarks []string, err error) {
	s := sheet{Table: table}
	name := s.column("sn", "name", "node")
	cluster := s.column("cluster")
	gpus := s.column("gpu", "gpus")
	model := s.column("model")
	cpus := s.column("cpu_milli")
	ram := s.column("memory_mib")
	memory := s.column("gpu_memory_mib")
	if gpus == "" {
		return nil, nil, fmt.Errorf("%s has no column gpu, for each node's number of GPUs", s.Name)
	}
	s.refuseSpreadsheetHabits(gpus, cpus, ram, memory)
	var total int
	for _, row := range s.Rows {
		gpu := GPU{Model: s.text(row, model), Memory: cmp.Or(mib(s.optional(row, memory, 0, mostMiB)), gpuMemory)}
		m := Machine{
			Name: cmp.Or(s.text(row, name), fmt.Sprint("line ", row.Line)), Cluster: s.text(row, cluster),
			CPUs: s.optional(row, cpus, 0, mostMilli) / 1000, RAM: mib(s.optional(row, ram, 0, mostMiB)),
			GPUs: slices.Repeat([]GPU{gpu}, s.count(row, gpus, MaxGPUsPerNode)),
		}
		if cluster != "" && (m.Cluster == "" || m.Cluster == scheduler.AnyCluster) {
			s.fail(row.Errorf("cluster is %q: give the name of the node's cluster", m.Cluster))
		}
		total += len(m.GPUs)
		if total > maxGPUs || len(machines) == maxGPUs {
			s.fail(row.Errorf("too many: the limit is %d GPUs, and as many nodes", maxGPUs))
		}
		if s.err != nil {
			return nil, nil, s.err
		}
		machines = append(machines, m)
	}
	if total == 0 {
		return nil, nil, fmt.Errorf("%s lists no GPUs", s.Name)
	}
	return machines, s.unread(), nil
}

type jobColumns struct {
	gpus, milli, memory, util, cpus, ram, models, cluster, priority, limit string
	arrival, duration, delay, scheduled, deletion                          string
}

// ReadJobs reads a table of jobs. assumedUtil is for those that give their memory in MiB, and no utilisation.
func ReadJobs(table *tabular.Table, assumedUtil float64) (*Trace, error) {
	s := sheet{Table: table}
	c := jobColumns{
		gpus:      s.column("num_gpu", "gpus"),
		milli:     s.column("gpu_milli"),
		memory:    s.column("peak_mem_mib", "mem_mib"),
		util:      s.column("util"),
		cpus:      s.column("cpu_milli"),
		ram:       s.column("memory_mib"),
		models:    s.column("gpu_spec"),
		cluster:   s.column("cluster"),
		priority:  s.column("priority"),
		limit:     s.column("time_limit_s"),
		arrival:   s.column("arrival_s", "creation_time"),
		duration:  s.column("duration_s", "solo_duration_s", "work_s"),
		delay:     s.column("delay_s"),
		scheduled: s.column("scheduled_time"),
		deletion:  s.column("deletion_time"),
	}
	for _, label := range []string{"name", "job", "qos", "pod_phase"} {
		s.column(label)
	}
	if c.gpus == "" && c.milli == "" && c.memory == "" {
		return nil, fmt.Errorf("%s does not say what its jobs need: it has no column num_gpu, gpu_milli or peak_mem_mib", s.Name)
	}
	trace := &Trace{Name: s.Name, Timed: c.duration != "" || c.deletion != "" && c.arrival != "", Remarks: s.unread()}
	s.refuseSpreadsheetHabits(c.gpus, c.milli, c.memory, c.util, c.cpus, c.ram, c.priority, c.limit,
		c.arrival, c.duration, c.delay, c.scheduled, c.deletion)
	for _, row := range s.Rows {
		need := s.need(row, c, assumedUtil)
		j := s.timing(row, c)
		if s.err != nil {
			return nil, s.err
		}
		trace.add(need, j)
	}
	if len(trace.jobs) == 0 {
		return nil, fmt.Errorf("%s has no jobs below its header", s.Name)
	}
	return trace, nil
}

func (s *sheet) need(row tabular.Row, c jobColumns, assumedUtil float64) scheduler.Need {
	need := scheduler.Need{
		GPUs: 1, Util: s.optional(row, c.util, 0, 100), Cluster: s.text(row, c.cluster),
		CPUs: s.optional(row, c.cpus, 0, mostMilli) / 1000, RAM: mib(s.optional(row, c.ram, 0, mostMiB)),
		TimeLimit: seconds(s.optional(row, c.limit, 0, mostSeconds)),
	}
	if c.gpus != "" {
		need.GPUs = s.count(row, c.gpus, MaxGPUsPerNode)
	}
	for model := range strings.SplitSeq(s.text(row, c.models), "|") {
		model = strings.TrimSpace(model)
		if model != "" {
			need.Models = append(need.Models, model)
		}
	}
	switch {
	case need.GPUs == 0:
	case s.text(row, c.memory) != "":
		need.Memory.Bytes = mib(s.number(row, c.memory, 1, mostMiB))
		if s.text(row, c.util) == "" {
			need.Util = assumedUtil
		}
	case s.text(row, c.milli) != "":
		if milli := s.number(row, c.milli, 1, 1000); milli < 1000 {
			need.Memory.Percent = milli / 10
		}
	}
	return need
}

func (s *sheet) timing(row tabular.Row, c jobColumns) job {
	arrival := s.number(row, c.arrival, 0, mostSeconds)
	duration := s.number(row, c.duration, 0, mostSeconds) + s.optional(row, c.delay, 0, mostSeconds)
	if c.duration == "" && c.deletion != "" {
		began := max(arrival, s.optional(row, c.scheduled, 0, mostSeconds))
		duration = s.number(row, c.deletion, 0, mostSeconds) - began
		if duration < 0 {
			s.fail(row.Errorf("%s is %s, before the job began at %.0f", c.deletion, row.Get(c.deletion), began))
		}
	}
	return job{priority: int(s.optional(row, c.priority, -1e9, 1e9)), arrival: seconds(arrival), duration: seconds(duration)}
}
