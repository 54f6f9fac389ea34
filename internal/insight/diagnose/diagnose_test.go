package diagnose

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a -rapid.seed flag still wins
		panic(err)
	}
	os.Exit(m.Run())
}

var epoch = time.Date(2027, 3, 1, 3, 0, 0, 0, time.UTC)

const gib = config.GiB

// A scene is a machine of two healthy GPUs at some second, for a case to change.
type scene struct {
	*machine.View
	second int
}

func (s scene) gpu() *machine.GPU { return &s.GPUs[1] }

func (s scene) runOn(index, pid int, util float64, memory config.Bytes) *machine.Process {
	gpu := &s.GPUs[index]
	gpu.Util.Value = min(gpu.Util.Value+util, 100)
	gpu.SMActivity.Value = 0.9 * gpu.Util.Value
	gpu.Occupancy.Value = 0.4 * gpu.Util.Value
	gpu.MemoryUsed.Value += memory
	gpu.MemoryFree.Value -= memory
	gpu.Processes = append(gpu.Processes, machine.Process{Process: monitor.Process{
		PID: pid, Visible: true, User: "ada", Name: "train.py", Started: config.Known(epoch),
		Memory: config.Known(memory), Util: config.Known(util), CPU: config.Known(1.0),
	}})
	return &gpu.Processes[len(gpu.Processes)-1]
}

func (s scene) run(pid int, util float64, memory config.Bytes) *machine.Process {
	return s.runOn(1, pid, util, memory)
}

// claim makes the processes, which are on that GPU, job 7.
func (s scene) claim(index int, memory config.Bytes, processes ...*machine.Process) {
	claim := machine.Claim{ID: "c", User: "ada", Name: "resnet", JobID: config.Known(7), Memory: config.Known(memory), Since: epoch}
	for _, p := range processes {
		p.ClaimID = "c"
		p.JobID = claim.JobID
		claim.Use = config.Known(claim.Use.Value + p.Memory.Value)
	}
	s.GPUs[index].Claims = append(s.GPUs[index].Claims, claim)
}

func (s scene) wait(id int, memory config.Bytes, on ...string) {
	s.Waiters = append(s.Waiters, machine.Waiter{
		Name: "llama", JobID: config.Known(id), GPUs: 1, Memory: config.Maybe[config.Bytes]{Value: memory, Known: memory > 0}, On: on,
	})
}

func viewAt(second, gpus int, change func(scene)) machine.View {
	zero := config.Known(0.0)
	view := machine.View{System: monitor.System{
		Time: epoch.Add(time.Duration(second) * time.Second),
		Host: monitor.Host{CPUs: 8, CPU: config.Known(30.0), RAMTotal: config.Known(64 * gib), RAMAvailable: config.Known(32 * gib)},
	}}
	for i := range gpus {
		view.GPUs = append(view.GPUs, machine.GPU{Reading: monitor.Reading{
			Index: i, UUID: fmt.Sprint("GPU-", i), ReadAt: view.Time,
			MemoryTotal: config.Known(24 * gib), MemoryUsed: config.Known(0 * gib), MemoryFree: config.Known(24 * gib),
			Util: zero, MemoryUtil: zero, SMActivity: zero, Occupancy: zero, Bandwidth: zero, ClockEvents: config.Known[monitor.ClockEvents](0),
		}})
	}
	change(scene{&view, second})
	return view
}

func watch(w *Window, from, to int, change func(scene)) Diagnosis {
	for second := from; second <= to; second++ {
		w.Add(viewAt(second, 2, change))
	}
	return w.Findings(config.Default())
}

// drawn spells findings as "1:kind", and remarks as "1?kind".
func drawn(d Diagnosis) string {
	var words []string
	for _, f := range d.Findings {
		words = append(words, string(f.Label)+":"+string(f.Kind))
	}
	for _, r := range d.Remarks {
		words = append(words, string(r.Label)+"?"+string(r.Kind))
	}
	return strings.Join(words, " ")
}

func TestFindings(t *testing.T) {
	t.Parallel()
	var unknown config.Maybe[float64]
	bursty := func(s scene) *machine.Process { return s.run(10, float64(s.second%2*90), gib) }
	for _, c := range []struct {
		name       string
		seconds    int
		want, says string
		change     func(scene)
	}{
		{"idle", 700, "", "", func(scene) {}},
		{"healthy and busy", 700, "", "", func(s scene) { s.run(10, 100, 20*gib).CPU.Value = 100 }},
		{"a desktop", 700, "", "", func(s scene) { s.run(10, 0, 2*gib).Graphics = true }},
		{"a desktop beside a job", 20, "", "", func(s scene) { s.run(10, 8, gib).Graphics = true; s.run(11, 92, gib) }},

		{"a crowd", 20, "1:time-sliced", "and 36 more", func(s scene) {
			for pid := range 40 {
				s.run(10+pid, 2.5, gib/4)
			}
		}},
		{"a rival that has left", 20, "", "", func(s scene) {
			s.run(10, 50, gib)
			if s.second < 20 {
				s.run(11, 50, gib)
			}
		}},
		{"shares unknown", 20, "1?time-sliced", "no telling", func(s scene) { s.run(10, 50, gib).Util = unknown; s.run(11, 50, gib).Util = unknown }},
		{"no utilisation", 700, "1?time-sliced", "no telling", func(s scene) { s.run(10, 0, 8*gib).Util = unknown; s.gpu().Util = unknown }},

		{"idle for long", 601, "1:idle-holder", "train.py (ada, PID 10) holds 20G and has done no work for 10m01s", func(s scene) { s.run(10, 0, 20*gib) }},
		{"idle, not yet for long", 599, "", "", func(s scene) { s.run(10, 0, 20*gib) }},
		{"idle but for a moment", 900, "", "", func(s scene) {
			if p := s.run(10, 0, 20*gib); s.second == 400 {
				p.Util.Value = 3
			}
		}},
		{"idle beside a busy neighbour", 601, "1:idle-holder", "PID 10", func(s scene) { s.run(10, 0, 8*gib); s.run(11, 90, gib) }},
		{"a busy card that credits nobody", 601, "", "", func(s scene) { s.run(10, 90, 8*gib).Util.Value = 0 }},
		{"old, and idle while watched", 2, "1:idle-holder", "started 9h00m ago, holds 20G and has done no work in the 2s that it was watched", func(s scene) {
			s.run(10, 0, 20*gib).Started.Value = epoch.Add(-9 * time.Hour)
		}},
		{"old, and busy on the CPU", 2, "", "", func(s scene) {
			p := s.run(10, 0, 20*gib)
			p.Started.Value = epoch.Add(-9 * time.Hour)
			p.CPU.Value = 100
		}},
		{"a reused PID", 700, "", "", func(s scene) {
			if p := s.run(10, 0, 20*gib); s.second > 500 {
				p.Started.Value = epoch.Add(500 * time.Second)
			}
		}},
		{"it blocks only those that would fit", 601, "1:idle-holder", "keeps job 1 (llama) and job 2 (llama) waiting", func(s scene) {
			s.run(10, 0, 20*gib)
			s.wait(1, 18*gib)
			s.wait(2, 0)
			s.wait(3, 2*gib)
			s.wait(4, 40*gib)
			s.wait(5, 18*gib, "GPU-0")
		}},
		{"it blocks beside a desktop", 601, "1:idle-holder", "keeps job 1 (llama) waiting", func(s scene) {
			s.run(10, 0, 8*gib)
			s.run(11, 0, 2*gib).Graphics = true
			s.wait(1, 0)
		}},
		{"a claim has not idled for longer than it has existed", 601, "", "", func(s scene) {
			s.claim(1, 20*gib)
			s.gpu().Claims[0].Since = epoch.Add(590 * time.Second)
			s.wait(1, 0)
		}},
		{"an unused claim", 601, "", "", func(s scene) { s.claim(1, 20*gib) }},
		{"an unused claim that blocks", 601, "1:idle-holder", "job 7 (resnet) claims 20G", func(s scene) { s.claim(1, 20*gib); s.wait(1, 0) }},

		{"a slow leak", 900, "1:memory-pressure", "gone in about 1h27m", func(s scene) { s.run(10, 90, 12*gib+config.Bytes(s.second)*2*config.MiB) }},
		{"a model that loads", 4, "", "", func(s scene) { s.run(10, 9, config.Bytes(s.second)*2*gib) }},
		{"growth within a claim", 9, "", "", func(s scene) { s.claim(1, 22*gib, s.run(10, 9, 12*gib+config.Bytes(s.second)*gib)) }},
		{"a leak that has stopped", 60, "", "", func(s scene) { s.run(10, 90, 12*gib+config.Bytes(min(s.second, 30))*200*config.MiB) }},

		{"bound by its loader", 20, "1:input-starved", "its workers 400%", func(s scene) { bursty(s).ChildCPU = config.Known(400.0) }},
		{"bound by the disk", 20, "1:input-starved", "waited for I/O", func(s scene) { bursty(s).WaitsForIO = true }},
		{"bound by a crowded host", 20, "1:input-starved", "25% of a core", func(s scene) {
			bursty(s).CPU.Value = 25
			s.Host.Load = config.Known(32.0)
		}},
		{"bursts of a server that sleeps", 20, "", "", func(s scene) { bursty(s) }},
		{"bursts of a container", 20, "1?input-starved", "not visible", func(s scene) { bursty(s).Visible = false; s.claim(1, gib) }},
		{"one checkpoint", 30, "", "", func(s scene) {
			util := 95.0
			if s.second/10 == 1 {
				util = 0
			}
			s.run(10, util, gib).CPU.Value = 100
		}},

		{"an older card's bus", 9, "1:bandwidth-bound", "96% of the time", func(s scene) { s.run(10, 99, gib); s.gpu().Bandwidth, s.gpu().MemoryUtil.Value = unknown, 96 }},
		{"light work has low occupancy", 9, "", "", func(s scene) { s.run(10, 20, gib) }},
		{"a power brake", 9, "1:throttled", "power supply", func(s scene) { s.gpu().ClockEvents.Value = monitor.PowerBrake | monitor.HardwareSlowdown }},
		{"a power cap at rest", 9, "", "", func(s scene) { s.gpu().ClockEvents.Value = monitor.PowerCap }},
		{"an old Xid", 9, "", "", func(s scene) { s.gpu().Xid = config.Known(monitor.Xid{Code: 79, Time: epoch.Add(-2 * time.Hour)}) }},

		{"a GPU left unused", 9, "1:imbalanced", "no process on GPU 1", func(s scene) { s.claim(0, 8*gib, s.runOn(0, 10, 90, gib)); s.claim(1, 8*gib) }},
		{"torchrun's ranks", 9, "1:imbalanced", "only 30%", func(s scene) {
			launcher := []monitor.Ancestor{{PID: 9, Name: "pt_elastic"}}
			s.runOn(0, 10, 90, gib).Ancestors, s.run(11, 30, gib).Ancestors = launcher, launcher
		}},
		{"two commands of one shell", 9, "", "", func(s scene) {
			shell := []monitor.Ancestor{{PID: 9, Name: "bash"}}
			s.runOn(0, 10, 90, gib).Ancestors, s.run(11, 30, gib).Ancestors = shell, shell
		}},
		{"a stray context", 9, "", "", func(s scene) { s.runOn(0, 10, 0, gib/2); s.run(10, 90, gib) }},
		{"a job that is ending", 9, "", "", func(s scene) {
			s.claim(1, 2*gib, s.run(10, 20, gib))
			if s.second == 9 {
				s.gpu().Claims = nil
			}
		}},

		{"another namespace", 9, "1:unexplained-memory", "PID 10", func(s scene) { s.run(10, 20, 6*gib).Visible = false }},
		{"a container with a claim", 9, "", "", func(s scene) { s.run(10, 20, 6*gib).Visible = false; s.claim(1, 8*gib) }},
		{"memory per process hidden", 9, "1?unexplained-memory", "no telling", func(s scene) { s.run(10, 20, 6*gib).Memory = config.Maybe[config.Bytes]{} }},
		{"an exit between two calls", 9, "", "", func(s scene) {
			s.run(10, 20, 6*gib)
			if s.second == 9 {
				s.gpu().Processes = nil
			}
		}},

		{"worst first", 9, "1:device-fault 0:time-sliced 0:bandwidth-bound", "reboot", func(s scene) {
			s.runOn(0, 10, 50, gib)
			s.runOn(0, 11, 50, gib)
			s.GPUs[0].Bandwidth.Value = 90
			s.gpu().Error = "lost: it has fallen off the bus; reboot"
			s.gpu().Fault = monitor.Lost
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			d := watch(NewWindow(), 0, c.seconds, c.change)
			if got := drawn(d); got != c.want || !strings.Contains(fmt.Sprint(d), c.says) {
				t.Errorf("drew %q, want %q saying %q:\n%+v", got, c.want, c.says, d)
			}
		})
	}
}

func TestAWindowCarriesOnFromAnother(t *testing.T) {
	t.Parallel()
	holds := func(s scene) { s.run(10, 0, 20*gib) }
	first := NewWindow()
	second := NewWindow()
	watch(first, 0, 700, holds)
	var past Past
	if stored, err := json.Marshal(first.Past()); err != nil || json.Unmarshal(stored, &past) != nil {
		t.Fatalf("cannot store %v: %v", first.Past(), err)
	}
	second.Recall(past)
	if f, _ := watch(second, 710, 712, holds).Worst("1"); f.Short != "held but idle for 11m52s" {
		t.Errorf("the second window found %+v", f)
	}
	if d := watch(second, 5000, 5000, holds); len(d.Findings) > 0 {
		t.Errorf("after a long gap, in which it may have worked, it still found %+v", d.Findings)
	}
}

func TestABurstOfViewsKeepsTheWindowSmallAndItsPast(t *testing.T) {
	t.Parallel()
	w := NewWindow()
	watch(w, 0, 30, func(scene) {})
	for i := range 1000 {
		w.Add(viewAt(30, 2, func(s scene) { s.Time = s.Time.Add(time.Duration(i) * time.Millisecond) }))
	}
	if n := len(w.views); n > mostViews || w.views[0].Time.After(epoch.Add(2*time.Second)) {
		t.Errorf("the window has %d views, from %v", n, w.views[0].Time)
	}
}

func TestNarrowLeavesOutANeighboursOwnTroubles(t *testing.T) {
	t.Parallel()
	d := watch(NewWindow(), 0, 601, func(s scene) {
		s.runOn(0, 12, 20, 23*gib)
		s.run(10, 0, 8*gib)
		s.claim(1, 2*gib, s.run(11, 90, gib))
		s.gpu().ClockEvents.Value = monitor.Thermal
		s.Host.CPU.Value = 99
	})
	for want, focus := range map[string]Focus{
		"1:throttled :host-pressure": {Labels: []string{"1"}, JobID: 7},
		"1:throttled 1:idle-holder":  {Labels: []string{"1"}, JobID: 8, Waiting: true},
		"0:memory-pressure":          {Labels: []string{"0"}, Idle: true},
	} {
		if got := drawn(d.Narrow(focus)); got != want {
			t.Errorf("%+v sees %q, want %q", focus, got, want)
		}
	}
}

func TestFindingsAreWellFormedWhateverTheReadings(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		percent := rapid.Map(rapid.SampledFrom([]float64{-1, 0, 50, 100}), func(p float64) config.Maybe[float64] {
			return config.Maybe[float64]{Value: max(p, 0), Known: p >= 0}
		})
		w := NewWindow()
		settings := config.Default()
		settings.Diagnose.IdleAfter = time.Second
		for second := range rapid.IntRange(1, 8).Draw(t, "views") {
			w.Add(viewAt(second, rapid.IntRange(2, 3).Draw(t, "gpus"), func(s scene) {
				for pid := range rapid.IntRange(0, 3).Draw(t, "processes") {
					p := s.run(pid+1, 0, config.Bytes(rapid.IntRange(0, 8).Draw(t, "memory"))*gib)
					p.Name = "a\x1b[2Jb\n" + monitor.Text(strings.Repeat("c", 500))
					p.User = "\x07"
					p.Util = percent.Draw(t, "share")
					p.CPU = percent.Draw(t, "cpu")
					p.Visible = rapid.Bool().Draw(t, "visible")
					p.ClaimID = rapid.SampledFrom([]monitor.Text{"", "c"}).Draw(t, "claim")
				}
				s.claim(rapid.IntRange(0, 1).Draw(t, "claimed"), gib)
				s.gpu().Util, s.gpu().Occupancy = percent.Draw(t, "util"), percent.Draw(t, "occupancy")
			}))
		}
		d := w.Findings(settings)
		if !slices.IsSortedFunc(d.Findings, Compare) {
			t.Errorf("not worst first: %s", drawn(d))
		}
		for _, f := range d.Findings {
			all := f.Short + f.Summary + f.Advice
			if f.Short == "" || len(f.Short) >= 30 || len(f.Summary) > 800 || f.Advice == "" || text.Clean(all) != all || strings.Contains(all, "%!") || strings.Contains(all, "NaN") {
				t.Errorf("ill-formed: %+v", f)
			}
		}
	})
}

// BenchmarkSecond is what the dashboard pays each second for 8 GPUs with 8 processes each, all time-sliced.
func BenchmarkSecond(b *testing.B) {
	w := NewWindow()
	second := 0
	for b.Loop() {
		second++
		b.StopTimer()
		view := viewAt(second, 8, func(s scene) {
			for pid := range 64 {
				s.runOn(pid%8, pid+1, 12, gib)
			}
		})
		b.StartTimer()
		w.Add(view)
		w.Findings(config.Default())
	}
}
