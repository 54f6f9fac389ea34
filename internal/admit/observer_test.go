package admit

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
	"cotenant/monitor"
)

const g = config.GiB

// A bench is one 24G GPU without headroom, a real ledger, and readings on a clock of their own.
type bench struct {
	t *testing.T
	*Gate
	at time.Time
	// change edits each reading, if it is set.
	change func(*monitor.Reading)
}

func newBench(t *testing.T, ledgerDir string) *bench {
	settings := config.Default()
	settings.Admission.Headroom = 0
	gate := NewGate(config.Paths{State: t.TempDir(), Ledger: ledgerDir}, settings)
	t.Cleanup(gate.Close)
	return &bench{t: t, Gate: gate, at: time.Now()}
}

func process(pid int, memory config.Bytes, util float64) monitor.Process {
	return monitor.Process{
		PID: pid, Visible: true, UID: config.Known(os.Geteuid()), Ancestors: []monitor.Ancestor{{PID: pid + 1000}},
		Memory: config.Known(memory), Util: config.Known(util),
	}
}

// see takes a reading after some time, with memory in use beyond what its processes hold.
func (b *bench) see(after time.Duration, unexplained config.Bytes, processes ...monitor.Process) machine.GPU {
	b.at = b.at.Add(after)
	used := unexplained
	util := 0.0
	for _, p := range processes {
		used += p.Memory.Value
		util += p.Util.Value
	}
	reading := monitor.Reading{
		UUID: "GPU-a", ReadAt: b.at, Util: config.Known(util),
		MemoryTotal: config.Known(24 * g), MemoryUsed: config.Known(used), MemoryFree: config.Known(24*g - used),
	}
	if b.change != nil {
		b.change(&reading)
	}
	return b.Observe(monitor.Snapshot{GPUs: []monitor.GPU{{Reading: reading, Processes: processes}}}).GPUs[0]
}

func (b *bench) claim(claim ledger.Claim) *ledger.Entry {
	claim.GPUs = []string{"GPU-a"}
	claim.Since = b.at
	entry, err := ledger.Announce(b.paths.Ledger, claim)
	if err != nil || entry.Commit() != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(entry.Release)
	return entry
}

func (b *bench) wantRoom(when string, gpu machine.GPU, want config.Bytes) {
	b.t.Helper()
	if gpu.Room != config.Known(want) {
		b.t.Errorf("%s: room is %s, want %s", when, gpu.Room.Value, want)
	}
}

func TestAnOutsiderCountsAtItsRecentPeak(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.see(time.Second, 0, process(7, 20*g, 0))
	b.wantRoom("it has shrunk", b.see(time.Second, 0, process(7, 2*g, 0)), 4*g)
	b.Heartbeat()
	newcomer := newBench(t, b.paths.Ledger)
	newcomer.wantRoom("to one who has just come", newcomer.see(0, 0, process(7, 2*g, 0)), 4*g)
	b.wantRoom("the peak is old", b.see(11*time.Minute, 0, process(7, 3*g, 0)), 21*g)
	b.wantRoom("it has just left", b.see(time.Second, 0), 21*g)
	b.wantRoom("it left a while ago", b.see(time.Minute, 0), 24*g)
}

func TestAJobLeavesNoPhantom(t *testing.T) {
	for name, last := range map[string]func(*bench) machine.GPU{
		"it ends between the driver's two answers": func(b *bench) machine.GPU { return b.see(time.Second, 8*g) },
		"it is gone from /proc": func(b *bench) machine.GPU {
			return b.see(time.Second, 0, monitor.Process{PID: 7, Memory: config.Known(8 * g)})
		},
		"it is gone from the ledger": func(b *bench) machine.GPU { return b.see(time.Second, 0, process(7, 8*g, 90)) },
	} {
		b := newBench(t, t.TempDir())
		entry := b.claim(ledger.Claim{PID: 1007, Memory: 10 * g})
		b.wantRoom(name+", running", b.see(time.Second, 0, process(7, 8*g, 90)), 14*g)
		entry.Release()
		b.wantRoom(name+", ending", last(b), 16*g)
		b.wantRoom(name+", ended", b.see(time.Second, 0), 24*g)
	}
}

func TestAJobIsNotBlamedForTheLastOneOfItsSupervisor(t *testing.T) {
	b := newBench(t, t.TempDir())
	last := b.claim(ledger.Claim{Job: 1, PID: 1007, Memory: 20 * g})
	b.see(time.Second, 0, process(7, 20*g, 0))
	last.Release()
	next := b.claim(ledger.Claim{Job: 2, PID: 1007, Memory: g})
	b.see(time.Millisecond, 0, process(7, 20*g, 0))
	if usage := b.Usage(next.ID()); usage.Peak.Known {
		t.Errorf("its peak is %s", usage.Peak.Value)
	}
}

func TestAClaimDoesNotAbsorbWhatWasThereBeforeIt(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.see(time.Second, 10*g)
	grants := b.Admit([]Request{{ID: 1, Spec: job.Spec{GPUs: 1, Memory: config.Memory{Bytes: 10 * g}}}}).Grants
	if len(grants) != 1 || grants[0].Claim.SetPID(1007) != nil {
		t.Fatal("no grant")
	}
	defer grants[0].Claim.Release()
	other := newBench(t, b.paths.Ledger)
	other.wantRoom("before the job allocates", other.see(time.Second, 10*g), 4*g)
	other.wantRoom("after it has", other.see(time.Second, 20*g), 4*g)
}

func TestAClaimCoversOnlyItsOwnersProcesses(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.claim(ledger.Claim{PID: 1007, Memory: 10 * g})
	stranger := process(7, 8*g, 0)
	stranger.UID.Value++
	b.wantRoom("another user's process", b.see(time.Second, 0, stranger), 6*g)
}

func TestTwoReservationsOfOneProgramAddUp(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.claim(ledger.Claim{PID: 7, Memory: 4 * g})
	b.claim(ledger.Claim{PID: 7, Memory: 4 * g})
	b.wantRoom("both in use", b.see(time.Second, 0, process(7, 7*g, 0)), 16*g)
}

func TestWhenAMeasurementReplacesAClaimsUtilisation(t *testing.T) {
	for name, c := range map[string]struct {
		assumed                   bool
		measured, neighbour, want float64
	}{
		"lower than declared": {measured: 20, want: 50}, "higher than declared": {measured: 80, want: 80},
		"lower than assumed": {assumed: true, measured: 20, want: 20}, "on a saturated GPU": {assumed: true, measured: 20, neighbour: 80, want: 50},
	} {
		b := newBench(t, t.TempDir())
		b.claim(ledger.Claim{PID: 1007, Memory: 4 * g, Util: 50, UtilAssumed: c.assumed})
		see := func(after time.Duration) float64 {
			return b.see(after, 0, process(7, g, c.measured), process(8, g, c.neighbour)).Claims[0].Util
		}
		early := see(time.Second)
		settled := see(11 * time.Second)
		if early != 50 || settled != c.want {
			t.Errorf("%s: %v at first and %v once settled, want 50 and %v", name, early, settled, c.want)
		}
	}
}

func TestOfTwoThatRaceForTheSameRoomTheSecondStepsBack(t *testing.T) {
	first := newBench(t, t.TempDir())
	second := newBench(t, first.paths.Ledger)
	first.see(0, 0)
	second.see(0, 0)
	request := []Request{{ID: 1, Spec: job.Spec{GPUs: 1, Memory: config.Memory{Bytes: 20 * g}}}}
	defer first.Admit(request).Grants[0].Claim.Release()
	if outcome := second.Admit(request); len(outcome.Grants) > 0 || outcome.RetryAfter == 0 {
		t.Errorf("got %+v", outcome)
	}
	if claims := second.see(0, 0).Claims; len(claims) != 1 {
		t.Errorf("%d claims are left", len(claims))
	}
}

func TestNoJobStartsOnAStaleReading(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.see(-time.Minute, 0)
	if outcome := b.Admit([]Request{{ID: 1, Spec: job.NewSpec()}}); len(outcome.Grants) > 0 {
		t.Error("it started")
	}
}

func TestRAMThatAJobHasTakenIsNotCountedTwice(t *testing.T) {
	job := exec.Command("sleep", "60")
	if err := job.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = job.Process.Kill(); _ = job.Wait() }()
	b := newBench(t, t.TempDir())
	b.claim(ledger.Claim{PID: os.Getpid(), RAM: g})
	rig.Eventually(t, "its use shows", func() bool {
		b.ram = ramMeter{}
		b.see(0, 0)
		use := b.node("").Tenants[0].RAMUse
		return use > 0 && use < g
	})
}

func TestAnOverrunIsNotBlamedForMemoryThatIsBeingFreed(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.claim(ledger.Claim{Queue: b.queue, PID: 1007, Memory: 4 * g})
	ending := b.claim(ledger.Claim{PID: 1008, Memory: 10 * g})
	b.see(time.Second, 0, process(7, 14*g, 0), process(8, 10*g, 0))
	ending.Release()
	b.claim(ledger.Claim{Memory: 10 * g})
	b.see(time.Millisecond, 0, process(7, 14*g, 0), process(8, 10*g, 0))
	if len(b.Overruns()) > 0 {
		t.Errorf("with room for the newcomer: %+v", b.Overruns())
	}
	b.see(time.Second, 0, process(7, 15*g, 0))
	if len(b.Overruns()) != 1 {
		t.Errorf("without: %+v", b.Overruns())
	}
}

func TestNoEstimateMakesAJobImpossible(t *testing.T) {
	b := newBench(t, t.TempDir())
	var snapshot monitor.Snapshot
	for i, size := range []config.Bytes{24 * g, 80 * g, 48 * g} {
		reading := monitor.Reading{Index: i, UUID: "GPU-" + size.String(), ReadAt: b.at, MemoryTotal: config.Known(size), MemoryFree: config.Known(size)}
		snapshot.GPUs = append(snapshot.GPUs, monitor.GPU{Reading: reading})
	}
	b.Observe(snapshot)
	for gpus := 1; gpus <= 3; gpus++ {
		for estimate := g; estimate < 100*g; estimate += g {
			for _, memory := range []config.Memory{{}, {Bytes: g}, {Auto: true}} {
				if err := b.Refuse(Request{Spec: job.Spec{GPUs: gpus, Memory: memory}, Estimate: estimate}); err != nil {
					t.Fatalf("%d GPUs of %s, --mem %s: %v", gpus, estimate, memory, err)
				}
			}
		}
	}
}
