package history

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/energy"
	"cotenant/monitor"
)

const (
	longestName = 40
	// A desktop's drawing stays under this utilisation.
	desktopUtil = 10
)

// sampleOf takes a view to stand for the time since the one before.
func sampleOf(view machine.View, from, to time.Time, split energy.Split, findings []diagnose.Finding) Record {
	r := Record{From: from, To: to, Host: Means{}, GPUs: make([]GPU, len(view.GPUs))}
	r.Users = usersOf(&view, r.Span(), split)
	r.UsersKnown = r.Span()
	r.Host.set(CPU, view.Host.CPU)
	host := view.Host
	if host.RAMTotal.Known && host.RAMAvailable.Known {
		r.Host[RAM] = float64(host.RAMTotal.Value - host.RAMAvailable.Value)
	}
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		r.GPUs[i] = GPUOf(gpu)
		r.GPUs[i].Energy = split.Cards[gpu.UUID]
		sliceWorks := func(slice machine.GPU) bool { return slice.Index == gpu.Index && hasWork(&slice) }
		if hasWork(gpu) || gpu.Partitioned && slices.ContainsFunc(view.GPUs, sliceWorks) {
			r.GPUs[i].Busy = r.Span()
		}
	}
	for _, finding := range findings {
		r.Findings = append(r.Findings, Finding{finding, r.Span()})
	}
	return r
}

// GPUOf is a GPU of this moment in the history's terms.
func GPUOf(gpu *machine.GPU) GPU {
	return GPU{UUID: gpu.UUID, Label: gpu.Label(), MemoryTotal: gpu.MemoryTotal.Value, Means: meansOf(gpu.Reading), Tenants: tenantsOf(gpu)}
}

// hasWork takes a computing process for work where there is no utilisation, as on MIG. Whom the driver credits does not matter.
func hasWork(gpu *machine.GPU) bool {
	computing := slices.ContainsFunc(gpu.Processes, computes)
	if !gpu.Util.Known {
		return computing
	}
	return gpu.Util.Value > desktopUtil || gpu.Util.Value > 0 && computing
}

func computes(p machine.Process) bool { return !p.Graphics && !p.MPSServer }

func meansOf(r monitor.Reading) Means {
	m := make(Means, 9)
	m.set(Util, r.Util)
	m.set(SMActivity, r.SMActivity)
	m.set(Occupancy, r.Occupancy)
	m.set(Tensor, r.Tensor)
	m.set(Bandwidth, r.Bandwidth)
	m.set(Power, r.Power)
	m.set(Temperature, r.Temperature)
	if r.MemoryUsed.Known {
		m[Memory] = float64(r.MemoryUsed.Value)
	}
	if r.PCIeReceived.Known || r.PCIeSent.Known {
		m[PCIe] = float64(r.PCIeReceived.Value + r.PCIeSent.Value)
	}
	return m
}

func (m Means) set(metric Metric, reading config.Maybe[float64]) {
	if reading.Known {
		m[metric] = reading.Value
	}
}

func tidy(untrusted string) string { return text.Shorten(text.Clean(untrusted), longestName) }

func tenantsOf(gpu *machine.GPU) (tenants []Tenant) {
	used := map[string]bool{}
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		user := string(p.User)
		name := string(p.Name)
		for _, claim := range gpu.Claims {
			if claim.ID == string(p.ClaimID) {
				user = claim.User
				name = claim.Name
				used[claim.ID] = true
			}
		}
		tenants = append(tenants, Tenant{p.PID, tidy(user), tidy(name), p.JobID.Value, p.Memory.Value, p.Util.Value})
	}
	for _, claim := range gpu.Claims {
		if !used[claim.ID] {
			tenants = append(tenants, Tenant{User: tidy(claim.User), Name: tidy(claim.Name), JobID: claim.JobID.Value})
		}
	}
	return largest(tenants)
}
