package admit

import (
	"slices"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/monitor"
)

func TestOnlyTheCardsAfterAFaultyOneGoByUUID(t *testing.T) {
	for name, c := range map[string]struct {
		spoil         func(*monitor.GPU)
		before, after string
	}{
		"sound":  {func(*monitor.GPU) {}, "0", "2"},
		"closed": {func(gpu *monitor.GPU) { gpu.RemapFailed = config.Known(true) }, "0", "GPU-c"},
		"lost":   {func(gpu *monitor.GPU) { gpu.Error = "lost" }, "0", "GPU-c"},
		"MIG":    {func(gpu *monitor.GPU) { gpu.Partitioned = true }, "GPU-a", "GPU-c"},
	} {
		b := newBench(t, t.TempDir())
		gpus := []monitor.GPU{soundCard(0, "GPU-a"), soundCard(1, "GPU-b"), soundCard(2, "GPU-c")}
		c.spoil(&gpus[1])
		b.Observe(monitor.Snapshot{GPUs: gpus})
		for on, want := range map[string]string{"0": c.before, "2": c.after} {
			grant := b.Admit([]Request{{Spec: job.Spec{GPUs: 1, On: []string{on}}, Since: time.Now()}}).Grants[0]
			grant.Claim.Release()
			if grant.Visible() != want {
				t.Errorf("GPU 1 is %s, and GPU %s goes by %q", name, on, grant.Visible())
			}
		}
	}
}

func TestALesserXidClosesACardThatWasReopenedAfterAWorseOne(t *testing.T) {
	b := newBench(t, t.TempDir())
	worst := monitor.Xid{Code: 79, Time: time.Now()}
	thenRaise := func(code int) machine.Closure {
		latest := monitor.Xid{Code: code, Time: time.Now()}
		b.change = func(r *monitor.Reading) {
			r.WorstXid = config.Known(worst)
			r.FatalXid = config.Known(latest)
		}
		return b.see(0, 0).Closed.Value
	}
	closure := thenRaise(119)
	if closure.Cure != machine.Reboot {
		t.Errorf("after Xids 79 and 119: %+v", closure)
	}
	err := b.Reopen("0")
	if err != nil {
		t.Fatal(err)
	}
	closure = thenRaise(120)
	if closure.Xid.Value != 120 {
		t.Errorf("after a reopening and Xid 120: %+v", closure)
	}
}

type notedReleaser struct {
	monitor.Releaser
	uuids []string
}

func (r *notedReleaser) ReleaseGPUs(uuids []string) { r.uuids = uuids }

func TestAClosedCardIsLetGoOnceItsJobsHaveLeftIt(t *testing.T) {
	view := machine.View{GPUs: make([]machine.GPU, 6)}
	for i, uuid := range []string{"open", "empty", "claimed", "computing", "desktop", "ended process"} {
		view.GPUs[i].Index = i
		view.GPUs[i].UUID = uuid
		view.GPUs[i].Closed.Known = i > 0
	}
	view.GPUs[2].Claims = []machine.Claim{{}}
	view.GPUs[3].Processes = []machine.Process{{Process: process(7, g, 0)}}
	view.GPUs[4].Processes = []machine.Process{{Process: graphics(8, g)}}
	view.GPUs[5].Processes = []machine.Process{{}}
	source := &notedReleaser{}
	LetGoOfClosed(source, view)
	if !slices.Equal(source.uuids, []string{"empty", "desktop", "ended process"}) {
		t.Errorf("it let go of %q", source.uuids)
	}
}
