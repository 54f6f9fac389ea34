// Package status turns machines' views into the rows and totals that `status` and the dashboard show,
// and spells them as plain tables for a person, or as CSV for a spreadsheet.
package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/job/link"
)

// A Machine is a view, and the host that it came from.
type Machine struct {
	Host string // empty for this machine
	View *machine.View
}

// place names a GPU among those of all machines.
func (m Machine) place(gpu *machine.GPU) string {
	if m.Host == "" {
		return gpu.Label()
	}
	return m.Host + "/" + gpu.Label()
}

// Job spells the id of a job of the viewer's as commands take it. It is empty for any other.
func (m Machine) Job(id config.Maybe[int]) string {
	return text.IfKnown(id, func(id int) string { return link.RefOf(m.Host, id) })
}

// A Claim is the row of one claim on one GPU. Its text is untrusted.
type Claim struct {
	machine.Claim
	Job string // such as "7" or "lab-02:7"
	GPU string // such as "0" or "lab-02/1"
	// Held goes by the clock of the claim's own machine.
	Held time.Duration
}

// Claims lists everyone's claims, in the order of their GPUs.
func Claims(machines ...Machine) []Claim {
	var rows []Claim
	for _, m := range machines {
		for g := range m.View.GPUs {
			gpu := &m.View.GPUs[g]
			for _, claim := range gpu.Claims {
				rows = append(rows, Claim{claim, m.Job(claim.JobID), m.place(gpu), m.View.Time.Sub(claim.Since)})
			}
		}
	}
	return rows
}

// A Waiter is the row of one waiting job. Its text is untrusted.
type Waiter struct {
	machine.Waiter
	Job string
	// Needs is such as "12G on 1 GPU" or "all of GPU 0".
	Needs string
	// Waited goes by the clock of the waiter's own machine.
	Waited time.Duration
}

// Waiters lists who waits, machine by machine.
func Waiters(machines ...Machine) []Waiter {
	var rows []Waiter
	for _, m := range machines {
		for _, waiter := range m.View.Waiters {
			needs := needsOf(waiter, m.View.GPUs)
			if m.Host != "" {
				needs += " of " + m.Host
			}
			if waiter.More > 0 {
				needs += fmt.Sprintf(" (and %d more queued)", waiter.More)
			}
			rows = append(rows, Waiter{waiter, m.Job(waiter.JobID), needs, m.View.Time.Sub(waiter.Since)})
		}
	}
	return rows
}

func needsOf(waiter machine.Waiter, gpus []machine.GPU) string {
	if waiter.GPUs == 0 {
		return "no GPU"
	}
	var labels []string
	for i := range gpus {
		if slices.Contains(waiter.On, gpus[i].UUID) {
			labels = append(labels, gpus[i].Label())
		}
	}
	var where string
	switch len(labels) {
	case 0:
		where = text.Count(waiter.GPUs, "GPU")
	case waiter.GPUs:
		where = "GPU " + strings.Join(labels, ",")
	default:
		where = fmt.Sprintf("%d of the GPUs %s", waiter.GPUs, strings.Join(labels, ","))
	}
	if !waiter.Memory.Known {
		return "all of " + where
	}
	return waiter.Memory.Value.String() + " on " + where
}
