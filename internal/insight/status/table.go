// Package status spells a machine's view as plain tables for a person, or as CSV for a spreadsheet.
package status

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

const (
	unknown = "?"
	// The memory bar is left out of a terminal that is narrower than this.
	widthForBar = 100
)

// Write prints a heading and a table for each thing that the machine has. With a width above zero, commands are cut to it.
func Write(w io.Writer, view machine.View, width int) error {
	_, err := fmt.Fprintln(w, text.Clean(heading(view)))
	section := func(rows [][]string, width int) {
		if len(rows) > 1 {
			_, errGap := fmt.Fprintln(w)
			err = errors.Join(err, errGap, text.Table(w, rows, width))
		}
	}
	section(gpuRows(view, width == 0 || width >= widthForBar), 0) // an error must keep its cure
	section(processRows(view), width)
	section(claimRows(view), width)
	section(waiterRows(view), width)
	section(userRows(view), width)
	return err
}

func heading(view machine.View) string {
	if view.Error != "" {
		return view.Hostname + "  " + string(view.Error)
	}
	parts := []string{view.Hostname, "driver " + cmp.Or(string(view.Driver), unknown), "CUDA " + cmp.Or(string(view.CUDA), unknown)}
	host := view.Host
	if host.CPU.Known {
		parts = append(parts, "CPU "+percent(host.CPU))
	}
	if host.Load.Known {
		parts = append(parts, fmt.Sprintf("load %.1f on %s", host.Load.Value, text.Count(host.CPUs, "core")))
	}
	if host.RAMTotal.Known && host.RAMAvailable.Known {
		parts = append(parts, fmt.Sprintf("RAM %s/%s", host.RAMTotal.Value-host.RAMAvailable.Value, host.RAMTotal.Value))
	}
	return strings.Join(parts, "  ")
}

// when gives cells only if their column is wanted.
func when(wanted bool, cells ...string) []string {
	if wanted {
		return cells
	}
	return nil
}

func gpuRows(view machine.View, bars bool) [][]string {
	sampled := slices.ContainsFunc(view.GPUs, func(g machine.GPU) bool { return g.SMActivity.Known })
	rows := [][]string{slices.Concat(
		[]string{"GPU", "NAME", "UTIL"}, when(sampled, "SM", "OCCUPANCY"), []string{"TEMP", "POWER"},
		when(bars, "#USED +CLAIMED"), []string{"USED", "CLAIMED", "ROOM", "TOTAL", ""},
	)}
	for _, g := range view.GPUs {
		if g.Error != "" {
			rows = append(rows, []string{g.Label(), modelName(g), string(g.Error)})
			continue
		}
		claimed := "-"
		if g.Promised > 0 {
			claimed = "+" + g.Promised.String()
		}
		rows = append(rows, slices.Concat(
			[]string{g.Label(), modelName(g), percent(g.Util)}, when(sampled, percent(g.SMActivity), percent(g.Occupancy)),
			[]string{figure(g.Temperature, "C"), figure(g.Power, "W")},
			when(bars, bar(g)), []string{size(g.MemoryUsed), claimed, size(g.Room), size(g.MemoryTotal), notes(g)},
		))
	}
	return rows
}

func modelName(g machine.GPU) string {
	if _, profile, ok := strings.Cut(g.Name, " MIG "); ok && g.Slice.Known {
		return "MIG " + profile
	}
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(g.Name, "NVIDIA "), "GeForce "), unknown)
}

func bar(g machine.GPU) string {
	const length = 14
	total := float64(g.MemoryTotal.Value - g.MemoryReserved.Value)
	if !g.MemoryUsed.Known || total <= 0 {
		return ""
	}
	cells := func(b config.Bytes) int { return int(min(math.Ceil(length*float64(b)/total), length)) }
	used := cells(g.MemoryUsed.Value)
	claimed := cells(g.MemoryUsed.Value+g.Promised) - used
	return strings.Repeat("#", used) + strings.Repeat("+", claimed) + strings.Repeat(".", length-used-claimed)
}

// notes says what is out of the ordinary.
func notes(g machine.GPU) string {
	events := g.ClockEvents.Value
	return strings.Join(slices.Concat(
		when(g.Partitioned, "MIG"),
		when(g.Unified, "unified memory"),
		when(g.Mode == monitor.Exclusive, "one process at a time"),
		when(g.Mode == monitor.Prohibited, "compute prohibited"),
		when(events&monitor.Thermal != 0, "slowed by heat"),
		when(events&monitor.Thermal == 0 && events&(monitor.HardwareSlowdown|monitor.PowerBrake) != 0, "hardware slowdown"),
		when(g.ECCErrors.Value > 0, text.Count(g.ECCErrors.Value, "ECC error")),
		when(g.Xid.Known, "Xid "+strconv.Itoa(g.Xid.Value.Code)),
	), ", ")
}

func processRows(view machine.View) [][]string {
	sampled := view.Host.CPU.Known
	rows := [][]string{slices.Concat([]string{"GPU", "PID", "USER", "JOB", "MEMORY", "UTIL"}, when(sampled, "CPU"), []string{"RAM", "TIME", "COMMAND"})}
	for _, g := range view.GPUs {
		for _, p := range g.Processes {
			age, command := unknown, cmp.Or(string(p.Command), string(p.Name))
			if p.Started.Known {
				age = text.Duration(view.Time.Sub(p.Started.Value))
			}
			if !p.Visible {
				command = "(ended, or in another container)"
			}
			rows = append(rows, slices.Concat(
				[]string{g.Label(), strconv.Itoa(p.PID), cmp.Or(string(p.User), unknown), jobID(p.JobID), size(p.Memory), percent(p.Util)},
				when(sampled, percent(p.CPU)), []string{size(p.RAM), age, command},
			))
		}
	}
	return rows
}

func claimRows(view machine.View) [][]string {
	rows := [][]string{{"GPU", "CLAIMED BY", "JOB", "CLAIM", "USED", "TIME", "UNTIL", "NAME"}}
	for _, g := range view.GPUs {
		for _, c := range g.Claims {
			claim, until := "whole", "-"
			if c.Memory.Known {
				claim = c.Memory.Value.String()
			}
			if c.Deadline.Known {
				until = text.Moment(c.Deadline.Value, view.Time)
			}
			rows = append(rows, []string{g.Label(), c.User, jobID(c.JobID), claim, size(c.Use), text.Duration(view.Time.Sub(c.Since)), until, c.Name})
		}
	}
	return rows
}

func waiterRows(view machine.View) [][]string {
	rows := [][]string{{"WAITING", "JOB", "NEEDS", "FOR", "NAME"}}
	for _, w := range view.Waiters {
		needs := text.Count(w.GPUs, "whole GPU")
		switch {
		case w.GPUs == 0:
			needs = "no GPU"
		case w.Memory.Known:
			needs = fmt.Sprintf("%s on %s", w.Memory.Value, text.Count(w.GPUs, "GPU"))
		}
		rows = append(rows, []string{w.User, jobID(w.JobID), needs, text.Duration(view.Time.Sub(w.Since)), w.Name})
	}
	return rows
}

// userRows is empty while the list of processes says as much.
func userRows(view machine.View) [][]string {
	type total struct {
		user   string
		gpus   []string
		pids   map[int]bool
		memory config.Maybe[config.Bytes]
		util   config.Maybe[float64]
	}
	var totals []*total
	byUser, listed := map[string]*total{}, 0
	for _, g := range view.GPUs {
		for _, p := range g.Processes {
			user := cmp.Or(string(p.User), unknown)
			t := byUser[user]
			if t == nil {
				t = &total{user: user, pids: map[int]bool{}, memory: config.Known[config.Bytes](0), util: config.Known(0.0)}
				byUser[user], totals = t, append(totals, t)
			}
			t.gpus, t.pids[p.PID] = append(t.gpus, g.Label()), true
			t.memory, t.util = sum(t.memory, p.Memory), sum(t.util, p.Util)
			listed++
		}
	}
	if listed < 2 {
		return nil
	}
	slices.SortStableFunc(totals, func(a, b *total) int { return cmp.Compare(b.memory.Value, a.memory.Value) })
	rows := [][]string{{"USER", "PROCESSES", "MEMORY", "UTIL", "GPUS"}}
	for _, t := range totals {
		rows = append(rows, []string{t.user, strconv.Itoa(len(t.pids)), size(t.memory), percent(t.util), strings.Join(slices.Compact(t.gpus), ",")})
	}
	return rows
}

func sum[T config.Bytes | float64](a, b config.Maybe[T]) config.Maybe[T] {
	return config.Maybe[T]{Value: a.Value + b.Value, Known: a.Known && b.Known}
}

func figure(m config.Maybe[float64], unit string) string {
	if !m.Known {
		return unknown
	}
	return strconv.FormatFloat(m.Value, 'f', 0, 64) + unit
}

func percent(m config.Maybe[float64]) string { return figure(m, "%") }

func size(m config.Maybe[config.Bytes]) string {
	return cmp.Or(text.IfKnown(m, config.Bytes.String), unknown)
}

func jobID(id config.Maybe[int]) string { return cmp.Or(text.IfKnown(id, strconv.Itoa), "-") }
