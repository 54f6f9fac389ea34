package panel

import (
	"cmp"
	"slices"
	"strconv"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
)

// UsedMemory gives 6.1/24G.
func UsedMemory(gpu hosts.GPU) string {
	if !gpu.MemoryTotal.Known {
		return spell.Unknown
	}
	return spell.OutOf(gpu.MemoryUsed, spell.Capacity(gpu.MemoryTotal))
}

// DrawMemoryBar shows what of a GPU's memory is used, claimed, kept back and room.
func DrawMemoryBar(a canvas.Area, gpu hosts.GPU) {
	known := gpu.MemoryUsed.Known && gpu.MemoryFree.Known
	if !known && gpu.Partitioned {
		a.Put(0, 0, theme.Faint, "in slices")
		return
	}
	if !known {
		a.Put(0, 0, theme.Faint, "unknown")
		return
	}
	used := gpu.MemoryUsed.Value
	free := gpu.MemoryFree.Value
	own := min(ownMemory(gpu), used)
	promised := min(gpu.Promised, free)
	if slices.ContainsFunc(gpu.Claims, func(c machine.Claim) bool { return !c.Memory.Known }) {
		promised = free
	}
	kept := free - promised - gpu.Room.Or(free)
	// The headroom is always kept, so a sliver of it is only noise.
	if kept < config.GiB && gpu.Room.Value > 0 {
		kept = 0
	}
	a.Bar(float64(used+free),
		canvas.Part{Amount: float64(own), Glyph: theme.UsedGlyph, Style: theme.Yours},
		canvas.Part{Amount: float64(used - own), Glyph: theme.UsedGlyph, Style: theme.Others},
		canvas.Part{Amount: float64(promised), Glyph: theme.ClaimedGlyph, Style: theme.Claimed},
		canvas.Part{Amount: float64(kept), Glyph: theme.KeptGlyph, Style: theme.Faint},
		canvas.Part{Amount: float64(free), Glyph: theme.RoomGlyph, Style: theme.Faint},
	)
}

func ownMemory(gpu hosts.GPU) (own config.Bytes) {
	for i := range gpu.Processes {
		if p := &gpu.Processes[i]; gpu.Host.Owns(p) {
			own += p.Memory.Value
		}
	}
	return own
}

// A tenant is a claim, or a process that has none.
type tenant struct {
	name, user, memory string
	held               config.Bytes
	own                bool
}

func tenantsOf(gpu hosts.GPU) []tenant {
	tenants := make([]tenant, 0, len(gpu.Claims)+len(gpu.Processes))
	for _, c := range gpu.Claims {
		use := claimUse(c)
		if c.Preemptible {
			use += ", preemptible"
		}
		tenants = append(tenants, tenant{c.Name, c.User, use, max(c.Memory.Value, c.Use.Value), c.JobID.Known})
	}
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		if slices.ContainsFunc(gpu.Claims, func(c machine.Claim) bool { return c.ID == string(p.ClaimID) }) {
			continue
		}
		name := string(p.Name)
		if name == "" {
			name = "PID " + strconv.Itoa(p.PID)
		}
		tenants = append(tenants, tenant{name, string(p.User), spell.Size(p.Memory), p.Memory.Value, gpu.Host.Owns(p)})
	}
	slices.SortStableFunc(tenants, func(a, b tenant) int { return cmp.Compare(b.held, a.held) })
	return tenants
}

func claimUse(c machine.Claim) string {
	switch {
	case c.Memory.Known:
		return spell.OutOf(c.Use, spell.Size(c.Memory))
	case c.Use.Known:
		return spell.Size(c.Use) + ", whole GPU"
	}
	return "whole GPU"
}

// Tenants lists who holds the GPU's memory, the largest first, and then who has booked it.
func Tenants(gpu hosts.GPU) canvas.Line {
	view := &gpu.Host.View
	next, booked := view.NextBooking(gpu.UUID)
	if !booked {
		return holders(gpu)
	}
	booking := theme.Owner(next.ID.Known).Text(next.State(view.Time))
	if len(gpu.Claims)+len(gpu.Processes) == 0 && !next.From.After(view.Time) {
		return booking
	}
	return holders(gpu).Then("  ", booking)
}

func holders(gpu hosts.GPU) (line canvas.Line) {
	tenants := tenantsOf(gpu)
	switch {
	case gpu.Partitioned:
		return theme.Faint.Text("split into MIG slices, which take the jobs")
	case gpu.Mode == monitor.Prohibited:
		return theme.Warning.Text("computing is prohibited")
	case len(tenants) == 0 && gpu.Closed.Known:
		return theme.Faint.Text("takes no jobs")
	case len(tenants) == 0 && gpu.MemoryUsed.Value < config.GiB:
		return theme.Faint.Text("free")
	}
	for _, t := range tenants {
		about := " " + t.memory
		if !t.own && t.user != "" {
			about = " (" + t.user + ")" + about
		}
		line = line.Then("  ", theme.Owner(t.own).Text(t.name).Add(theme.Faint, about))
	}
	return line
}
