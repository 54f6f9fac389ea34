package hardware

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

var gpuFlag = flag.Int("gpu", -1, "the index of an idle GPU that the hardware test may fill for a few minutes")

const settings = "[monitor]\ninterval = '200ms'\n[admission]\nutil_window = '1s'\nlinger = '500ms'\n[diagnose]\nidle_after = '1s'\n"

var scenarios = []struct {
	name string
	run  func(*bench)
}{
	{"readings", readings}, {"late allocation", lateAllocation}, {"overrun", overrun}, {"busy outsider", busyOutsider},
	{"findings", findings}, {"energy", energy}, {"gain from sharing", gainFromSharing},
	{"cap counts", capCounts}, {"cap grows", capGrows}, {"cap refuses", capRefuses}, {"cap takes room back", capTakesRoomBack},
}

func TestCard(t *testing.T) {
	smi, err := exec.LookPath("nvidia-smi")
	if err != nil || exec.Command(smi, "--list-gpus").Run() != nil {
		t.Skip("skipped: this machine has no NVIDIA card, or no nvidia-smi that works")
	}
	if *gpuFlag < 0 {
		t.Skip("skipped: name an idle GPU that it may fill, as in `go test -v ./internal/testing/hardware -run TestCard -gpu 0`")
	}
	load := buildLoad(t)
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			m := rig.New(t)
			m.Env = append(m.Env, "LD_LIBRARY_PATH="+os.Getenv("LD_LIBRARY_PATH"))
			scenario.run(newBench(t, m, *gpuFlag, smi, load, 3*time.Second))
		})
	}
}

func TestTheSameScenariosOnTheRig(t *testing.T) {
	load := buildLoad(t)
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 24576)
			tools, _ := rig.Tools() // New has checked it
			scenario.run(newBench(t, m, 0, tools+"/cuda/nvidia-smi", load, time.Second))
		})
	}
}

func buildLoad(t *testing.T) string {
	load := filepath.Join(t.TempDir(), "load")
	if out, err := exec.Command("cc", "-O1", "-Wall", "testdata/load.c", "-o", load, "-ldl").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return load
}

// A bench is one idle GPU, with a queue of its own.
type bench struct {
	*testing.T
	m         *rig.Machine
	smi, load string
	index     int
	idle      machine.GPU
	// beat is the scenarios' unit of time. A real card gets a longer one, because a context takes a while to make.
	beat            time.Duration
	roundsPerSecond float64
}

func newBench(t *testing.T, m *rig.Machine, index int, smi, load string, beat time.Duration) *bench {
	b := &bench{T: t, m: m, smi: smi, load: load, index: index, beat: beat}
	m.Configure(settings)
	b.awaitIdle()
	if b.idle.Partitioned || b.idle.Unified {
		t.Skip("skipped: the scenarios need a whole card with memory of its own")
	}
	m.Env = append(m.Env, "CUDA_VISIBLE_DEVICES="+b.idle.UUID) // which also keeps queued jobs to it
	var err error
	if b.roundsPerSecond, err = strconv.ParseFloat(m.Exec(load), 64); err != nil {
		t.Fatal(err)
	}
	b.awaitIdle()
	return b
}

func (b *bench) awaitIdle() {
	b.Helper()
	rig.Eventually(b, fmt.Sprintf("GPU %d is idle", b.index), func() bool {
		b.idle = b.gpu()
		computes := slices.ContainsFunc(b.idle.Processes, func(p machine.Process) bool { return !p.Graphics })
		return !computes && b.idle.Util.Value <= 10 && b.idle.MemoryUsed.Value <= config.GiB
	})
}

func (b *bench) gpu(options ...string) machine.GPU {
	b.Helper()
	for _, gpu := range rig.JSON[machine.View](b.m, append([]string{"status"}, options...)...).GPUs {
		if gpu.Index == b.index && gpu.Error == "" {
			return gpu
		}
	}
	b.Fatalf("GPU %d cannot be read:\n%s", b.index, b.m.Run("status"))
	return machine.GPU{}
}

// A work is what one CUDA process does.
type work struct {
	delay, length, hold time.Duration
	memory, grow        config.Bytes
	duty                float64 // the share of its length in which a kernel runs; all of it by default
	blocks              int
	way                 way
	cued                bool // it waits for the cue before it grows
}

// A way is how the load allocates, by its number there.
type way int

const (
	plain way = iota
	pooled
	mapped
)

func (w way) String() string { return [...]string{"cuMemAlloc", "cuMemAllocAsync", "cuMemCreate"}[w] }

func (b *bench) command(w work) []string {
	const step = 100 * time.Millisecond
	if w.duty == 0 {
		w.duty = 1
	}
	program := []string{b.load, "--way", strconv.Itoa(int(w.way))}
	if w.cued {
		program = append(program, "--cue", "1")
	}
	return append(program, strings.Fields(fmt.Sprintf("--delay %f --mem %d --grow %d --rounds %.0f --steps %d --pause %f --hold %f --blocks %d",
		w.delay.Seconds(), max(w.memory/config.MiB, 16), w.grow/config.MiB, b.roundsPerSecond*step.Seconds()*w.duty,
		w.length/step, step.Seconds()*(1-w.duty), w.hold.Seconds(), w.blocks))...)
}

// start runs a process outside the queue.
func (b *bench) start(w work) *os.Process {
	command := b.command(w)
	return b.m.Start(command[0], command[1:]...)
}

func (b *bench) add(w work, flags ...string) string {
	b.Helper()
	return b.m.Run(slices.Concat([]string{"add"}, flags, []string{"--"}, b.command(w))...)
}

func (b *bench) show(id string) api.Job { return rig.JSON[api.Job](b.m, "show", id) }

// finish waits until the jobs have all succeeded.
func (b *bench) finish(ids ...string) (jobs []api.Job) {
	b.Helper()
	b.m.Run(append([]string{"wait", "--timeout", "3m"}, ids...)...)
	for _, id := range ids {
		jobs = append(jobs, b.show(id))
	}
	return jobs
}

// share is a part of the idle GPU's room, in whole MiB.
func (b *bench) share(part float64) config.Bytes {
	return config.Bytes(part*float64(b.idle.Room.Value/config.MiB)) * config.MiB
}

// ask gives nvidia-smi's rows.
func (b *bench) ask(query string) (rows [][]string) {
	b.Helper()
	for line := range strings.Lines(b.m.Exec(b.smi, "--id="+b.idle.UUID, query, "--format=csv,noheader,nounits")) {
		rows = append(rows, strings.Split(strings.TrimSpace(line), ", "))
	}
	return rows
}

func (b *bench) findingKinds() (kinds []string) {
	var answer struct{ Findings []struct{ Kind string } }
	if err := json.Unmarshal([]byte(b.m.Try("cotenant", "why", "--gpu", b.idle.UUID, "--json").Stdout), &answer); err != nil {
		b.Fatal(err)
	}
	for _, finding := range answer.Findings {
		kinds = append(kinds, finding.Kind)
	}
	return kinds
}
