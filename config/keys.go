package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A key ties a name in config.toml to its field. Files and the command line both set it from text.
type key struct {
	name string
	set  func(text string) error
	get  func() any
}

func (s *Settings) keys() []key {
	a := &s.Admission
	q := &s.Queue
	keys := []key{
		durationKey("monitor.interval", &s.Monitor.Interval, 10*time.Millisecond),
		sizeKey("admission.headroom", &a.Headroom, 0),
		percentKey("admission.max_util", &a.MaxUtil, 1000),
		percentKey("admission.max_occupancy", &a.MaxOccupancy, 100),
		numberKey("admission.max_temperature", &a.MaxTemperature, 200),
		percentKey("admission.assumed_util", &a.AssumedUtil, 100),
		sizeKey("admission.idle_memory", &a.IdleMemory, 0),
		percentKey("admission.idle_util", &a.IdleUtil, 100),
		durationKey("admission.util_window", &a.UtilWindow, 0),
		durationKey("admission.peak_window", &a.PeakWindow, 0),
		durationKey("admission.linger", &a.Linger, 0),
		choiceKey("queue.policy", &q.Policy, FIFO, MMU, PriorityFIFO, PriorityMMU),
		choiceKey("queue.placement", &q.Placement, Pack, MostRoom, LeastFragmentation),
		durationKey("queue.starve_after", &q.StarveAfter, 0),
		newKey("queue.gpus", &q.GPUs, ParseGPUs, showGPUs),
		countKey("queue.max_gpus", &q.MaxGPUs),
		countKey("queue.max_running", &q.MaxRunning),
		numberKey("queue.cpus", &q.CPUs, 1e6),
		countKey("queue.hold_after_failures", &q.HoldAfterFailures),
		countKey("queue.keep_free", &q.KeepFree),
		choiceKey("queue.overrun", &q.Overrun, Requeue, Warn),
		newKey("queue.default_mem", &q.DefaultMem, ParseMemory, func(m Memory) any { return m.String() }),
		newKey("queue.cap", &q.Cap, parseSwitch, asIs),
		durationKey("diagnose.idle_after", &s.Diagnose.IdleAfter, 0),
		durationKey("keep.ended_for", &s.Keep.EndedFor, time.Second),
		countKey("keep.ended_jobs", &s.Keep.EndedJobs),
		sizeKey("keep.log_size", &s.Keep.LogSize, 64*KiB),
		textKey("hooks.on_failure", &s.Hooks.OnFailure),
		textKey("hooks.on_end", &s.Hooks.OnEnd),
		textKey("hooks.on_drain", &s.Hooks.OnDrain),
		textKey("hooks.on_finding", &s.Hooks.OnFinding),
		durationKey("hooks.timeout", &s.Hooks.Timeout, 100*time.Millisecond),
		newKey("remote.hosts", &s.Remote.Hosts, parseHosts, showHosts),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Clusters)) {
		keys = append(keys,
			s.clusterKey(name, func(c *Cluster) key { return textKey("slurm_conf", &c.SlurmConf) }),
			s.clusterKey(name, func(c *Cluster) key { return textKey("partition", &c.Partition) }),
			s.clusterKey(name, func(c *Cluster) key { return textKey("account", &c.Account) }),
			s.clusterKey(name, func(c *Cluster) key { return sizeKey("gpu_memory", &c.GPUMemory, 0) }),
		)
	}
	return keys
}

func (s *Settings) clusterKey(cluster string, of func(*Cluster) key) key {
	return key{
		name: "clusters." + cluster + "." + of(&Cluster{}).name,
		set: func(text string) error {
			changed := s.Clusters[cluster]
			err := of(&changed).set(text)
			s.Clusters[cluster] = changed
			return err
		},
		get: func() any { return of(new(s.Clusters[cluster])).get() },
	}
}

func newKey[T any](name string, field *T, parse func(string) (T, error), show func(T) any) key {
	set := func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
	return key{name, set, func() any { return show(*field) }}
}

func asIs[T any](value T) any { return value }

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return on, nil
}

func textKey(name string, field *string) key {
	return newKey(name, field, func(text string) (string, error) { return text, nil }, asIs)
}

func sizeKey(name string, field *Bytes, least Bytes) key {
	return newKey(name, field, atLeast(least, ParseBytes), func(b Bytes) any { return b.Exact() })
}

func durationKey(name string, field *time.Duration, least time.Duration) key {
	return newKey(name, field, atLeast(least, ParseDuration), func(d time.Duration) any { return FormatDuration(d) })
}

func atLeast[T ~int64](least T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value < least {
			err = fmt.Errorf("%q is too small: the least is %v", text, least)
		}
		return value, err
	}
}

func percentKey(name string, field *float64, most float64) key {
	return newKey(name, field, func(text string) (float64, error) { return parsePercentUpTo(text, most) }, asIs)
}

func numberKey(name string, field *float64, most float64) key {
	return newKey(name, field, func(text string) (float64, error) {
		number, err := strconv.ParseFloat(text, 64)
		if err == nil && number >= 0 && number <= most {
			return number, nil
		}
		return 0, fmt.Errorf("%q is not a number from 0 to %.0f", text, most)
	}, asIs)
}

func countKey(name string, field *int) key {
	return newKey(name, field, func(text string) (int, error) {
		count, err := strconv.Atoi(text)
		if err != nil || count < 0 {
			return 0, fmt.Errorf("%q is not a whole number of 0 or more", text)
		}
		return count, nil
	}, asIs)
}

func choiceKey[T ~string](name string, field *T, choices ...T) key {
	return newKey(name, field, func(text string) (T, error) {
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
			if strings.EqualFold(text, names[i]) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
	}, func(choice T) any { return string(choice) })
}
