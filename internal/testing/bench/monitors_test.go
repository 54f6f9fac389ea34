package bench

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/internal/testing/rig"
)

// busyMachine has 8 GPUs and 64 processes, which hold memory and sleep so that they leave the cores to the monitors.
func busyMachine(b *testing.B) *rig.Machine {
	m := rig.New(b, 81920, 81920, 81920, 81920, 81920, 81920, 81920, 81920)
	m.Configure("")
	var stop []string
	for i := range 64 {
		job := m.Start("sh", "-c", fmt.Sprintf("CUDA_VISIBLE_DEVICES=%d exec gpurig job --mem 4096 --util 10 --work 3600", i%8))
		stop = append(stop, strconv.Itoa(job.Pid))
	}
	rig.Eventually(b, "the processes hold their memory", func() bool {
		used := 0
		for _, gpu := range rig.JSON[machine.View](m, "status").GPUs {
			used += int(gpu.MemoryUsed.Value >> 32)
		}
		return used == 64
	})
	m.Exec("sh", append([]string{"-c", `kill -STOP "$@"`, "sh"}, stop...)...)
	return m
}

func BenchmarkStatus(b *testing.B) {
	needs(b, "gpustat")
	m := busyMachine(b)
	var working []time.Duration
	times := medians(9, func() { m.Run("status") }, func() {
		gpustat := m.Command("gpustat")
		if err := gpustat.Run(); err != nil {
			b.Fatal(err)
		}
		working = append(working, gpustat.ProcessState.UserTime()+gpustat.ProcessState.SystemTime())
	})
	compare("`status`, 8 GPUs and 64 processes", milliseconds(times[0]), "gpustat", milliseconds(times[1]), 1.0/30)
	compare("the same, without gpustat's sleep", milliseconds(times[0]), "gpustat", milliseconds(median(working)), 0)
}

// atRest gives a process's share of a core over some time, and its usage at the end.
func atRest(m *rig.Machine, pid int) (figure, rig.Usage) {
	const settle, span = 5 * time.Second, 30 * time.Second
	time.Sleep(settle)
	before := m.Usage(pid)
	time.Sleep(span)
	after := m.Usage(pid)
	return figure{100 * (after.CPU - before.CPU).Seconds() / span.Seconds(), "% CPU"}, after
}

func BenchmarkDashboard(b *testing.B) {
	needs(b, "gpustat", "nvtop")
	m := busyMachine(b)
	watch := func(program string, args ...string) (cpu, memory, private figure) {
		term := rig.NewTerminal(b, rig.Window{Columns: 200, Rows: 50}, m.Command(program, args...))
		defer term.HangUp()
		term.Await("Simulated")
		cpu, usage := atRest(m, term.Process.Pid)
		return cpu, figure{usage.Resident, "MiB"}, figure{usage.Private, "MiB"}
	}
	cpu, memory, private := watch("cotenant")
	gpustatCPU, gpustatMemory, gpustatPrivate := watch("gpustat", "--interval", "1")
	nvtopCPU, nvtopMemory, _ := watch("nvtop", "--delay", "10")
	compare("the dashboard at 1 Hz", cpu, "gpustat", gpustatCPU, 1.0/4)
	compare("", cpu, "nvtop", nvtopCPU, 0)
	compare("its resident memory", memory, "gpustat", gpustatMemory, 2.0/3)
	compare("", memory, "nvtop", nvtopMemory, 0)
	compare("the part of it that is not shared", private, "gpustat", gpustatPrivate, 0)
}

// The dashboard's own benchmark times the update and the drawing, which a terminal would only blur.
func BenchmarkKeyToRedraw(b *testing.B) {
	test := exec.Command("go", "test", "./ui", "-run", "^$", "-bench", "KeyToFrame")
	test.Dir = rig.Root()
	out, err := test.CombinedOutput()
	keys := regexp.MustCompile(`(\d+) ns/op`).FindAllSubmatch(out, -1)
	if err != nil || len(keys) == 0 {
		b.Fatalf("%v\n%s", err, out)
	}
	slowest := 0
	for _, key := range keys {
		nanoseconds, _ := strconv.Atoi(string(key[1]))
		slowest = max(slowest, nanoseconds)
	}
	bound("key to redraw, 10,000 jobs (the slowest key)", milliseconds(time.Duration(slowest)), 16)
}
