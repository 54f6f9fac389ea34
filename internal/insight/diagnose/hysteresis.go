package diagnose

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
)

const (
	// A finding appears, clears or changes its severity no sooner than this after it last did.
	leastBetweenChanges = time.Minute
	// A remark says that a finding is on its way out, once it has not been seen for this long.
	notablyUnseen = 20 * time.Second
)

// A delay is how long the evidence must be there before a finding appears, and gone before it clears.
type delay struct{ appear, clear time.Duration }

// delays are for the findings that rest on readings that waver. The others are facts, and show as they are.
// docs/why.md says how these were tuned.
var delays = map[Kind]delay{
	MemoryPressure: {clear: time.Minute},
	Throttled:      {clear: time.Minute},
	TimeSliced:     {clear: time.Minute},
	HostPressure:   {clear: time.Minute},
	Imbalanced:     {clear: time.Minute},
	BandwidthBound: {clear: time.Minute},
	LowOccupancy:   {clear: time.Minute},
	// Start-up, validation and checkpoints all look like starving for a while.
	InputStarved: {appear: 30 * time.Second, clear: 2 * time.Minute},
}

// A Track follows one subject of a finding through time.
type Track struct {
	Subject Subject `json:"subject"`
	// Shown is the finding as it was last seen. It has no severity while none is shown.
	Shown     Finding   `json:"shown"`
	SeenAt    time.Time `json:"seen_at"`
	ChangedAt time.Time `json:"changed_at"`
	// WorseSince is when the evidence began to say something worse than is shown.
	WorseSince time.Time `json:"worse_since,omitzero"`
}

// smooth turns what the latest readings say into the findings to show.
func (w *Window) smooth(seen Diagnosis, view *machine.View) Diagnosis {
	shown := Diagnosis{Findings: []Finding{}, Remarks: seen.Remarks}
	evidence := map[Subject]Finding{}
	for _, f := range seen.Findings {
		_, wavers := delays[f.Kind]
		if !wavers {
			shown.Findings = append(shown.Findings, f)
			continue
		}
		subject := f.Subject()
		_, known := evidence[subject]
		if !known {
			evidence[subject] = f
			w.track(subject)
		}
	}
	for i := range w.tracks {
		t := &w.tracks[i]
		now := evidence[t.Subject]
		switch {
		case !w.judged:
			// With no past to go by, as when `why` watches alone, there is nothing to wait for.
			t.change(now, view.Time)
		case now.Severity.rank() < t.Shown.Severity.rank() && outdated(t.Shown, view):
			*t = Track{Subject: t.Subject}
			t.follow(now, view.Time)
		default:
			t.follow(now, view.Time)
		}
		shown.addShown(t, view.Time)
	}
	w.judged = true
	w.tracks = slices.DeleteFunc(w.tracks, func(t Track) bool { return t.finished(view.Time) })
	return shown
}

func (w *Window) track(subject Subject) {
	if !slices.ContainsFunc(w.tracks, func(t Track) bool { return t.Subject == subject }) {
		w.tracks = append(w.tracks, Track{Subject: subject})
	}
}

// follow takes what the evidence says now, which is the zero Finding when it says nothing.
func (t *Track) follow(evidence Finding, now time.Time) {
	delay := delays[t.Subject.Kind]
	worseBy := evidence.Severity.rank() - t.Shown.Severity.rank()
	if worseBy <= 0 {
		t.WorseSince = time.Time{}
	}
	switch {
	case worseBy == 0:
		t.Shown = evidence
		t.SeenAt = now
	case worseBy < 0:
		if now.Sub(t.SeenAt) >= delay.clear {
			t.change(evidence, now)
		}
	default:
		t.SeenAt = now
		if t.WorseSince.IsZero() {
			t.WorseSince = now
		}
		due := now.Sub(t.WorseSince) >= delay.appear && now.Sub(t.ChangedAt) >= leastBetweenChanges
		if due || evidence.Severity == Critical {
			t.change(evidence, now)
		}
	}
}

func (t *Track) change(to Finding, now time.Time) {
	*t = Track{Subject: t.Subject, Shown: to, SeenAt: now, ChangedAt: now}
}

func (t *Track) finished(now time.Time) bool {
	return t.Shown.Severity == "" && t.WorseSince.IsZero() && now.Sub(t.ChangedAt) >= leastBetweenChanges
}

func (d *Diagnosis) addShown(t *Track, now time.Time) {
	if t.Shown.Severity == "" {
		return
	}
	d.Findings = append(d.Findings, t.Shown)
	unseen := now.Sub(t.SeenAt)
	if unseen >= notablyUnseen {
		said := fmt.Sprintf("%s: %q was last seen %s ago, and clears if it stays away.", t.Shown.Where(), t.Shown.Short, text.Duration(unseen))
		d.Remarks = append(d.Remarks, Remark{t.Shown.Kind, t.Shown.Place, said})
	}
}

// outdated reports whether a finding speaks of a process that has gone, or of a GPU that can no longer be read.
func outdated(f Finding, view *machine.View) bool {
	readable := f.UUID == ""
	present := map[int]bool{}
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		if gpu.UUID == string(f.UUID) && gpu.Error == "" {
			readable = true
		}
		for j := range gpu.Processes {
			present[gpu.Processes[j].PID] = true
		}
	}
	return !readable || slices.ContainsFunc(f.PIDs, func(pid int) bool { return !present[pid] })
}
