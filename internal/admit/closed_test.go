package admit

import (
	"slices"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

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
