package ui

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/ui/internal/canvas"
)

// usersTab says who has what: totals, everyone's claims, and who is waiting.
type usersTab struct {
	scroller
}

func (t *usersTab) actions(*model) []action { return t.scrollActions() }

func (t *usersTab) draw(m *model, a canvas.Area) {
	t.show(m.drawPanel(a), func(s *sheet) {
		section := func(title, none string, columns []canvas.Column, rows [][]line) {
			s.heading(strong.Text(title), nil)
			if len(rows) == 0 {
				s.line(faint.Text(none))
			} else {
				s.table(columns, rows)
			}
			if t.height > 16 {
				s.gap()
			}
		}
		section("Users", "Nobody is using a GPU.", userColumns, userRows(m))
		section("Waiting", "Nobody is waiting for a GPU.", waiterColumns, waiterRows(m))
		section("Claims", "No job holds a claim.", claimColumns, claimRows(m))
	})
}

var (
	userColumns = []canvas.Column{
		{Title: "USER", Least: 8, Most: 16}, {Title: "PROCESSES", Right: true, Needs: 70}, {Title: "MEMORY", Right: true},
		{Title: "CLAIMED", Right: true}, {Title: "UTIL", Right: true}, {Title: "CPU", Right: true, Needs: 50},
		{Title: "RAM", Right: true, Needs: 56}, {Title: "WAITING", Right: true, Needs: 66}, {Title: "GPUS"},
	}
	waiterColumns = []canvas.Column{
		{Title: "USER", Least: 8, Most: 16}, {Title: "JOB", Right: true}, {Title: "NAME", Most: 24}, {Title: "FOR", Right: true}, {Title: "NEEDS"},
	}
	claimColumns = []canvas.Column{
		{Title: "USER", Least: 8, Most: 16}, {Title: "JOB", Right: true}, {Title: "NAME", Most: 24}, {Title: "GPU", Most: 16},
		{Title: "MEMORY", Right: true}, {Title: "UTIL", Right: true}, {Title: "FOR", Right: true}, {Title: "UNTIL"},
	}
)

type userTotal struct {
	name                 string
	own                  bool
	processes, waiting   int
	gpus                 []string
	memory, claimed, ram config.Maybe[config.Bytes]
	util, cpu            reading
}

// accumulate leaves a sum unknown until some part of it is known.
func accumulate[T config.Bytes | float64](sum *config.Maybe[T], part config.Maybe[T]) {
	sum.Value, sum.Known = sum.Value+part.Value, sum.Known || part.Known
}

func userTotals(m *model) []*userTotal {
	totals := map[string]*userTotal{}
	of := func(user string) *userTotal {
		if user = cmp.Or(user, "unknown"); totals[user] == nil {
			totals[user] = &userTotal{name: user}
		}
		return totals[user]
	}
	for _, h := range m.hosts {
		counted := map[int]bool{} // a process on several GPUs has one CPU and RAM
		for g := range h.view.GPUs {
			d := device{h, &h.view.GPUs[g]}
			for i := range d.Processes {
				p := &d.Processes[i]
				total := of(string(p.User))
				total.gpus, total.own = append(total.gpus, d.place()), total.own || h.owns(p)
				accumulate(&total.memory, p.Memory)
				accumulate(&total.util, p.Util)
				if !counted[p.PID] {
					counted[p.PID] = true
					total.processes++
					accumulate(&total.cpu, p.CPU)
					accumulate(&total.ram, p.RAM)
				}
			}
			for _, claim := range d.Claims {
				total := of(claim.User)
				total.gpus, total.own = append(total.gpus, d.place()), total.own || claim.JobID.Known
				accumulate(&total.claimed, choose(claim.Memory.Known, claim.Memory, d.MemoryTotal))
			}
		}
		for _, waiter := range h.view.Waiters {
			total := of(waiter.User)
			total.waiting, total.own = total.waiting+1, total.own || waiter.JobID.Known
		}
	}
	return slices.SortedFunc(maps.Values(totals), func(a, b *userTotal) int {
		return cmp.Or(cmp.Compare(b.memory.Value, a.memory.Value), cmp.Compare(a.name, b.name))
	})
}

func userRows(m *model) (rows [][]line) {
	for _, t := range userTotals(m) {
		rows = append(rows, []line{
			choose(t.own, yours, others).Text(t.name), plain.Text(strconv.Itoa(t.processes)), value(size(t.memory)),
			plain.Text(text.IfKnown(t.claimed, config.Bytes.String)), value(percent(t.util)), value(percent(t.cpu)), value(size(t.ram)),
			plain.Text(choose(t.waiting > 0, strconv.Itoa(t.waiting), "")), plain.Text(strings.Join(slices.Compact(t.gpus), ",")),
		})
	}
	return rows
}

func waiterRows(m *model) (rows [][]line) {
	for _, h := range m.hosts {
		for _, w := range h.view.Waiters {
			var on []string
			for _, gpu := range h.view.GPUs {
				if slices.Contains(w.On, gpu.UUID) {
					on = append(on, gpu.Label())
				}
			}
			where := text.Count(w.GPUs, "GPU")
			if len(on) > 0 {
				where = choose(len(on) == w.GPUs, "GPU ", strconv.Itoa(w.GPUs)+" of the GPUs ") + strings.Join(on, ",")
			}
			needs := choose(w.Memory.Known, size(w.Memory)+" on ", "all of ") + where + choose(h.local(), "", " of "+h.name)
			rows = append(rows, []line{
				choose(w.JobID.Known, yours, others).Text(w.User), plain.Text(text.IfKnown(w.JobID, strconv.Itoa)), plain.Text(w.Name),
				faint.Text(span(m.now.Sub(w.Since))), plain.Text(needs),
			})
		}
	}
	return rows
}

func claimRows(m *model) (rows [][]line) {
	for _, d := range m.devices() {
		for _, c := range d.Claims {
			rows = append(rows, []line{
				choose(c.JobID.Known, yours, others).Text(c.User), plain.Text(text.IfKnown(c.JobID, strconv.Itoa)), plain.Text(c.Name),
				plain.Text(d.place()), plain.Text(outOf(c.Use, claimSize(c.Memory))), plain.Text(spellPercent(c.Util)),
				faint.Text(span(m.now.Sub(c.Since))), plain.Text(choose(c.Deadline.Known, text.Moment(c.Deadline.Value, m.now), "")),
			})
		}
	}
	return rows
}
