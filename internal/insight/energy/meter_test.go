package energy

import (
	"flag"
	"math"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a -rapid.seed flag still wins
		panic(err)
	}
	os.Exit(m.Run())
}

var unknown config.Maybe[float64]

// card works for these claims, at these utilisations. The empty ID is an outsider.
func card(counter, watts float64, work map[string]float64) machine.GPU {
	gpu := machine.GPU{Reading: monitor.Reading{UUID: "GPU-0", Energy: config.Known(counter), Power: config.Known(watts), Util: config.Known(0.0)}}
	for id, util := range work {
		gpu.Util.Value += util
		gpu.Processes = append(gpu.Processes, machine.Process{Process: monitor.Process{Visible: true, Util: config.Known(util)}, ClaimID: monitor.Text(id)})
		if id != outsiders {
			gpu.Claims = append(gpu.Claims, machine.Claim{ID: id, Use: config.Known(config.GiB)})
		}
	}
	return gpu
}

func viewAt(seconds float64, gpus ...machine.GPU) machine.View {
	return machine.View{System: monitor.System{Time: time.Unix(1e9, 0).Add(time.Duration(seconds * 1e9))}, GPUs: gpus}
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-6*max(1, b) }

func TestSplit(t *testing.T) {
	t.Parallel()
	alone := map[string]float64{"a": 80}
	for _, c := range []struct {
		name          string
		before, after machine.GPU
		seconds       float64
		change        func(*machine.GPU)
		want          Use
		wantA         float64
	}{
		{"by use", card(0, 300, map[string]float64{"a": 60, "b": 20, "": 20}), card(300, 300, map[string]float64{"a": 60, "b": 20, "": 20}), 1, nil, Use{240, 60, 0}, 180},
		{"held but idle", card(0, 30, map[string]float64{"a": 0}), card(30, 30, map[string]float64{"a": 0}), 1, nil, Use{Idle: 30}, 0},
		{"a job that ended", card(0, 270, alone), card(150, 30, nil), 1, nil, Use{135, 0, 15}, 135},
		{"a reset", card(9e6, 300, alone), card(5, 300, alone), 2, nil, Use{Claims: 600}, 600},
		{"a jump", card(0, 300, alone), card(9e6, 300, alone), 2, nil, Use{Claims: 600}, 600},
		{"a gap", card(0, 300, alone), card(1e6, 300, alone), 3600, nil, Use{Claims: 1e6}, 1e6},
		{"no counter", card(0, 200, alone), card(0, 300, alone), 2, func(g *machine.GPU) { g.Energy = unknown }, Use{Claims: 500}, 500},
		{"no counter, and a gap", card(0, 200, alone), card(0, 300, alone), 3600, func(g *machine.GPU) { g.Energy = unknown }, Use{}, 0},
		{"no shares", card(0, 300, map[string]float64{"a": 60, "": 20}), card(300, 300, map[string]float64{"a": 60, "": 20}), 1, func(g *machine.GPU) {
			g.Processes[0].Util, g.Processes[1].Util = unknown, unknown
		}, Use{150, 150, 0}, 150},
		{"load credited to nobody", card(0, 300, map[string]float64{"a": 0}), card(300, 300, map[string]float64{"a": 0}), 1, func(g *machine.GPU) {
			g.Processes = append(g.Processes, machine.Process{Process: monitor.Process{Visible: true, Graphics: true, Util: config.Known(10.0)}})
			g.Util.Value = 100
			g.Uncredited = 90
		}, Use{270, 30, 0}, 270},
		{"a client of MPS", card(0, 300, alone), card(300, 300, alone), 1, func(g *machine.GPU) {
			g.Processes = append(g.Processes, machine.Process{Process: monitor.Process{Visible: true, MPSServer: true, Util: g.Util}})
			g.Processes[0].Util = unknown
		}, Use{Claims: 300}, 300},
		{"a container", card(0, 300, alone), card(300, 300, alone), 1, func(g *machine.GPU) {
			g.Processes[0].ClaimID = ""
			g.Processes[0].Visible = false
			g.Claims[0].Use.Known = false
		}, Use{Claims: 300}, 300},
	} {
		if c.change != nil {
			c.change(&c.before)
			c.change(&c.after)
		}
		var meter Meter
		meter.Add(viewAt(0, c.before))
		split := meter.Add(viewAt(c.seconds, c.after))
		got := split.Cards["GPU-0"]
		a, known := split.Claims["a"]
		if !known || !near(a, c.wantA) || !near(got.Claims, c.want.Claims) || !near(got.Outsiders, c.want.Outsiders) || !near(got.Idle, c.want.Idle) {
			t.Errorf("%s: got %+v, want %+v with %v for a", c.name, split, c.want, c.wantA)
		}
	}
}

func TestSlicesShareTheirCardBySize(t *testing.T) {
	t.Parallel()
	partitioned := func(counter float64) []machine.GPU {
		gpus := []machine.GPU{card(counter, 300, nil), card(counter, 300, map[string]float64{"a": 0}), card(counter, 300, map[string]float64{"b": 0}), card(counter, 300, nil)}
		gpus[0].Partitioned, gpus[0].Util = true, unknown
		for i, size := range []config.Bytes{40, 20, 20} {
			slice := &gpus[i+1]
			slice.UUID = "MIG"
			slice.Slice = config.Known(i)
			slice.MemoryTotal = config.Known(size * config.GiB)
			slice.Util = unknown
			for j := range slice.Processes {
				slice.Processes[j].Util = unknown
			}
		}
		return gpus
	}
	var meter Meter
	meter.Add(viewAt(0, partitioned(0)...))
	if split := meter.Add(viewAt(1, partitioned(300)...)); len(split.Cards) != 1 || !near(split.Claims["a"], 200) || !near(split.Claims["b"], 100) {
		t.Errorf("got %+v, want 200 J for a and 100 J for b", split)
	}
}

func TestEveryJouleOfTheCounterGoesSomewhereOnce(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var meter Meter
		var seconds, counter, counted float64
		meter.Add(viewAt(0, card(0, 30, nil)))
		for range rapid.IntRange(1, 30).Draw(t, "views") {
			step := rapid.SampledFrom([]float64{0, 0.001, 1, 900}).Draw(t, "step")
			watts := rapid.Float64Range(0, 700).Draw(t, "watts")
			seconds += step
			counter += step * watts
			work := rapid.MapOf(rapid.SampledFrom([]string{"", "a", "b"}), rapid.SampledFrom([]float64{0, 1, 33})).Draw(t, "work")
			split := meter.Add(viewAt(seconds, card(counter, watts, work)))
			counted += split.Claims["a"] + split.Claims["b"] + split.Cards["GPU-0"].Outsiders + split.Cards["GPU-0"].Idle
		}
		if !near(counted, counter) {
			t.Errorf("counted %v J of %v", counted, counter)
		}
	})
}
