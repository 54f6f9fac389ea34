package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/scheduler"
)

// A sheet is a table whose columns go by several names, as the public traces spell them.
type sheet struct {
	*tabular.Table
	read map[string]bool
	// err is the first bad cell.
	err error
}

// column gives the first of some names that the table has, or "".
func (s *sheet) column(names ...string) string {
	at := slices.IndexFunc(names, s.Has)
	if at < 0 {
		return ""
	}
	if s.read == nil {
		s.read = map[string]bool{}
	}
	s.read[tabular.Key(names[at])] = true
	return names[at]
}

func (s *sheet) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *sheet) text(row tabular.Row, column string) string {
	if column == "" {
		return ""
	}
	return row.Get(column)
}

// number reads a cell that must be from least to most. It is 0 if the table has no such column.
func (s *sheet) number(row tabular.Row, column string, least, most float64) float64 {
	if column == "" {
		return 0
	}
	n, err := row.Number(column)
	if err == nil && (n < least || n > most) {
		err = row.Errorf("%s is %s: it must be from %.0f to %.0f", column, row.Get(column), least, most)
	}
	if err != nil {
		s.fail(err)
		return 0
	}
	return n
}

// optional is like number, but an empty cell is 0 too.
func (s *sheet) optional(row tabular.Row, column string, least, most float64) float64 {
	if s.text(row, column) == "" {
		return 0
	}
	return s.number(row, column, least, most)
}

func (s *sheet) count(row tabular.Row, column string, most int) int {
	n := s.number(row, column, 0, float64(most))
	if n != float64(int(n)) {
		s.fail(row.Errorf("%s is %s: it must be a whole number", column, row.Get(column)))
	}
	return int(n)
}

// refuseTotals keeps a spreadsheet's last row from counting as one more node or job.
func (s *sheet) refuseTotals() {
	if len(s.Rows) < 2 {
		return
	}
	last := s.Rows[len(s.Rows)-1]
	for _, column := range s.Columns {
		if cell := last.Get(column); slices.Contains([]string{"total", "totals", "grand total", "sum"}, strings.ToLower(strings.TrimSuffix(cell, ":"))) {
			s.fail(last.Errorf("%q looks like a row of totals: remove the row, or else rename it", cell))
		}
	}
}

// unread remarks on the columns that were not asked for, since one may be misspelt.
func (s *sheet) unread() []string {
	var names []string
	for _, name := range s.Columns {
		if name != "" && !s.read[tabular.Key(name)] {
			names = append(names, text.Shorten(name, 40))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: ignoring %s; `cotenant replay --help` lists the columns", s.Name, text.List(names[:min(len(names), 8)]))}
}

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
	name, cluster, gpus, model := s.column("sn", "name", "node"), s.column("cluster"), s.column("gpu", "gpus"), s.column("model")
	cpus, ram, memory := s.column("cpu_milli"), s.column("memory_mib"), s.column("gpu_memory_mib")
	if gpus == "" {
		return nil, nil, fmt.Errorf("%s has no column gpu, for each node's number of GPUs", s.Name)
	}
	s.refuseTotals()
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
		if total += len(m.GPUs); total > maxGPUs || len(machines) == maxGPUs {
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
		gpus: s.column("num_gpu", "gpus"), milli: s.column("gpu_milli"), memory: s.column("peak_mem_mib", "mem_mib"), util: s.column("util"),
		cpus: s.column("cpu_milli"), ram: s.column("memory_mib"), models: s.column("gpu_spec"), cluster: s.column("cluster"),
		priority: s.column("priority"), limit: s.column("time_limit_s"),
		arrival: s.column("arrival_s", "creation_time"), duration: s.column("duration_s", "solo_duration_s", "work_s"),
		delay: s.column("delay_s"), scheduled: s.column("scheduled_time"), deletion: s.column("deletion_time"),
	}
	for _, label := range []string{"name", "job", "qos", "pod_phase"} {
		s.column(label)
	}
	if c.gpus == "" && c.milli == "" && c.memory == "" {
		return nil, fmt.Errorf("%s does not say what its jobs need: it has no column num_gpu, gpu_milli or peak_mem_mib", s.Name)
	}
	trace := &Trace{Name: s.Name, Timed: c.duration != "" || c.deletion != "" && c.arrival != "", Remarks: s.unread()}
	s.refuseTotals()
	for _, row := range s.Rows {
		need, j := s.need(row, c, assumedUtil), s.timing(row, c)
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
		if model = strings.TrimSpace(model); model != "" {
			need.Models = append(need.Models, model)
		}
	}
	switch {
	case need.GPUs == 0:
	case s.text(row, c.memory) != "":
		if need.Memory.Bytes = mib(s.number(row, c.memory, 1, mostMiB)); s.text(row, c.util) == "" {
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
		if duration = s.number(row, c.deletion, 0, mostSeconds) - began; duration < 0 {
			s.fail(row.Errorf("%s is %s, before the job began at %.0f", c.deletion, row.Get(c.deletion), began))
		}
	}
	return job{priority: int(s.optional(row, c.priority, -1e9, 1e9)), arrival: seconds(arrival), duration: seconds(duration)}
}
