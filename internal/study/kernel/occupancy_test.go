package kernel

import (
	"encoding/csv"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a -rapid.seed flag still wins
		panic(err)
	}
	os.Exit(m.Run())
}

type record map[string]string

func (r record) int(column string) int {
	n, err := strconv.Atoi(r[column])
	if err != nil {
		panic(column + ": " + err.Error())
	}
	return n
}

func readCSV(t *testing.T, path string) (records []record) {
	t.Helper()
	rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(path))))).ReadAll())
	for _, row := range rows[1:] {
		r := record{}
		for i, column := range rows[0] {
			r[column] = row[i]
		}
		records = append(records, r)
	}
	return records
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLimitsAreThoseOfTheDeviceTable(t *testing.T) {
	t.Parallel()
	devices := readCSV(t, "testdata/devices.csv")
	if len(devices) != len(architectures) {
		t.Errorf("%d devices, %d architectures", len(devices), len(architectures))
	}
	for _, device := range devices {
		arch := must(ParseArch(device["cc"]))
		for column, got := range map[string]int{
			"max_threads_per_block": MaxThreads, "max_warps_per_sm": arch.MaxWarps, "max_blocks_per_sm": arch.maxBlocks,
			"regs_per_sm": registerFile, "regs_per_block": registerFile, "reg_alloc_unit": registerUnit, "sub_partitions": arch.partitions,
			"smem_per_sm": arch.sharedMemory, "smem_per_block": defaultSharedMemory, "smem_per_block_optin": arch.MaxBlockMemory,
			"smem_reserved_per_block": arch.reservedMemory, "smem_alloc_unit": arch.memoryUnit,
		} {
			if want := device.int(column); got != want {
				t.Errorf("%s: %s is %d, want %d", arch, column, got, want)
			}
		}
	}
}

func TestOccupancyMatchesNVIDIAsCalculator(t *testing.T) {
	t.Parallel()
	rows := readCSV(t, "testdata/oracle.csv")
	if len(rows) != 3000 {
		t.Fatalf("%d rows", len(rows))
	}
	for _, row := range rows {
		arch := must(ParseArch(row["cc"]))
		block := Block{row.int("threads"), row.int("regs"), row.int("static_smem"), row.int("dynamic_smem"), 1}
		got := arch.Occupancy(block)
		var limiters []string
		for _, resource := range got.Limiters() {
			limiters = append(limiters, resource.Key())
		}
		if got.Blocks != row.int("blocks_per_sm") || strings.Join(limiters, "|") != row["limiter"] {
			t.Errorf("%v: got %d blocks, limited by %v", row, got.Blocks, limiters)
		}
		for resource := range Barriers {
			want := row.int("lim_" + resource.Key())
			if want < 0 {
				want = Unlimited
			}
			if got.Limits[resource] != want {
				t.Errorf("%v: %s allow %d blocks", row, resource, got.Limits[resource])
			}
		}
		if explained := len(arch.Obstacles(block)) > 0; explained != (got.Blocks == 0) {
			t.Errorf("%v: obstacles %q", row, arch.Obstacles(block))
		}
	}
}

func TestBarriersLimitFromHopperOn(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]int{"sm_80": 32, "sm_89": 24, "sm_90": 4, "sm_100": 4, "sm_120": 1} {
		if got := must(ParseArch(name)).Occupancy(Block{Threads: 32, Barriers: 16}).Blocks; got != want {
			t.Errorf("%s holds %d blocks of 16 barriers, want %d", name, got, want)
		}
	}
}

func TestParseArch(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]int{
		"sm_86": 86, "SM86": 86, "8.6": 86, "86": 86, "compute_86": 86, "sm_90a": 90, "sm_100f": 100, "12.0": 120,
		"": 0, "sm_52": 0, "1.20": 0, "8": 0, "ampere": 0, "sm_-86": 0,
	} {
		if got, err := ParseArch(name); got.Capability != want || (err == nil) != (want != 0) {
			t.Errorf("ParseArch(%q) = %v, %v", name, got, err)
		}
	}
}

func anyArch(t *rapid.T) Arch { return rapid.SampledFrom(architectures[:]).Draw(t, "arch") }

func anyBlock(t *rapid.T, arch Arch) Block {
	return Block{
		Threads: rapid.IntRange(1, MaxThreads).Draw(t, "threads"), Regs: rapid.IntRange(1, MaxRegs).Draw(t, "regs"),
		StaticMemory: rapid.IntRange(0, arch.MaxBlockMemory/2).Draw(t, "smem"), Barriers: 1,
	}
}

func TestGainsAreRealAndSmallest(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		arch := anyArch(t)
		block := anyBlock(t, arch)
		warps := arch.Occupancy(block).Warps
		gains := arch.Gains(block)
		for _, gain := range gains {
			if arch.Occupancy(gain.To).Warps <= warps {
				t.Fatalf("%s gains nothing", gain)
			}
		}
		beaten := func(trial Block) {
			rival := Gain{From: block, To: trial}
			if arch.Occupancy(trial).Warps > warps && (len(gains) == 0 || rival.size() < gains[0].size()) {
				t.Fatalf("%s is smaller than %v", rival, gains)
			}
		}
		for threads := WarpSize; threads <= MaxThreads; threads += WarpSize {
			trial := block
			trial.Threads = threads
			beaten(trial)
		}
		for trial := block; trial.Regs > 0; trial.Regs-- {
			for bytes := 0; bytes < block.SharedMemory(); bytes += 4096 {
				beaten(trial.WithSharedMemory(bytes))
			}
			beaten(trial)
		}
	})
}

func TestGainCutsBothResourcesThatLimit(t *testing.T) {
	t.Parallel()
	gains := must(ParseArch("sm_86")).Gains(Block{Threads: 256, Regs: 64, StaticMemory: 4096, DynamicMemory: 20480})
	const want = "48 registers (16 fewer) and 19456 bytes of shared memory (5120 fewer)"
	if len(gains) == 0 || gains[0].String() != want || gains[0].To.StaticMemory != 4096 {
		t.Errorf("got %q", gains)
	}
}
