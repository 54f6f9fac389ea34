package status

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/job/link"
	"cotenant/monitor"
)

const (
	unknown = "?"
	absent  = "-"
	// The memory bar is left out of a terminal that is narrower than this.
	widthForBar = 100
	barLength   = 14
	// A narrow terminal loses columns until this much is left for a command or a name, and for what is wrong with a GPU.
	roomForName   = 12
	roomForNotes  = 24
	promisedTitle = "PROMISED"
)

// Write prints a heading and a table for each thing that the machine has. With a width above zero, commands are cut to it.
// Under that heading a GPU goes without its host. Ids and advice keep theirs, since they get pasted.
func Write(w io.Writer, of Machine, width int) error {
	view := *of.View
	_, err := fmt.Fprintln(w, text.Clean(heading(view, width)))
	if err != nil {
		return err
	}
	gpus := gpuRows(view, width == 0 || width >= widthForBar)
	text.DropColumns(gpus, width, roomForNotes, "OCCUPANCY", "SM", "POWER", "TEMP", "NAME", "TOTAL", promisedTitle, "USED")
	return errors.Join(
		writeTable(w, gpus, 0), // an error must keep its cure
		writeClosures(w, of, width),
		writeBookings(w, view),
		writeTable(w, processRows(of), width, "RAM", "CPU", "TIME", "JOB", "UTIL", "PID"),
		writeTable(w, claimRows(of), width, "UNTIL", "TIME", "USED", "JOB"),
		writeTable(w, waiterRows(of), width, "JOB", "FOR"),
		writeUnlisted(w, of, width),
		writeTable(w, userRows(Machine{View: of.View}), width, "PROCESSES", "GPUS", "UTIL", "CLAIMS"),
	)
}

// writeClosures says why each closed card is closed, and how to open it again.
func writeClosures(w io.Writer, m Machine, width int) error {
	view := m.View
	var lines []string
	for _, g := range view.GPUs {
		if g.Closed.Known && !g.Slice.Known {
			closed := g.Closed.Value
			said := fmt.Sprintf("GPU %s is %s: %s.", g.Label(), closed.State(view.Time), link.Hint(m.Host, closed.Advice(g.Index)))
			lines = append(lines, text.Wrap(said, "", "  ", width)...)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.Join(lines, "\n"))
	return err
}

// writeUnlisted says how to see the waiters that a long queue only counts.
func writeUnlisted(w io.Writer, m Machine, width int) error {
	unlisted := 0
	for _, waiter := range m.View.Waiters {
		unlisted += waiter.More
	}
	if unlisted == 0 {
		return nil
	}
	said := fmt.Sprintf("Not listed: %s. `cotenant ls queued` lists all of a user's own, with their waits.", text.Count(unlisted, "more queued job"))
	_, err := fmt.Fprintln(w, strings.Join(text.Wrap(link.Hint(m.Host, said), "", "  ", width), "\n"))
	return err
}

// writeTable leaves out a table that has only its titles, and the columns that there is no room for, in the order given.
func writeTable(w io.Writer, rows [][]string, width int, lesser ...string) error {
	if len(rows) < 2 {
		return nil
	}
	_, err := fmt.Fprintln(w)
	if err != nil {
		return err
	}
	text.DropColumns(rows, width, roomForName, lesser...)
	return text.Table(w, rows, width)
}

func heading(view machine.View, width int) string {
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
	for width > 0 && len(parts) > 1 && len(strings.Join(parts, "  ")) > width {
		parts = slices.Delete(parts, 1, 2)
	}
	return strings.Join(parts, "  ")
}

func gpuRows(view machine.View, bars bool) [][]string {
	sampled := slices.ContainsFunc(view.GPUs, func(g machine.GPU) bool { return g.SMActivity.Known })
	titles := []string{"GPU", "NAME", "UTIL"}
	if sampled {
		titles = append(titles, "SM", "OCCUPANCY")
	}
	titles = append(titles, "TEMP", "POWER")
	if bars {
		titles = append(titles, "#USED +PROMISED")
	}
	titles = append(titles, "USED", promisedTitle, "ROOM", "TOTAL", "")

	rows := [][]string{titles}
	for _, g := range view.GPUs {
		rows = append(rows, gpuRow(g, sampled, bars))
	}
	return rows
}

func gpuRow(g machine.GPU, sampled, bars bool) []string {
	row := []string{g.Label(), modelName(g)}
	if g.Error != "" {
		return append(row, string(g.Error))
	}
	row = append(row, percent(g.Util))
	if sampled {
		row = append(row, percent(g.SMActivity), percent(g.Occupancy))
	}
	row = append(row, figure(g.Temperature, "C"), figure(g.Power, "W"))
	if bars {
		row = append(row, bar(g))
	}
	promised := absent
	if g.Promised > 0 {
		promised = "+" + g.Promised.String()
	}
	return append(row, size(g.MemoryUsed), promised, size(g.Room), size(g.MemoryTotal), strings.Join(notes(g), ", "))
}

func modelName(g machine.GPU) string {
	_, profile, named := strings.Cut(g.Name, " MIG ")
	if named && g.Slice.Known {
		return "MIG " + profile
	}
	name := strings.TrimPrefix(g.Name, "NVIDIA ")
	name = strings.TrimPrefix(name, "GeForce ")
	return cmp.Or(name, unknown)
}

func bar(g machine.GPU) string {
	total := float64(g.MemoryTotal.Value - g.MemoryReserved.Value)
	if !g.MemoryUsed.Known || total <= 0 {
		return ""
	}
	cells := func(b config.Bytes) int { return int(min(math.Ceil(barLength*float64(b)/total), barLength)) }
	used := cells(g.MemoryUsed.Value)
	promised := cells(g.MemoryUsed.Value+g.Promised) - used
	return strings.Repeat("#", used) + strings.Repeat("+", promised) + strings.Repeat(".", barLength-used-promised)
}

// notes says what is out of the ordinary.
func notes(g machine.GPU) []string {
	var notes []string
	if g.Closed.Known {
		notes = append(notes, "closed")
	}
	if g.Partitioned {
		notes = append(notes, "MIG")
	}
	if g.Unified {
		notes = append(notes, "unified memory")
	}
	if g.Mode == monitor.Exclusive {
		notes = append(notes, "one process at a time")
	}
	if g.Mode == monitor.Prohibited {
		notes = append(notes, "compute prohibited")
	}
	if g.ClockEvents.Value&monitor.Thermal != 0 {
		notes = append(notes, "slowed by heat")
	} else if g.ClockEvents.Value&(monitor.HardwareSlowdown|monitor.PowerBrake) != 0 {
		notes = append(notes, "hardware slowdown")
	}
	if g.ECCErrors.Value > 0 {
		notes = append(notes, text.Count(g.ECCErrors.Value, "ECC error"))
	}
	if g.RemapFailed.Value {
		notes = append(notes, "row remapping failed")
	}
	xid := cmp.Or(g.WorstXid, g.Xid) // a host with an earlier release sends only the latest
	if xid.Known {
		notes = append(notes, "Xid "+strconv.Itoa(xid.Value.Code))
	}
	if g.Uncredited > 0 {
		notes = append(notes, fmt.Sprintf("%.0f%% credited to no process", g.Uncredited))
	}
	return notes
}

func processRows(m Machine) [][]string {
	view := m.View
	sampled := view.Host.CPU.Known
	titles := []string{"GPU", "PID", "USER", "JOB", "MEMORY", "UTIL"}
	if sampled {
		titles = append(titles, "CPU")
	}
	titles = append(titles, "RAM", "TIME", "COMMAND")

	rows := [][]string{titles}
	for _, g := range view.GPUs {
		for _, p := range g.Processes {
			row := []string{g.Label(), strconv.Itoa(p.PID), cmp.Or(string(p.User), unknown), jobID(m, p.JobID), size(p.Memory), percent(p.Util)}
			if sampled {
				row = append(row, percent(p.CPU))
			}
			age := unknown
			if p.Started.Known {
				age = text.Duration(view.Time.Sub(p.Started.Value))
			}
			rows = append(rows, append(row, size(p.RAM), age, commandOf(p)))
		}
	}
	return rows
}

func commandOf(p machine.Process) string {
	if !p.Visible {
		return "(ended, or in another container)"
	}
	command := cmp.Or(string(p.Command), string(p.Name))
	if p.ContainerID != "" {
		return "[" + p.Container() + "] " + command
	}
	return command
}

func claimRows(m Machine) [][]string {
	rows := [][]string{{"GPU", "CLAIM OF", "JOB", "CLAIM", "USED", "TIME", "UNTIL", "NAME"}}
	for _, c := range Claims(Machine{View: m.View}) {
		memory := "whole"
		if c.Memory.Known {
			memory = c.Memory.Value.String()
		}
		until := absent
		if c.Deadline.Known {
			until = text.Moment(c.Deadline.Value, m.View.Time)
		}
		rows = append(rows, []string{c.GPU, c.User, jobID(m, c.JobID), memory, size(c.Use), text.Duration(c.Held), until, c.Name})
	}
	return rows
}

func waiterRows(m Machine) [][]string {
	rows := [][]string{{"WAITING", "JOB", "NEEDS", "FOR", "NAME"}}
	for _, w := range Waiters(Machine{View: m.View}) {
		rows = append(rows, []string{w.User, jobID(m, w.JobID), w.Needs, text.Duration(w.Waited), w.Name})
	}
	return rows
}

// userRows is empty while the other tables say as much.
func userRows(m Machine) [][]string {
	processes := 0
	for _, g := range m.View.GPUs {
		processes += len(g.Processes)
	}
	if processes < 2 {
		return nil
	}
	rows := [][]string{{"USER", "PROCESSES", "MEMORY", "UTIL", "GPUS", "CLAIMS", "WAITING"}}
	for _, user := range Users(os.Getuid(), m) {
		rows = append(rows, []string{
			user.Name,
			strconv.Itoa(user.Processes),
			cmp.Or(user.Memory.Spell(size), absent),
			cmp.Or(user.Util.Spell(percent), absent),
			cmp.Or(strings.Join(user.GPUs, ","), absent),
			cmp.Or(user.Claims.Spell(size), absent),
			strconv.Itoa(user.Waiting),
		})
	}
	return rows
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

func jobID(m Machine, id config.Maybe[int]) string { return cmp.Or(m.Job(id), absent) }
