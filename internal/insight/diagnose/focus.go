package diagnose

import (
	"slices"
	"strings"
)

// A Focus is what someone asks about: some GPUs, or work that runs on them, or a job that waits for them.
type Focus struct {
	Labels []string
	// PIDs and JobID name the work. Without either, everything on the GPUs is of interest.
	PIDs  []int
	JobID int
	// Waiting is set for a job that has yet to start.
	Waiting bool
	// Idle is set when nothing runs there, so that the host's troubles do not matter.
	Idle bool
}

// Blames reports whether the work in focus is among the finding's culprits.
func (f Focus) Blames(finding Finding) bool {
	return slices.Contains(finding.JobIDs, f.JobID) || slices.ContainsFunc(f.PIDs, func(pid int) bool { return slices.Contains(finding.PIDs, pid) })
}

// Concerns reports whether a finding bears on what is in focus. A neighbour's own troubles do not.
func (f Focus) Concerns(finding Finding) bool {
	switch {
	case f.Blames(finding):
		return true
	case finding.Label == "" && f.Waiting:
		return finding.Severity == Critical // busy cores slow a job, but do not keep it from starting
	case finding.Label == "":
		return !f.Idle || finding.Kind == DeviceFault
	case !f.covers(finding.Place):
		return false
	case f.JobID == 0 && len(f.PIDs) == 0:
		return true
	}
	switch finding.Kind {
	case InputStarved, Imbalanced, LowOccupancy:
		return false
	case IdleHolder, UnexplainedMemory:
		return f.Waiting
	case BandwidthBound:
		return !f.Waiting
	}
	return true
}

// covers reports whether a place is in focus. A card is when one of its MIG slices is.
func (f Focus) covers(place Place) bool {
	card := string(place.Label)
	return slices.ContainsFunc(f.Labels, func(label string) bool { return label == card || strings.HasPrefix(label, card+":") })
}

// Narrow keeps what concerns the focus.
func (d Diagnosis) Narrow(f Focus) Diagnosis {
	findings := filter(d.Findings, f.Concerns)
	remarks := filter(d.Remarks, func(r Remark) bool { return !f.Waiting && f.covers(r.Place) })
	return Diagnosis{Findings: append([]Finding{}, findings...), Remarks: append([]Remark{}, remarks...)}
}
