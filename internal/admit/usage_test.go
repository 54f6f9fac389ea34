package admit

import (
	"math"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
)

func TestMemoryThatRisesLateDoesNotEraseAJobsUtilisation(t *testing.T) {
	b := newBench(t, t.TempDir())
	claim := b.claim(ledger.Claim{PID: 1007, Memory: 8 * g, Util: 50, UtilAssumed: true})
	window := b.settings.Admission.UtilWindow
	for range 2 * window / time.Second {
		b.see(time.Second, 0, process(7, 4*g, 90))
	}
	for step := range 2 * window / time.Second {
		b.see(time.Second, 0, process(7, 4*g+config.Bytes(step), 5))
	}
	got := b.Usage(claim.ID()).Util.Value
	if math.Round(got) != 90 {
		t.Errorf("it trained at 90%%, then saved its results, and is put down for %g%%", got)
	}
}

func TestAJobWhoseMemoryNeverSettlesKeepsItsBusiestWindow(t *testing.T) {
	b := newBench(t, t.TempDir())
	claim := b.claim(ledger.Claim{PID: 1007, Memory: 20 * g, Util: 50, UtilAssumed: true})
	memory := g
	for _, util := range []float64{0, 90, 5} {
		for range 2 * b.settings.Admission.UtilWindow / time.Second {
			memory += memory / 25
			b.see(time.Second, 0, process(7, memory, util))
		}
	}
	got := b.Usage(claim.ID())
	if got.Settled || math.Round(got.Util.Value) != 90 {
		t.Errorf("it grew throughout, trained at 90%% and then paused, and is put down as %+v", got)
	}
}
