package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/job/metric"
	"cotenant/internal/job/when"
)

// An Option is a job flag. The command line, `set` and the dashboard's form all go through the same ones.
type Option struct {
	Name   string
	Usage  string // a word in backquotes names the value
	Switch bool   // it takes no value
	// Repeats is set if it may be given several times. Its text then has a line for each.
	Repeats bool
	set     func(s *Spec, value string, now time.Time) error
}

// Options lists the job flags, in the order of the help.
var Options = []Option{
	option("mem", "`SIZE` claimed on each GPU (auto, 8G, 50% or whole), which lets the job share (default queue.default_mem: whole)",
		config.ParseMemory, (*Spec).setMemory),
	switchOption("cap", "keep it to its claim, which grows only where there is room; with --mem SIZE it sees a GPU of that size (default queue.cap: false)",
		func(s *Spec, v bool) { s.Cap = config.Known(v) }),
	option("gpus", "`N` GPUs; 0 for a job that needs none (default 1)", count(MaxGPUs), func(s *Spec, v int) { s.GPUs = v }),
	option("on", "the only `GPUS` that may serve, by index or UUID, as in 2,3", config.ParseGPUs, func(s *Spec, v []string) { s.On = v }),
	option("util", "`PERCENT` of a GPU's time that it needs (default learned, else assumed)",
		optional(config.ParsePercent), func(s *Spec, v config.Maybe[float64]) { s.Util = v }),
	option("max-util", "start only on a GPU at most `PERCENT` busy now",
		optional(config.ParsePercent), func(s *Spec, v config.Maybe[float64]) { s.MaxUtil = v }),
	option("max-occupancy", "start only on a GPU whose SM occupancy is at most `PERCENT` now",
		optional(config.ParsePercent), func(s *Spec, v config.Maybe[float64]) { s.MaxOccupancy = v }),
	option("ram", "`SIZE` of host memory claimed", optional(config.ParseBytes), func(s *Spec, v config.Maybe[config.Bytes]) { s.RAM = v.Value }),
	option("cpus", "`N` cores claimed (default none, or 1 with --gpus 0)", optional(parseCores), func(s *Spec, v config.Maybe[float64]) { s.CPUs = v }),
	option("name", "the job's `NAME`, which other users see (default from the command)", parseName, func(s *Spec, v string) { s.Name = v }),
	option("priority", "among your own jobs, a higher `N` starts first", parsePriority, func(s *Spec, v int) { s.Priority = v }),
	option("after", "start after the jobs `IDS` have succeeded, as in 4,7-9 or a sweep's s3", parseIDs, func(s *Spec, v []int) { s.After = v }),
	option("after-any", "start after the jobs `IDS` have ended, in any way", parseIDs, func(s *Spec, v []int) { s.AfterAny = v }),
	{Name: "not-before", Usage: "start no sooner than `TIME`: 22:00, 2h or a date", set: setNotBefore},
	option("time-limit", "stop it after `DURATION`", optional(config.ParseDuration), func(s *Spec, v config.Maybe[time.Duration]) { s.TimeLimit = v.Value }),
	option("idle-timeout", "stop it once it has worked on its GPU, and then done nothing there or on the CPU for `DURATION`",
		optional(config.ParseDuration), func(s *Spec, v config.Maybe[time.Duration]) { s.IdleTimeout = v.Value }),
	option("retries", "run it again up to `N` times if it fails; an explicit 0 also forbids reruns after a memory failure",
		optional(count(MaxRetries)), func(s *Spec, v config.Maybe[int]) { s.Retries = v }),
	switchOption("hold", "queue it held, until it is released", func(s *Spec, v bool) { s.Hold = v }),
	option("stop-signal", "the `SIGNAL` that asks it to stop (default TERM)", parseSignal, func(s *Spec, v string) { s.StopSignal = v }),
	option("grace", "`DURATION` from the stop signal to the kill (default 10s)",
		optional(config.ParseDuration), func(s *Spec, v config.Maybe[time.Duration]) { s.Grace = v }),
	switchOption("preemptible", "use idle GPUs, and make way for any other job: it is stopped and queued again, with a grace of at most 2m",
		func(s *Spec, v bool) { s.Preemptible = v }),
	option("output", "also write the log to `FILE`", parseText, func(s *Spec, v string) { s.Output = Path(v) }),
	{Name: "metric", Usage: "follow the number `NAME` in its output, or find it with NAME=REGEX; repeatable", Repeats: true, set: addMetrics},
	switchOption("snapshot", "run a copy of the git work tree's tracked files as they are now", func(s *Spec, v bool) { s.Snapshot = v }),
	switchOption("shell", "the command is one string for your shell", func(s *Spec, v bool) { s.Shell = v }),
	option("cluster", "run on the Slurm cluster `NAME`, or on the best one with auto", parseText, func(s *Spec, v string) { s.Cluster = strings.ToLower(v) }),
}

// NewSpec returns a job with every flag at its default.
func NewSpec() Spec { return Spec{GPUs: 1, MemoryUnset: true} }

func (s *Spec) setMemory(memory config.Memory) {
	s.Memory = memory
	s.MemoryUnset = false
}

// Set applies one job flag. An empty value, or "none", takes back a flag that has no default.
func (s *Spec) Set(name, value string, now time.Time) error {
	i := slices.IndexFunc(Options, func(o Option) bool { return o.Name == name })
	if i < 0 {
		return fmt.Errorf("there is no job flag --%s", name)
	}
	if err := Options[i].set(s, value, now); err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	return nil
}

// SetAll applies several job flags, by name.
func (s *Spec) SetAll(values map[string]string, now time.Time) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := s.Set(name, values[name], now); err != nil {
			return err
		}
	}
	return nil
}

func option[T any](name, usage string, parse func(string) (T, error), assign func(*Spec, T)) Option {
	return Option{Name: name, Usage: usage, set: func(s *Spec, value string, _ time.Time) error {
		parsed, err := parse(value)
		if err == nil {
			assign(s, parsed)
		}
		return err
	}}
}

func switchOption(name, usage string, assign func(*Spec, bool)) Option {
	o := option(name, usage, strconv.ParseBool, assign)
	o.Switch = true
	return o
}

func isNone(value string) bool { return value == "" || strings.EqualFold(value, "none") }

func optional[T any](parse func(string) (T, error)) func(string) (config.Maybe[T], error) {
	return func(value string) (config.Maybe[T], error) {
		if isNone(value) {
			return config.Maybe[T]{}, nil
		}
		parsed, err := parse(value)
		return config.Known(parsed), err
	}
}

func parseText(value string) (string, error) {
	if isNone(value) {
		return "", nil
	}
	return value, nil
}

func count(most int) func(string) (int, error) {
	return func(value string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || n < 0 || n > most {
			return 0, fmt.Errorf("%q is not a whole number from 0 to %d", value, most)
		}
		return n, nil
	}
}

func parseCores(value string) (float64, error) {
	cores, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
	if err == nil && cores >= 0 && cores <= 1e6 {
		return cores, nil
	}
	return 0, fmt.Errorf("%q is not a number of cores, such as 4 or 0.5", value)
}

func parsePriority(value string) (int, error) {
	priority, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number, such as 5 or -1", value)
	}
	return int(priority), nil
}

func parseName(value string) (string, error) {
	if utf8.RuneCountInString(value) > MaxNameLength {
		return "", fmt.Errorf("the name is longer than %d characters: shorten it", MaxNameLength)
	}
	return value, nil
}

func parseIDs(value string) ([]int, error) {
	if isNone(value) {
		return nil, nil
	}
	var ids []int
	// White space separates too, so that the ids that `sweep` prints can be passed as they are.
	for _, word := range strings.Fields(strings.ReplaceAll(value, ",", " ")) {
		first, last, err := ParseRange(word)
		if err != nil {
			return nil, err
		}
		if last-first >= MaxSubmission-len(ids) {
			return nil, fmt.Errorf("a job can wait for at most %d others", MaxSubmission)
		}
		for offset := range last - first + 1 {
			ids = append(ids, first+offset)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// ParseRange reads a job's id, or a range of them such as 4-9.
func ParseRange(word string) (first, last int, err error) {
	from, to, isRange := strings.Cut(word, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(from)
	last, errLast := strconv.Atoi(to)
	if errors.Join(errFirst, errLast) != nil || first < 1 || last < 1 {
		return 0, 0, fmt.Errorf("%q is not a job id (7) or a range of them (4-9)", word)
	}
	if last < first {
		return 0, 0, fmt.Errorf("the range %s runs backwards: write %d-%d", word, last, first)
	}
	return first, last, nil
}

func setNotBefore(s *Spec, value string, now time.Time) (err error) {
	var t time.Time
	if !isNone(value) {
		t, err = when.Future(value, now)
		if err != nil {
			return err
		}
	}
	s.NotBefore = t
	return nil
}

func addMetrics(s *Spec, value string, _ time.Time) error {
	rules, err := metric.Add(s.Metrics, value)
	if err == nil {
		s.Metrics = rules
	}
	return err
}

func parseSignal(value string) (string, error) {
	if isNone(value) {
		return "", nil
	}
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(value)), "SIG")
	if number, err := strconv.Atoi(value); err == nil {
		name = unix.SignalName(syscall.Signal(number))
	}
	if unix.SignalNum(name) == 0 {
		return "", fmt.Errorf("%q is not a signal: give one such as TERM, INT or USR1", value)
	}
	return name, nil
}
