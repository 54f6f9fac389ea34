package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

// unevenTasks are 800 run times in seconds, log-normal with a mean of about 0.1.
func unevenTasks() []string {
	random, tasks := rand.New(rand.NewPCG(1, 1)), make([]string, 800)
	for i := range tasks {
		tasks[i] = fmt.Sprintf("%.3f", 0.073*math.Exp(0.8*random.NormFloat64()))
	}
	return tasks
}

// unevenWorker takes a quarter of a second to load, and then keeps its simulated GPU busy for as long as each task says.
const unevenWorker = `#!/bin/sh
sleep 0.25
while read -r seconds; do gpurig job --util 100 --work "$seconds" && echo done >&3; done
`

// BenchmarkMapUneven gives each way of spreading the tasks as a speed-up over map on one GPU. All GPUs are simulated.
func BenchmarkMapUneven(b *testing.B) {
	tasks := unevenTasks()
	ways := map[string]func(m *rig.Machine, gpus int){
		"map": func(m *rig.Machine, _ int) {
			m.Run("map", "--tasks", "tasks", "--results", "out", "--", "./worker")
		},
		"fixed-split": func(m *rig.Machine, gpus int) {
			for i, part := range slices.Collect(slices.Chunk(tasks, len(tasks)/gpus)) {
				m.Write(fmt.Sprint("part", i), strings.Join(part, "\n")+"\n")
			}
			m.Exec("sh", "-c", `for p in part?; do CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=${p#part} ./worker <$p 3>/dev/null & done; wait`)
		},
		// Balanced as well as map is, and with no cost of admission, but it loads for every task.
		"process-per-task": func(m *rig.Machine, gpus int) {
			m.Exec("sh", "-c", fmt.Sprintf(`CUDA_DEVICE_ORDER=PCI_BUS_ID xargs -a tasks -n 1 -P %d --process-slot-var CUDA_VISIBLE_DEVICES sh -c 'echo $0 | ./worker 3>/dev/null'`, gpus))
		},
	}
	measure := func(b *testing.B, way string, gpus int, oneSlow bool) (mean time.Duration) {
		for range b.N {
			m := rig.New(b, slices.Repeat([]int{24576}, gpus)...)
			m.Configure("")
			m.Write("tasks", strings.Join(tasks, "\n"))
			m.Write("worker", unevenWorker)
			if oneSlow {
				m.Exec("gpurig", "set", "0", "speed", "50")
			}
			start := time.Now()
			ways[way](m, gpus)
			mean += time.Since(start) / time.Duration(b.N)
			if finished := m.Stats().Finished; finished != len(tasks) {
				b.Fatalf("%d of %d tasks ran", finished, len(tasks))
			}
		}
		return mean
	}
	var alone time.Duration
	for _, machine := range []struct {
		name    string
		gpus    int
		oneSlow bool
	}{{"4-GPUs", 4, false}, {"8-GPUs", 8, false}, {"4-GPUs-one-at-half-speed", 4, true}} {
		for _, way := range []string{"map", "fixed-split", "process-per-task"} {
			b.Run(machine.name+"/"+way, func(b *testing.B) {
				if alone == 0 {
					alone = measure(b, "map", 1, false)
				}
				took := measure(b, way, machine.gpus, machine.oneSlow)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(alone.Seconds(), "s-on-one-GPU")
				b.ReportMetric(took.Seconds(), "s")
				b.ReportMetric(float64(alone)/float64(took), "speed-up")
			})
		}
	}
}

type mapCost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

// mapEmptyTasks has workers that do nothing but answer.
func mapEmptyTasks(b *testing.B, m *rig.Machine, tasks int, flags ...string) (cost mapCost) {
	m.Exec("sh", "-c", fmt.Sprintf("seq %d > tasks", tasks))
	cmd := m.Command("cotenant", slices.Concat([]string{"map", "--tasks", "tasks", "--results", "out"}, flags, []string{"--", "sh", "-c", "exec cat >&3"})...)
	start := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	// The peak that wait reports would include this process's, from before the exec.
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for ticks := time.Tick(20 * time.Millisecond); cost.wall == 0; {
		select {
		case err := <-ended:
			if cost.wall = time.Since(start); err != nil {
				b.Fatal(err)
			}
		case <-ticks:
			cost.peakMiB = max(cost.peakMiB, highWaterMiB(cmd))
		}
	}
	cost.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if results := m.Exec("sh", "-c", "wc -l < out"); results != strconv.Itoa(tasks) {
		b.Fatalf("%s results for %d tasks", results, tasks)
	}
	return cost
}

func highWaterMiB(cmd *exec.Cmd) (mib float64) {
	status, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(cmd.Process.Pid), "status"))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &mib)
	return mib / 1024
}

// BenchmarkMapThroughput sets map's empty tasks beside xargs, which starts a process for each.
func BenchmarkMapThroughput(b *testing.B) {
	const tasks, xargsTasks = 200_000, 2000
	for _, workers := range []int{1, 4} {
		b.Run(fmt.Sprint(workers, "-workers"), func(b *testing.B) {
			for b.Loop() {
				m := rig.New(b, slices.Repeat([]int{24576}, workers)...)
				m.Configure("")
				cost, start := mapEmptyTasks(b, m, tasks), time.Now()
				m.Exec("sh", "-c", fmt.Sprintf("seq %d | xargs -n 1 -P %d true", xargsTasks, workers))
				rate := tasks / cost.wall.Seconds()
				b.ReportMetric(rate, "tasks/s")
				b.ReportMetric(tasks/cost.cpu.Seconds(), "tasks/CPU-s")
				b.ReportMetric(rate/(xargsTasks/time.Since(start).Seconds()), "times-xargs")
			}
		})
	}
}

// BenchmarkMapMemory gives map's peak resident memory, in a first run and in resuming one that was nine tenths done.
func BenchmarkMapMemory(b *testing.B) {
	for _, tasks := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(tasks, "-tasks"), func(b *testing.B) {
			for b.Loop() {
				m := rig.New(b, 24576, 24576)
				m.Configure("")
				b.ReportMetric(mapEmptyTasks(b, m, tasks).peakMiB, "MiB")
				m.Exec("sed", "-i", "0~10d", "out")
				b.ReportMetric(mapEmptyTasks(b, m, tasks, "--resume").peakMiB, "MiB-resuming")
			}
		})
	}
}
