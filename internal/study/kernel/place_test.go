package kernel

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func launch(arch string, sms int, kernels ...string) Launch {
	l := Launch{Arch: must(ParseArch(arch)), SMs: sms}
	for _, k := range kernels {
		l.Grids = append(l.Grids, must(ParseGrid(k)))
	}
	return l
}

func TestThePapersCases(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		launch Launch
		want   []int32
	}{
		{launch("sm_61", 5, "4x256,on=1-4", "3x160"), []int32{0, 0, 1}},
		{launch("sm_61", 5, "4x1024,on=1-4", "3x32"), []int32{0, 0, 1}},
		{launch("sm_61", 5, "4x1024,on=1-4", "3x33"), []int32{0, 0, 0}},
		{launch("sm_75", 68, "67x512", "8x33"), []int32{67, 67, 67, 67, 67, 67, 67, 67}},
		{launch("sm_75", 68, "67x512", "8x32"), []int32{67, 0, 2, 4, 6, 8, 10, 12}},
	} {
		if got := must(c.launch.Place(MostRoom)).Kernels[1].SMs; !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.launch.Grids, got, c.want)
		}
	}
}

func TestCliffs(t *testing.T) {
	t.Parallel()
	for second, want := range map[string]Cliff{
		"8x33": {1, 32, "with 32 threads in B's blocks instead of 33, A and B share 7 SMs"},
		"8x32": {1, 33, "with 33 threads in B's blocks instead of 32, A and B share no SM"},
	} {
		if got := launch("sm_75", 68, "67x512", second).Cliffs(); len(got) == 0 || got[0] != want {
			t.Errorf("%s: got %v", second, got)
		}
	}
	for _, calm := range []Launch{launch("sm_75", 68, "68x256", "68x256"), launch("sm_75", 68, "8x1024", "8x32"), launch("sm_75", 68, "8x33")} {
		if got := calm.Cliffs(); len(got) > 0 {
			t.Errorf("%v: got %v", calm.Grids, got)
		}
	}
}

func TestMeasuredLaunches(t *testing.T) {
	t.Parallel()
	data := os.Getenv("COTENANT_DATA")
	if data == "" {
		t.Skip("$COTENANT_DATA does not name the folder of the measured placements")
	}
	runs := map[string][]record{}
	for _, row := range readCSV(t, filepath.Join(data, "placement", "placements.csv")) {
		name := row["gpu"] + " run " + row["run"]
		runs[name] = append(runs[name], row)
	}
	if len(runs) != 88 {
		t.Fatalf("%d launches", len(runs))
	}
	inOrder := 0
	for name, rows := range runs {
		l := launch(rows[0]["cc"], rows[0].int("sms"))
		for _, row := range rows {
			l.Grids = append(l.Grids, must(ParseGrid(row["blocks"]+"x"+row["threads"]+",regs="+row["regs"]+",smem="+row["smem"])))
		}
		if !l.Arch.Measured() {
			t.Errorf("%s is not marked as measured", l.Arch)
		}
		same := true
		for k, placed := range must(l.Place(MostRoom)).Kernels {
			var measured []int32
			for sm := range strings.FieldsSeq(rows[k]["smids_by_block"]) {
				measured = append(measured, int32(must(strconv.Atoi(sm))))
			}
			same = same && slices.Equal(placed.SMs, measured)
			if !slices.Equal(slices.Sorted(slices.Values(placed.SMs)), slices.Sorted(slices.Values(measured))) {
				t.Errorf("%s, kernel %d:\n got %v\nwant %v", name, k, placed.SMs, measured)
			}
		}
		if same {
			inOrder++
		}
	}
	t.Logf("%d of %d launches also match block by block", inOrder, len(runs))
}

func TestLeftoverKeepsASmallKernelBehindALargeOne(t *testing.T) {
	t.Parallel()
	// B would fit beside A's first blocks, and must still wait until A's last has been placed.
	p := must(launch("sm_86", 2, "3x1024", "1x32").Place(MostRoom))
	want := []Placed{{[]int32{0, 1, 0}, []int32{1, 1, 2}}, {[]int32{1}, []int32{2}}}
	if !reflect.DeepEqual(p.Kernels, want) || p.Waves != 2 || p.Kernels[0].Waiting() != 1 {
		t.Errorf("got %v in %d waves", p.Kernels, p.Waves)
	}
}

func TestRoundRobinTakesTheNextSMWithRoom(t *testing.T) {
	t.Parallel()
	got := must(launch("sm_61", 4, "2x1024,on=1", "5x160").Place(RoundRobin)).Kernels[1].SMs
	if want := []int32{0, 2, 3, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Replays a placement block by block, with the policy as the paper states it.
func TestEveryBlockGoesWhereThereIsMostRoom(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		l := Launch{Arch: anyArch(t), SMs: rapid.IntRange(1, 9).Draw(t, "sms")}
		for range rapid.IntRange(1, 4).Draw(t, "kernels") {
			if block := anyBlock(t, l.Arch); len(l.Arch.Obstacles(block)) == 0 {
				l.Grids = append(l.Grids, Grid{Blocks: rapid.IntRange(1, 60).Draw(t, "blocks"), Block: block})
			}
		}
		g := newGPU(l.Arch, l.SMs)
		wave := int32(1)
		for k, placed := range must(l.Place(MostRoom)).Kernels {
			d := l.Arch.demand(l.Grids[k].Block)
			roomiest := func() int {
				return slices.MaxFunc(g.order, func(a, b int) int { return g.sms[a].room(d) - g.sms[b].room(d) })
			}
			for block := range l.Grids[k].Blocks {
				if g.sms[roomiest()].room(d) == 0 {
					g.emptyAll()
					wave++
				}
				want := roomiest()
				if int(placed.SMs[block]) != want || placed.Waves[block] != wave {
					t.Fatalf("kernel %d, block %d: SM %d in wave %d, want %d in %d", k, block, placed.SMs[block], placed.Waves[block], want, wave)
				}
				g.sms[want].take(d)
				if sm := g.sms[want]; min(sm.warps, sm.blocks, sm.memory, sm.barriers, slices.Min(sm.registers[:])) < 0 {
					t.Fatalf("SM %d is overdrawn: %+v", want, sm)
				}
			}
		}
	})
}

func TestImpossibleLaunchesAreExplained(t *testing.T) {
	t.Parallel()
	for want, l := range map[string]Launch{
		"at most 1024 threads":        launch("sm_86", 4, "1x1025"),
		"at most 255 registers":       launch("sm_86", 4, "1x32,regs=256"),
		"allotted 73728 registers":    launch("sm_86", 4, "1x1024,regs=65"),
		"at most 101376 bytes":        launch("sm_86", 4, "1x32,smem=100K"),
		"numbered 0 to 3":             launch("sm_86", 4, "1x32,on=4"),
		"SM 2 has no room for block":  launch("sm_86", 4, "2x1024,on=2"),
		"put it before":               launch("sm_86", 4, "1x32", "1x32,on=0"),
		"1 to 1024 SMs, not 0":        launch("sm_86", 0, "1x32"),
		"27 kernels are too many":     launch("sm_86", 4, slices.Repeat([]string{"1x32"}, 27)...),
		"10000001 blocks are too man": launch("sm_86", 4, "10000000x32", "1x32"),
	} {
		if _, err := l.Place(MostRoom); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseGrid(t *testing.T) {
	t.Parallel()
	for spelled, want := range map[string]string{
		"8x33,regs=32,smem=0": "8x33", "8 X 33, Regs=64, smem=4K,": "8x33,regs=64,smem=4096", "8×33": "8x33",
		"4x1,on=0+1+2+6-7": "4x1,on=0-2+6-7",
		"8":                "write BLOCKSxTHREADS", "8x16x16": "write BLOCKSxTHREADS", "0x32": "at least 1", "8x": "not a whole number of threads",
		"8x32,reg=1": `unknown option "reg"`, "8x32,regs=-1": "at least 0", "8x32,smem=1.5": "not a whole number of bytes",
		"8x32,on=4-1": "on= takes", "99999999999999999999x1": "too many blocks",
	} {
		grid, err := ParseGrid(spelled)
		if (err == nil && grid.String() != want) || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("ParseGrid(%q) = %v, %v; want %q", spelled, grid, err, want)
		}
	}
}

func FuzzParseGrid(f *testing.F) {
	for _, seed := range []string{"8x33", "4x256,regs=64,smem=4K,on=1-4+7", "1x1024,regs=0", "x,="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spelled string) {
		grid, err := ParseGrid(spelled)
		if err != nil {
			return
		}
		if back, err := ParseGrid(grid.String()); err != nil || !reflect.DeepEqual(back, grid) {
			t.Fatalf("%v reads back as %v, %v", grid, back, err)
		}
		grid.Blocks = min(grid.Blocks, 100)
		if p, err := (Launch{architectures[0], 8, []Grid{grid}}).Place(MostRoom); err == nil && len(p.Kernels[0].SMs) != grid.Blocks {
			t.Fatalf("%v: %d blocks placed", grid, len(p.Kernels[0].SMs))
		}
	})
}

func BenchmarkPlaceAMillionBlocks(b *testing.B) {
	l := launch("sm_90", 132, "500000x256", "500000x96,regs=80")
	for b.Loop() {
		must(l.Place(MostRoom))
	}
}
