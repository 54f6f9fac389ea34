package monitor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

// A process loads NVML once, so these tests share one machine of eight GPUs, and run one after another.
var gpurig string

func TestMain(m *testing.M) {
	if err := runOnRig(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnRig(m *testing.M) error {
	tools, err := rig.Tools()
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "monitor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	gpurig = filepath.Join(tools, "gpurig")
	if err := os.Setenv("GPURIG", filepath.Join(folder, "gpus")); err != nil {
		return err
	}
	if err := exec.Command(gpurig, strings.Fields("init"+strings.Repeat(" 24576", 8))...).Run(); err != nil {
		return err
	}
	if err := nvml.SetLibraryOptions(nvml.WithLibraryPath(filepath.Join(tools, "libnvidia-ml.so.1"))); err != nil {
		return err
	}
	m.Run()
	return nil
}

// set injects a fault until the test ends.
func set(t testing.TB, gpu int, setting string, value int) {
	t.Helper()
	command := func(value int) {
		if out, err := exec.Command(gpurig, "set", strconv.Itoa(gpu), setting, strconv.Itoa(value)).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	command(value)
	t.Cleanup(func() { command(0) })
}

// startJob returns once the job holds its memory.
func startJob(t testing.TB, gpu int, options string) *exec.Cmd {
	t.Helper()
	job := exec.Command(gpurig, strings.Fields("job "+options)...)
	job.Env = append(os.Environ(), "CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES="+strconv.Itoa(gpu))
	out, _ := job.StdoutPipe()
	if err := job.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { endJob(job) })
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatalf("the job did not start: %v", err)
	}
	return job
}

func endJob(job *exec.Cmd) { _, _ = job.Process.Kill(), job.Wait() }

func open(t testing.TB, interval time.Duration) Source {
	source := Open(interval)
	t.Cleanup(source.Close)
	return source
}

func await(t testing.TB, source Source, what string, holds func(Snapshot) bool) (s Snapshot) {
	t.Helper()
	for timeout := time.After(30 * time.Second); ; {
		select {
		case s = <-source.Snapshots():
			if holds(s) {
				return s
			}
		case <-timeout:
			t.Fatalf("timed out waiting until %s; the last snapshot was %+v", what, s)
		}
	}
}

func refreshed(t testing.TB, source Source, gpu int) GPU {
	t.Helper()
	asked := time.Now()
	source.Refresh()
	return await(t, source, "the refresh is answered", func(s Snapshot) bool { return s.GPUs[gpu].ReadAt.After(asked) }).GPUs[gpu]
}

func TestReadDescribesAProcess(t *testing.T) {
	job := startJob(t, 1, "--mem 3072 --util 35 --work 600")
	gpu := Read().GPUs[1]
	if len(gpu.Processes) != 1 {
		t.Fatalf("processes: %+v", gpu.Processes)
	}
	p := gpu.Processes[0]
	if p.PID != job.Process.Pid || !p.Visible || p.Name != "gpurig" || !strings.HasSuffix(string(p.Command), "--util 35 --work 600") ||
		p.UID != config.Known(os.Getuid()) || p.User == "" || p.Memory != config.Known(3*config.GiB) || p.Util != config.Known(35.0) || p.RAM.Value == 0 {
		t.Errorf("got %+v", p)
	}
	if age := time.Since(p.Started.Value); age < -time.Second || age > time.Minute {
		t.Errorf("it has just started, and its age is %s", age)
	}
	if p.Ancestors[0].PID != os.Getpid() || p.Ancestors[1].PID != os.Getppid() {
		t.Errorf("ancestors: %v", p.Ancestors)
	}
	if p.CPU.Known || p.ChildCPU.Known || gpu.SMActivity.Known || gpu.PCIeSent.Known {
		t.Errorf("one sample cannot give rates: %+v", gpu)
	}
}

func TestRefreshLeavesNoPhantoms(t *testing.T) {
	source := open(t, time.Hour)
	descriptors := func() int { files, _ := os.ReadDir("/proc/self/fd"); return len(files) }
	before := descriptors()
	defer func() {
		if after := descriptors(); after > before+20 {
			t.Errorf("%d descriptors have become %d", before, after)
		}
	}()
	for i := range 200 {
		job := startJob(t, 0, "--mem 2048 --util 60 --work 600")
		if gpu := refreshed(t, source, 0); gpu.MemoryUsed.Value != 2*config.GiB || gpu.Util.Value != 60 || gpu.Processes[0].PID != job.Process.Pid {
			t.Fatalf("job %d has started: %+v", i, gpu)
		}
		endJob(job)
		if gpu := refreshed(t, source, 0); gpu.MemoryUsed != config.Known[config.Bytes](0) || gpu.Util.Value != 0 || len(gpu.Processes) > 0 {
			t.Fatalf("job %d has ended: %+v", i, gpu)
		}
	}
}

func TestRefreshesCarryRatesOver(t *testing.T) {
	startJob(t, 2, "--util 50 --sm 20 --loader 1 --work 600")
	source := open(t, 150*time.Millisecond)
	measured := func(g GPU) bool {
		return g.SMActivity.Value == 10 && g.PCIeSent.Value > 0 && g.Processes[0].CPU.Known && g.Processes[0].ChildCPU.Known
	}
	await(t, source, "the loader's work shows", func(s Snapshot) bool { return measured(s.GPUs[2]) && s.GPUs[2].Processes[0].ChildCPU.Value > 0 })
	for began := time.Now(); time.Since(began) < 400*time.Millisecond; time.Sleep(time.Millisecond) {
		// One tick of CPU time over a millisecond would read as 1,000%.
		if gpu := refreshed(t, source, 2); !measured(gpu) || gpu.Processes[0].ChildCPU.Value > 200 {
			t.Fatalf("after a refresh: %+v", gpu)
		}
	}
}

func TestAFailedGPUBecomesAnErrorRowAndRecovers(t *testing.T) {
	for fault, word := range map[string]string{"lost": "lost:", "hang": "hung:", "no_permission": "not permitted:"} {
		t.Run(fault, func(t *testing.T) {
			source := open(t, time.Hour)
			before := refreshed(t, source, 3)
			set(t, 3, fault, 1)
			source.Refresh()
			row := await(t, source, "it fails", func(s Snapshot) bool { return strings.HasPrefix(string(s.GPUs[3].Error), word) }).GPUs[3]
			if row.UUID != before.UUID || row.Name != before.Name || row.MemoryFree.Known || row.Temperature.Known {
				t.Errorf("it should keep its name and lose its readings: %+v", row)
			}
			began := time.Now()
			refreshes := 50
			for range refreshes {
				if gpu := refreshed(t, source, 4); gpu.Error != "" {
					t.Fatalf("its neighbour: %s", gpu.Error)
				}
			}
			if took := time.Since(began); took >= time.Duration(refreshes)*roundTimeout {
				t.Errorf("every snapshot waited for it: %d took %s", refreshes, took)
			}
			set(t, 3, fault, 0)
			if gpu := refreshed(t, source, 3); gpu.Error != "" || !gpu.MemoryFree.Known {
				t.Errorf("it has not recovered: %+v", gpu)
			}
		})
	}
}

func TestAHangIsDeclaredWithinTwoSeconds(t *testing.T) {
	answered := time.Now()
	for _, interval := range []time.Duration{0, 100 * time.Millisecond, time.Second + samplerLead} {
		p := poller{read: true, answered: answered, asked: answered.Add(interval)}
		if silence := p.hungAt().Sub(answered); silence > 2*time.Second || p.hungAt().Sub(p.asked) < hungCall {
			t.Errorf("asked %s after its last answer, it is hung after %s", interval, silence)
		}
	}
}

func TestASlowGPULagsBehindAndCatchesUp(t *testing.T) {
	source := open(t, time.Hour)
	before := refreshed(t, source, 5)
	set(t, 5, "slow_ms", 60)
	set(t, 5, "hang", 1)
	asked := time.Now()
	source.Refresh()
	s := await(t, source, "the others answer", func(s Snapshot) bool { return s.GPUs[4].ReadAt.After(asked) })
	if gpu := s.GPUs[5]; s.Time.Sub(asked) < hungCall && (!gpu.ReadAt.Before(asked) || gpu.MemoryFree != before.MemoryFree) {
		t.Errorf("until it is called hung, it should keep its last reading: %+v", gpu)
	}
	set(t, 5, "hang", 0)
	await(t, source, "its answer comes unasked", func(s Snapshot) bool { return s.GPUs[5].ReadAt.After(asked) && s.GPUs[5].Error == "" })
}

func TestARefreshIsOwedToAGPUThatWakesDuringIt(t *testing.T) {
	source := open(t, time.Hour)
	refreshed(t, source, 3)
	set(t, 3, "hang", 1)
	refreshed(t, source, 4)
	set(t, 4, "hang", 1) // which keeps the next round waiting
	asked := time.Now()
	source.Refresh()
	set(t, 3, "hang", 0)
	await(t, source, "it is read anew", func(s Snapshot) bool { return s.GPUs[3].ReadAt.After(asked) })
}

func TestAnXidOutlivesTheGPU(t *testing.T) {
	source := open(t, 100*time.Millisecond)
	set(t, 6, "xid", 79)
	await(t, source, "the Xid shows", func(s Snapshot) bool { return s.GPUs[6].Xid.Value.Code == 79 })
	set(t, 6, "xid", 0)
	set(t, 6, "lost", 1)
	s := await(t, source, "it is lost", func(s Snapshot) bool { return s.GPUs[6].Error != "" })
	if s.GPUs[6].Xid.Value.Code != 79 || s.GPUs[7].Xid.Known {
		t.Errorf("Xids: %+v and %+v", s.GPUs[6].Xid, s.GPUs[7].Xid)
	}
}

func TestTheEnergyCounterIsPassedOnAsItIs(t *testing.T) {
	rig.Eventually(t, "the card has used some energy", func() bool { return Read().GPUs[7].Energy.Value > 60 })
	began := time.Now()
	set(t, 7, "reset_energy", 1)
	if energy := Read().GPUs[7].Energy; !energy.Known || energy.Value > 61*time.Since(began).Seconds() {
		t.Errorf("it idles at 60 W and was reset %s ago, and has %+v", time.Since(began), energy)
	}
}

func TestCloseEndsTheStreamAndItsGoroutines(t *testing.T) {
	before := runtime.NumGoroutine()
	set(t, 0, "hang", 1)
	for range 5 {
		source := Open(10 * time.Millisecond)
		source.Refresh()
		source.Close()
		source.Close()
		for s := range source.Snapshots() {
			t.Errorf("a snapshot that was cut short: %+v", s)
		}
	}
	set(t, 0, "hang", 0)
	rig.Eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= before })
}

func fillMachine(b *testing.B) {
	for i := range 64 {
		startJob(b, i%8, "--work 0 --hold 600")
	}
}

func BenchmarkRead(b *testing.B) {
	fillMachine(b)
	for b.Loop() {
		if s := Read(); slices.ContainsFunc(s.GPUs, func(g GPU) bool { return len(g.Processes) != 8 }) {
			b.Fatalf("got %+v", s)
		}
	}
}

// BenchmarkInterval gives the monitor's share of a core at the default interval.
func BenchmarkInterval(b *testing.B) {
	fillMachine(b)
	source := open(b, time.Second)
	await(b, source, "the rates are known", func(s Snapshot) bool { return s.GPUs[0].SMActivity.Known })
	cpu := func() float64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	before := cpu()
	for b.Loop() {
		<-source.Snapshots()
	}
	b.ReportMetric(100*(cpu()-before)/b.Elapsed().Seconds(), "%core")
}

func BenchmarkRefresh(b *testing.B) {
	fillMachine(b)
	source := open(b, time.Second)
	for b.Loop() {
		refreshed(b, source, 7)
	}
}
