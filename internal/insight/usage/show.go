package usage

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
)

// Titles are those of the columns of Rows.
var Titles = []string{"USER", "GPU-HOURS", "WITHOUT CLAIM", "MEMORY GiB-HOURS", "IDLE", "ENERGY"}

// Summary says how much was recorded, and what the machine had in that time.
func (r Report) Summary() []string {
	since := "Since " + text.Moment(r.Since, r.Until)
	if r.Recorded == 0 {
		return []string{since + ", nothing was recorded. Your daemon records while it runs: `cotenant daemon install` keeps it running."}
	}
	recorded := text.Duration(time.Duration(r.Recorded * float64(time.Second)))
	coverage := fmt.Sprintf("%s, %s was recorded, which is %.1f%% of the time. The figures are of that time alone.", since, recorded, r.RecordedPercent)
	var held float64
	for _, user := range r.Users {
		held += user.GPUHours
	}
	total := fmt.Sprintf("Users held %s of the machine's %s GPU-hours.", hours(held), hours(r.Capacity))
	if r.IdleEnergy.Known {
		total += " Cards without work drew " + text.Energy(r.IdleEnergy.Value) + ", which is nobody's."
	}
	return []string{coverage, total}
}

// Rows has each user's cells.
func (r Report) Rows() (rows [][]string) {
	for _, u := range r.Users {
		idle := "-"
		if u.Idle.Known {
			idle = fmt.Sprintf("%.0f%%", u.Idle.Value)
		}
		energy := "-"
		if u.Energy.Known {
			energy = text.Energy(u.Energy.Value)
		}
		rows = append(rows, []string{u.Name, hours(u.GPUHours), hours(u.OutsideHours), hours(u.MemoryHours), idle, energy})
	}
	return rows
}

func hours(h float64) string {
	switch {
	case h == 0 || h >= 100:
		return fmt.Sprintf("%.0f", h)
	case h >= 1:
		return fmt.Sprintf("%.1f", h)
	case h >= 0.01:
		return fmt.Sprintf("%.2f", h)
	}
	return "<0.01"
}

// CSVTitles are those of the columns of CSVRows.
var CSVTitles = []string{
	"user", "gpu_hours", "outside_gpu_hours", "memory_gib_hours", "idle_percent", "energy_joules",
	"since", "until", "recorded_seconds", "recorded_percent",
}

// CSVRows gives a row for each user, which also says what was recorded. A figure that is unknown is an empty cell.
func (r Report) CSVRows() (rows [][]string) {
	for _, u := range r.Users {
		rows = append(rows, []string{
			tabular.AsText(text.Clean(u.Name)), number(u.GPUHours), number(u.OutsideHours), number(u.MemoryHours), ifKnown(u.Idle), ifKnown(u.Energy),
			r.Since.Format(time.RFC3339), r.Until.Format(time.RFC3339), number(r.Recorded), number(r.RecordedPercent),
		})
	}
	return rows
}

func number(n float64) string { return strconv.FormatFloat(math.Round(n*1e6)/1e6, 'f', -1, 64) }

func ifKnown(n config.Maybe[float64]) string { return text.IfKnown(n, number) }
