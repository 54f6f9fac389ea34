package admit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/monitor"
)

var (
	wholeJob = job.NewSpec()
	lightJob = job.Spec{GPUs: 1, Memory: config.Memory{Bytes: g}, Util: config.Known(30.0)}
)

// try gives why a job would wait, or "" if it would start.
func (b *bench) try(spec job.Spec) string {
	outcome := b.Admit([]Request{{ID: 1, Spec: spec, Since: time.Now()}})
	defer b.withdraw()
	if len(outcome.Grants) == 0 {
		return outcome.Waits[0].Reason.String()
	}
	outcome.Grants[0].Claim.Release()
	return ""
}

func (b *bench) wantStart(when string, spec job.Spec) {
	b.t.Helper()
	if reason := b.try(spec); reason != "" {
		b.t.Errorf("%s: it waits: %s", when, reason)
	}
}

func (b *bench) wantWait(when string, spec job.Spec, want string) {
	b.t.Helper()
	if reason := b.try(spec); !strings.Contains(reason, want) {
		b.t.Errorf("%s: the reason is %q, want %q", when, reason, want)
	}
}

func graphics(pid int, memory config.Bytes) monitor.Process {
	p := process(pid, memory, 1)
	p.Graphics = true
	return p
}

func TestADesktopTakesRoomAndLeavesTheGPUIdle(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.wantRoom("beside a desktop", b.see(0, 0, graphics(7, g), graphics(8, g)), 22*g)
	if neighbours := b.Neighbours([]string{"GPU-a"}, ""); neighbours.Any {
		t.Errorf("it would be blamed for a lack of memory: %+v", neighbours)
	}
	b.wantStart("beside a desktop", wholeJob)

	nearlyAll := Request{Spec: job.Spec{GPUs: 1, Memory: config.Memory{Auto: true}}, Estimate: 22*g + g/2}
	if need := b.Need(nearlyAll); !need.Memory.Whole() {
		t.Errorf("a claim of %s would wait for ever", need.Memory)
	}
}

func TestWhatIsNoDesktopIsNotIdle(t *testing.T) {
	for name, p := range map[string]monitor.Process{"a renderer": graphics(7, 12*g), "a notebook": process(7, 2*g, 0)} {
		b := newBench(t, t.TempDir())
		b.see(0, 0, graphics(6, g), p)
		b.wantWait(name, wholeJob, "is not idle")
	}
}

func (b *bench) busy(util float64) {
	b.change = func(r *monitor.Reading) { r.Util = config.Known(util) }
}

// unmeasured is how the monitor gives a process that reads 0% on a busy GPU.
func unmeasured(p monitor.Process) monitor.Process {
	p.Util = config.Maybe[float64]{}
	return p
}

func TestUncreditedLoadKeepsJobsOff(t *testing.T) {
	for name, processes := range map[string][]monitor.Process{
		"no process":                           nil,
		"a desktop":                            {unmeasured(graphics(9, g))},
		"an outsider":                          {unmeasured(process(9, g/2, 0))},
		"a job and a desktop":                  {unmeasured(process(7, g, 0)), unmeasured(graphics(9, g))},
		"a job that is credited with a little": {process(7, g, 10)},
	} {
		b := newBench(t, t.TempDir())
		if strings.HasPrefix(name, "a job") {
			b.claim(ledger.Claim{PID: 1007, Memory: 2 * g, Util: 10})
		}
		b.busy(100)
		if gpu := b.see(0, 0, processes...); gpu.Uncredited < 90 {
			t.Errorf("%s: the view has %v%%", name, gpu.Uncredited)
		}
		b.wantWait(name, lightJob, "100% busy")
		b.wantWait(name, wholeJob, "is not idle")
		b.change = nil
		b.see(time.Minute, 0, processes...)
		b.wantStart(name+", once it has gone", lightJob)
	}
}

func TestAJobThatReadsZeroIsMeasuredByItsGPU(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.claim(ledger.Claim{PID: 1007, Memory: 2 * g, Util: 50, UtilAssumed: true})
	b.busy(60)
	b.see(0, 0, unmeasured(process(7, g, 0)))
	if util := b.see(11*time.Second, 0, unmeasured(process(7, g, 0))).Claims[0].Util; util != 60 {
		t.Errorf("it counts for %v%%", util)
	}
	b.wantStart("its load counts once", lightJob)
}

func TestAnEndedJobLeavesNoUncreditedLoad(t *testing.T) {
	for name, ending := range map[string]monitor.Process{"credited": process(7, g, 95), "never credited": unmeasured(process(7, g, 0))} {
		for _, idle := range []monitor.Process{process(9, g/2, 0), unmeasured(process(9, g/2, 0)), unmeasured(graphics(9, g))} {
			b := newBench(t, t.TempDir())
			entry := b.claim(ledger.Claim{PID: 1007, Memory: 2 * g, Util: 95})
			b.busy(95)
			b.see(0, 0, ending, idle)
			b.see(time.Second, 0, idle)
			entry.Release()
			b.see(time.Millisecond, 0, idle)
			b.wantStart(name, wholeJob)
		}
	}
}

func TestANewcomerWaitsOnlyWhileAnEmptyGPUReadsBusy(t *testing.T) {
	for name, processes := range map[string][]monitor.Process{"empty": nil, "a desktop": {unmeasured(graphics(9, g))}} {
		b := newBench(t, t.TempDir())
		b.busy(100)
		b.see(0, 2*config.MiB, processes...)
		b.wantWait(name, wholeJob, "100% busy (credited to no process)")
		b.busy(0)
		b.see(time.Second, 2*config.MiB, processes...)
		b.wantStart(name+", once the driver's average has caught up", wholeJob)
	}
}

func TestBurstsThatAreSampledApartAreNoLoad(t *testing.T) {
	b := newBench(t, t.TempDir())
	for i := range 10 {
		b.busy(float64(i % 2 * 100))
		b.see(time.Second, 0, process(9, g, 50))
	}
	b.wantStart("beside an outsider at 50%", lightJob)
}

func mpsServer(uid int) monitor.Process {
	server := process(5, 26*config.MiB, 0)
	server.MPSServer = true
	server.UID = config.Known(uid)
	return server
}

func TestAnMPSServerLeavesAnExclusiveGPUOpen(t *testing.T) {
	for uid, shares := range map[int]bool{os.Geteuid(): true, os.Geteuid() + 1: false} {
		b := newBench(t, t.TempDir())
		b.change = func(r *monitor.Reading) { r.Mode = monitor.Exclusive }
		b.wantRoom("alone", b.see(0, 0, mpsServer(uid)), 24*g-26*config.MiB)
		b.wantStart("alone", wholeJob)

		client := process(9, g, 0)
		client.Util.Known = false
		server := mpsServer(uid)
		server.Util = config.Known(60.0)
		b.see(time.Second, 0, server, client)
		if shares {
			b.wantStart("beside a client", lightJob)
			b.see(time.Minute, 0, server, client)
			b.wantWait("beside a busy client", job.Spec{GPUs: 1, Memory: lightJob.Memory}, "60% busy")
		} else {
			b.wantWait("beside another user's client", lightJob, "exclusive mode")
		}
	}
}

func (b *bench) raise(code int, at time.Time) machine.GPU {
	b.change = func(r *monitor.Reading) { r.WorstXid = config.Known(monitor.Xid{Code: code, Time: at}) }
	return b.see(0, 0)
}

func TestWhichXidsCloseAGPU(t *testing.T) {
	for cure, codes := range map[machine.Cure][]int{
		machine.Reset:  {46, 48, 62, 64, 95, 119, 120, 140},
		machine.Reboot: {79},
		"":             {13, 31, 43, 45, 63, 68, 94, 109},
	} {
		for _, code := range codes {
			b := newBench(t, t.TempDir())
			closed := b.raise(code, time.Now()).Closed
			if starts := b.try(wholeJob) == ""; closed.Value.Cure != cure || starts != (cure == "") {
				t.Errorf("Xid %d: %+v, and a job starts: %v", code, closed, starts)
			}
		}
	}
}

func TestAClosureIsSharedUntilAnyoneReopens(t *testing.T) {
	finder := newBench(t, t.TempDir())
	finder.raise(119, time.Now())
	colleague := newBench(t, finder.paths.Ledger)
	colleague.wantRoom("closed", colleague.see(0, 0), 0)
	colleague.wantWait("closed", wholeJob, "GPU 0 is closed after Xid 119, by "+userName(os.Geteuid())+", until ")
	colleague.wantWait("closed", wholeJob, "`cotenant reopen 0`")

	if err := colleague.Reopen("0"); err != nil {
		t.Fatal(err)
	}
	finder.see(0, 0)
	emptyLedger(t, finder.paths.Ledger)
	if finder.see(0, 0).Closed.Known {
		t.Error("the old Xid closed it again")
	}
	if err := colleague.Reopen("0"); !errors.Is(err, ErrNotClosed) {
		t.Errorf("a second reopening: %v", err)
	}
	finder.raise(119, time.Now())
	if !colleague.see(0, 0).Closed.Known {
		t.Error("a new Xid left it open")
	}
}

func emptyLedger(t *testing.T, dir string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
}

func TestADeletedClosureIsPutBackOnce(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.raise(119, time.Now())
	b.change = func(r *monitor.Reading) { r.Error = "released" }
	emptyLedger(t, b.paths.Ledger)
	for range 3 {
		b.see(0, 0)
	}
	if contents, _ := b.reader.Read(); len(contents.Closures) != 1 {
		t.Errorf("the ledger has %+v", contents.Closures)
	}
}

func TestOnlyAFailedRemappingClosesAGPUAndItStaysClosed(t *testing.T) {
	b := newBench(t, t.TempDir())
	b.change = func(r *monitor.Reading) {
		r.RemapPending = config.Known(true)
		r.ECCErrors = config.Known(3)
	}
	b.see(0, 0)
	b.wantStart("a pending one", wholeJob)
	b.change = func(r *monitor.Reading) { r.RemapFailed = config.Known(true) }
	b.see(0, 0)
	if err := b.Reopen("0"); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("reopening gave %v", err)
	}
	b.wantWait("a failed one", wholeJob, "closed after a failed row remapping")
}

func TestAClosureExpires(t *testing.T) {
	b := newBench(t, t.TempDir())
	if closed := b.raise(119, time.Now().Add(-ledger.LongestClosure)).Closed; closed.Known {
		t.Errorf("got %+v", closed)
	}
}

func TestACardsClosureCoversItsSlicesAlone(t *testing.T) {
	b := newBench(t, t.TempDir())
	xid := config.Known(monitor.Xid{Code: 119, Time: time.Now()})
	view := b.Observe(monitor.Snapshot{GPUs: []monitor.GPU{
		{Reading: monitor.Reading{UUID: "GPU-a", Partitioned: true, WorstXid: xid}},
		{Reading: monitor.Reading{UUID: "MIG-a", Slice: config.Known(0)}},
		{Reading: monitor.Reading{UUID: "GPU-b", Index: 1}},
	}})
	if !view.GPUs[1].Closed.Known || view.GPUs[2].Closed.Known {
		t.Errorf("the slice: %+v; the other card: %+v", view.GPUs[1].Closed, view.GPUs[2].Closed)
	}
	if err := b.Reopen("0:0"); err != nil || b.view().GPUs[0].Closed.Known {
		t.Errorf("reopening by the slice's name: %v", err)
	}
}
