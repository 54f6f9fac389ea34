// Package usage says who used how much of the GPUs, from the history.
package usage

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/history"
)

// The history is read in about this many steps. A record at an end of the span counts in part.
const historySteps = 200

// A Report is what `report --by user --json` prints. Its text is safe to print.
type Report struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Recorded is how much of the span the history has. All other figures are of that time.
	Recorded        float64 `json:"recorded_seconds"`
	RecordedPercent float64 `json:"recorded_percent"`
	// Capacity is the GPU-hours that the machine had.
	Capacity float64 `json:"capacity_gpu_hours"`
	// IdleEnergy was drawn by cards without work, and is nobody's.
	IdleEnergy config.Maybe[float64] `json:"idle_energy_joules"`
	Users      []User                `json:"users"` // the most GPU-hours first
}

// A User is one row.
type User struct {
	Name     string  `json:"user"`
	GPUHours float64 `json:"gpu_hours"`
	// OutsideHours is the part of them that was without a claim.
	OutsideHours float64               `json:"outside_gpu_hours"`
	MemoryHours  float64               `json:"memory_gib_hours"`
	Idle         config.Maybe[float64] `json:"idle_percent"`
	Energy       config.Maybe[float64] `json:"energy_joules"`
}

// Gather reads the history.
func Gather(paths config.Paths, since, until time.Time) (Report, error) {
	records, err := history.Read(paths, since, until, until.Sub(since)/historySteps)
	return Build(records, since, until), err
}

// Build leaves out the time that a release without this report recorded.
func Build(records []history.Record, since, until time.Time) Report {
	r := Report{Since: since, Until: until, Users: []User{}}
	sums := history.Users{}
	metered := false
	for _, record := range records {
		inSpan := record.Overlap(since, until).Seconds() / record.Span().Seconds()
		seconds := record.UsersKnown.Seconds() * inSpan
		if seconds == 0 {
			continue
		}
		r.Recorded += seconds
		for _, gpu := range record.GPUs {
			if !gpu.IsSlice() {
				r.Capacity += seconds / hour
			}
			r.IdleEnergy.Value += gpu.Energy.Idle * seconds / record.Span().Seconds()
			metered = metered || gpu.Energy.Total() > 0
		}
		for name, usage := range record.Users {
			sums[name] = sums[name].Plus(usage, inSpan)
		}
	}
	r.IdleEnergy.Known = metered
	if r.Recorded > 0 {
		r.RecordedPercent = 100 * r.Recorded / until.Sub(since).Seconds()
	}
	for name, sum := range sums {
		r.Users = append(r.Users, userOf(name, sum, metered))
	}
	slices.SortFunc(r.Users, func(a, b User) int { return cmp.Or(cmp.Compare(b.GPUHours, a.GPUHours), cmp.Compare(a.Name, b.Name)) })
	return r
}

const hour = 3600 // seconds

func userOf(name string, sum history.Usage, metered bool) User {
	user := User{
		Name:         name,
		GPUHours:     sum.GPUSeconds / hour,
		OutsideHours: sum.Outside / hour,
		MemoryHours:  sum.GiBSeconds / hour,
		Energy:       config.Maybe[float64]{Value: sum.Joules, Known: metered},
	}
	if sum.Measured > 0 {
		user.Idle = config.Known(100 * sum.Idle / sum.Measured)
	}
	return user
}
