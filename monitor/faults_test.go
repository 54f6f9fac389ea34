package monitor

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

func succeeds(command string) bool {
	return exec.Command(gpurig, strings.Fields(command)...).Run() == nil
}

// held is whether anything has the driver open, or the GPU if one is given.
func held(t *testing.T, gpu ...string) bool {
	t.Helper()
	out, err := exec.Command(gpurig, append([]string{"holders"}, gpu...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return len(out) > 0
}

// awaitShutdown waits for the sources of earlier tests, which leave the driver in the background.
func awaitShutdown(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "the driver is shut down", func() bool { return !held(t) })
}

func raise(t *testing.T, gpuAndCodes string) {
	t.Helper()
	rig.Eventually(t, "the Xids are heard", func() bool { return succeeds("xid " + gpuAndCodes) })
}

func TestXidClasses(t *testing.T) {
	for class, codes := range map[XidClass][]int{
		XidApplication: {13, 31, 43, 45, 68},
		XidWarning:     {63, 94, 109, 999},
		XidNeedsReset:  {46, 48, 62, 64, 95, 119, 120, 140},
		XidNeedsReboot: {79},
	} {
		for _, code := range codes {
			got := Xid{Code: code}.Class()
			if got != class {
				t.Errorf("Xid %d is of class %d, want %d", code, got, class)
			}
		}
	}
}

func TestALaterXidDoesNotHideAFatalOne(t *testing.T) {
	awaitShutdown(t)
	source := open(t, 50*time.Millisecond)
	raise(t, "2 31 119 109 45")
	gpu := await(t, source, "the last shows", func(s Snapshot) bool { return s.GPUs[2].Xid.Value.Code == 45 }).GPUs[2]
	if gpu.WorstXid.Value.Code != 119 {
		t.Errorf("the worst is %+v", gpu.WorstXid)
	}
	raise(t, "2 48 13")
	await(t, source, "a new fatal one shows", func(s Snapshot) bool { return s.GPUs[2].WorstXid.Value.Code == 48 })
	raise(t, "2 79 119 45")
	gpu = await(t, source, "the last shows", func(s Snapshot) bool { return s.GPUs[2].Xid.Value.Code == 45 }).GPUs[2]
	if gpu.WorstXid.Value.Code != 79 || gpu.FatalXid.Value.Code != 119 {
		t.Errorf("the worst is %+v, and the latest fatal one %+v", gpu.WorstXid, gpu.FatalXid)
	}
}

func TestRowRemapping(t *testing.T) {
	set(t, 0, "remap_failed", 1)
	set(t, 1, "remap_pending", 1)
	set(t, 2, "remap_failed", -1)
	gpus := Read().GPUs
	if !gpus[0].RemapFailed.Value || gpus[1].RemapFailed != config.Known(false) || !gpus[1].RemapPending.Value || gpus[2].RemapFailed.Known {
		t.Errorf("got %+v", gpus[:3])
	}
}

func TestTheWidestLinkIsRemembered(t *testing.T) {
	t.Cleanup(func() { succeeds("set 0 pcie_width 16") })
	set(t, 0, "pcie_width", 8)
	source := open(t, 50*time.Millisecond)
	refreshed(t, source, 0)
	set(t, 0, "pcie_width", 4)
	gpu := await(t, source, "it narrows", func(s Snapshot) bool { return s.GPUs[0].PCIeWidth.Value == 4 }).GPUs[0]
	if gpu.WidestPCIeWidth.Value != 8 || gpu.MaxPCIeWidth.Value != 16 {
		t.Errorf("got %+v", gpu.Reading)
	}
}

func TestEveryProcessIsReadOnTheEarly535Drivers(t *testing.T) {
	var want []int
	for range 20 {
		want = append(want, startJob(t, 4, "--mem 100 --work 0 --hold 600").Process.Pid)
	}
	slices.Sort(want)
	t.Cleanup(func() { succeeds("set 0 driver 580.0.0") })
	for _, version := range []string{"535.43.02", "535.86.05", "535.98"} {
		awaitShutdown(t)
		succeeds("set 0 driver " + version)
		s := Read()
		var got []int
		for _, p := range s.GPUs[4].Processes {
			if p.Memory.Value == 100*config.MiB {
				got = append(got, p.PID)
			}
		}
		if string(s.Driver) != version || !slices.Equal(got, want) {
			t.Errorf("driver %s lists %v, want %v", s.Driver, got, want)
		}
	}
}

func TestLoadThatNobodyIsCreditedWithIsNotIdleness(t *testing.T) {
	startJob(t, 0, "--util 100 --work 600")
	set(t, 0, "uncredited", 1)
	gpu := Read().GPUs[0]
	if gpu.Util.Value != 100 || gpu.Processes[0].Util.Known {
		t.Errorf("got %+v", gpu)
	}
}

func TestAnMPSServerAndItsClient(t *testing.T) {
	server := exec.Command(gpurig, "mps", "5")
	err := server.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { endJob(server) })
	t.Cleanup(func() { succeeds("set 5 exclusive 0") })
	rig.Eventually(t, "it serves", func() bool { return Read().GPUs[5].MemoryUsed.Value > 0 })
	startJob(t, 5, "--mem 2048 --util 60 --work 600")
	gpu := Read().GPUs[5]
	if len(gpu.Processes) != 2 || gpu.Mode != Exclusive {
		t.Fatalf("got %+v", gpu)
	}
	for _, p := range gpu.Processes {
		isServer := p.PID == server.Process.Pid
		if p.MPSServer != isServer || p.MPSClient == isServer || p.Util.Known != isServer || !p.Memory.Known {
			t.Errorf("got %+v", p)
		}
	}
}

func TestAColdCardIsNotHung(t *testing.T) {
	awaitShutdown(t)
	set(t, 1, "cold_ms", int((hungSilence + 300*time.Millisecond).Milliseconds()))
	began := time.Now()
	source := open(t, time.Hour)
	s := await(t, source, "it has woken", func(s Snapshot) bool { return s.GPUs[1].Fault != Waking })
	if s.GPUs[1].Error != "" || !s.GPUs[1].MemoryFree.Known {
		t.Errorf("got %+v", s.GPUs[1].Reading)
	}
	fresh := func(s Snapshot) bool {
		return s.GPUs[0].ReadAt.Sub(began) > hungSilence && s.GPUs[1].ReadAt.Sub(began) > hungSilence
	}
	if !fresh(s) {
		await(t, source, "what was read before the wait is read again", fresh)
	}
}

func TestACardWithNoFirstReadingIsWakingUntilItIsHung(t *testing.T) {
	asked := time.Now()
	silent := &poller{busy: true, asked: asked, sampler: &sampler{}, latest: []GPU{{}}}
	ps := &pollers{log: &cardLog{}, all: []*poller{silent}}
	for after, want := range map[time.Duration]Fault{0: Waking, 19 * time.Second: Waking, 20 * time.Second: Hung} {
		got := ps.gpus(asked.Add(after))[0].Fault
		if got != want {
			t.Errorf("after %s it is %q, want %q", after, got, want)
		}
	}
}

func TestHowLongASnapshotWaitsForAFirstReading(t *testing.T) {
	asked := time.Now()
	for name, c := range map[string]struct {
		prompt, otherRead bool
		least, most       time.Duration
	}{
		"beside a healthy card":           {false, true, 3 * time.Second, 4 * time.Second},
		"promptly, with nothing to show":  {true, false, 3 * time.Second, 4 * time.Second},
		"promptly, beside a healthy card": {true, true, 0, time.Second},
	} {
		ps := &pollers{prompt: c.prompt, all: []*poller{{busy: true, asked: asked}, {read: c.otherRead}}}
		wait := ps.roundEnd(asked).Sub(asked)
		if wait < c.least || wait > c.most {
			t.Errorf("%s: it waits for %s", name, wait)
		}
	}
}

func TestACardThatWakesLateJoinsTheStream(t *testing.T) {
	set(t, 1, "hang", 1)
	source := OpenPromptly(time.Hour)
	t.Cleanup(source.Close)
	s := await(t, source, "its neighbour shows", func(s Snapshot) bool { return s.GPUs[0].Error == "" })
	if s.GPUs[1].Fault != Waking {
		t.Errorf("got %+v", s.GPUs[1].Reading)
	}
	set(t, 1, "hang", 0)
	await(t, source, "its reading comes unasked", func(s Snapshot) bool { return s.GPUs[1].MemoryFree.Known })
}

func TestAReleasedDriverIsOpenedOnlyToLookIn(t *testing.T) {
	source := open(t, 20*time.Millisecond).(Releaser)
	startJob(t, 3, "--mem 1024 --work 0 --hold 600")
	refreshed(t, source, 3)
	if succeeds("reset 0") {
		t.Fatal("a GPU that is watched was reset")
	}
	source.ReleaseDriver(true)
	for range 20 {
		awaitShutdown(t)
		gpu := refreshed(t, source, 3)
		if gpu.MemoryUsed.Value != config.GiB {
			t.Fatalf("on looking in: %+v", gpu)
		}
	}
	rig.Eventually(t, "a GPU can be reset", func() bool { return succeeds("reset 0") })
	source.ReleaseDriver(false)
	await(t, source, "the stream goes on", func(s Snapshot) bool { return s.GPUs[3].SMActivity.Known })
}

// The rig ends the process if the shutdown comes during a call.
func TestTheDriverIsReleasedOnlyAfterAHungCall(t *testing.T) {
	source := open(t, 20*time.Millisecond).(Releaser)
	refreshed(t, source, 3)
	set(t, 3, "hang", 1)
	await(t, source, "it is called hung", func(s Snapshot) bool { return s.GPUs[3].Fault == Hung })
	source.ReleaseDriver(true)
	refreshed(t, source, 4)
	set(t, 3, "hang", 0)
	awaitShutdown(t)
}

func TestOneGPUIsReleasedWhileTheOthersAreWatched(t *testing.T) {
	awaitShutdown(t)
	source := open(t, 20*time.Millisecond).(Releaser)
	uuid := refreshed(t, source, 6).UUID
	raise(t, "6 119")
	await(t, source, "the Xid shows", func(s Snapshot) bool { return s.GPUs[6].WorstXid.Known })
	source.ReleaseGPUs([]string{uuid})
	rig.Eventually(t, "it can be reset", func() bool { return succeeds("reset 6") })
	raise(t, "7 31")
	s := await(t, source, "its neighbour is still heard", func(s Snapshot) bool { return s.GPUs[7].Xid.Known && s.GPUs[7].Error == "" })
	if row := s.GPUs[6]; row.Fault != Released || row.UUID != uuid || row.WorstXid.Value.Code != 119 || held(t, "6") {
		t.Errorf("got %+v", row.Reading)
	}
	source.ReleaseGPUs(nil)
	gpu := await(t, source, "it is back", func(s Snapshot) bool { return s.GPUs[6].Fault != Released }).GPUs[6]
	if gpu.Error != "" || gpu.WorstXid.Known {
		t.Errorf("got %+v", gpu.Reading)
	}
}

func TestTheOthersAreWatchedOnADriverThatCannotSkipACard(t *testing.T) {
	awaitShutdown(t)
	set(t, 0, "no_late_attach", 1)
	source := open(t, 20*time.Millisecond).(Releaser)
	source.ReleaseGPUs([]string{refreshed(t, source, 6).UUID})
	await(t, source, "it is released", func(s Snapshot) bool { return s.GPUs[6].Fault == Released })
	refreshed(t, source, 7) // the driver is started anew before this is answered
	await(t, source, "the others are sampled", func(s Snapshot) bool { return s.GPUs[7].SMActivity.Known })
}

func TestClosingASourceLetsGo(t *testing.T) {
	source := open(t, time.Hour)
	refreshed(t, source, 0)
	if !held(t, "0") {
		t.Error("the rig does not see the handle")
	}
	source.Close()
	awaitShutdown(t)
}
