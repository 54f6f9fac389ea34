package history

import (
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
)

func unusedAt(d time.Duration) machine.View {
	view := viewAt(d, 1, 10, 0)
	view.GPUs[0].Processes = nil
	view.GPUs[0].MemoryUsed.Value = 0
	return view
}

func TestARestIsRecordedUntilSomeoneComes(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	for d := 3 * time.Minute; d < time.Hour; d += 5 * time.Minute {
		s.add(unusedAt(d))
	}
	// The look at 63 minutes finds a process that began at 61.
	for d := 63 * time.Minute; d <= 64*time.Minute; d += time.Second {
		view := viewAt(d, 1, 10, 50)
		view.GPUs[0].Processes[0].Started = config.Known(after(61 * time.Minute))
		s.add(view)
	}
	s.flush()

	for _, resolution := range []time.Duration{0, time.Minute, time.Hour} {
		records, covered := read(t, paths, 0, 2*time.Hour, resolution)
		sum := Merge(records)
		if covered != 61*time.Minute || sum.Sparse != time.Hour || sum.GPUs[0].Busy != 3*time.Minute {
			t.Errorf("at %v: the records cover %v, %v of it sparse and %v busy", resolution, covered, sum.Sparse, sum.GPUs[0].Busy)
		}
	}
	// The record of minute 29 is filed with the next half hour.
	for d, tenants := range map[time.Duration]int{29 * time.Minute: 0, 60 * time.Minute: 0, 62 * time.Minute: 1} {
		r, found, err := At(paths, after(d))
		if err != nil || !found || r.Sparse != r.Span() || len(r.GPUs[0].Tenants) != tenants {
			t.Errorf("at %v: %+v, %t, %v", d, r, found, err)
		}
	}
}

func TestAGapOnAMachineInUseIsNoRest(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	s.add(viewAt(0, 1, 10, 50))
	s.add(unusedAt(5 * time.Minute))
	s.add(unusedAt(5 * time.Hour))
	s.flush()
	_, covered := read(t, paths, 0, 6*time.Hour, 0)
	if covered != 0 {
		t.Errorf("the records cover %v", covered)
	}
}

func TestTheLastLookStandsOnlyForTheTimeSince(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	s.add(unusedAt(0))
	s.add(unusedAt(5 * time.Minute))
	for moment, want := range map[time.Duration]bool{-time.Minute: false, 8 * time.Minute: true, time.Hour: false} {
		_, found, err := LastLook(paths, after(moment), after(2*time.Hour))
		if err != nil || found != want {
			t.Errorf("at %v: %t, %v", moment, found, err)
		}
	}
}

func TestMergingKeepsTheWorstAndCountsHintsApart(t *testing.T) {
	t.Parallel()
	var records []Record
	for i, severity := range []diagnose.Severity{diagnose.Hint, diagnose.Critical, diagnose.Warning, diagnose.Hint, diagnose.Hint} {
		finding := diagnose.Finding{Kind: diagnose.MemoryPressure, Severity: severity, Place: diagnose.Place{Label: "0"}}
		from := after(time.Duration(i) * time.Minute)
		records = append(records, Record{From: from, To: from.Add(time.Minute), Findings: []Finding{{finding, time.Minute}}})
	}
	got := Merge(records).Findings
	if len(got) != 2 || got[0].Severity != diagnose.Critical || got[0].Lasted != 2*time.Minute || got[1].Lasted != 3*time.Minute {
		t.Errorf("got %+v", got)
	}
}
