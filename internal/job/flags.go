package job

import (
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/job/metric"
)

// Flags spells the job flags that were given, as `set` takes them, but for those that a job's description has anyway.
func (s Spec) Flags() map[string]string {
	flags := map[string]string{}
	add := func(name string, given bool, value string) {
		if given {
			flags[name] = value
		}
	}
	addNumber := func(name string, number config.Maybe[float64]) {
		add(name, number.Known, strconv.FormatFloat(number.Value, 'f', -1, 64))
	}
	addNumber("util", s.Util)
	addNumber("max-util", s.MaxUtil)
	addNumber("max-occupancy", s.MaxOccupancy)
	addNumber("cpus", s.CPUs)
	add("on", len(s.On) > 0, strings.Join(s.On, ","))
	add("ram", s.RAM > 0, s.RAM.Exact())
	add("not-before", !s.NotBefore.IsZero(), s.NotBefore.Format(time.RFC3339))
	add("time-limit", s.TimeLimit > 0, config.FormatDuration(s.TimeLimit))
	add("idle-timeout", s.IdleTimeout > 0, config.FormatDuration(s.IdleTimeout))
	add("retries", s.Retries.Known, strconv.Itoa(s.Retries.Value))
	add("stop-signal", s.StopSignal != "", strings.TrimPrefix(s.StopSignal, "SIG"))
	add("grace", s.Grace.Known, config.FormatDuration(s.Grace.Value))
	add("preemptible", s.Preemptible, "true")
	add("cap", s.Cap.Known, strconv.FormatBool(s.Cap.Value))
	add("output", s.Output != "", string(s.Output))
	add("metric", len(s.Metrics) > 0, metric.Spell(s.Metrics))
	add("snapshot", s.Snapshot, "true")
	return flags
}
