package history

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/energy"
	"cotenant/monitor"
)

var epoch = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

func after(d time.Duration) time.Time { return epoch.Add(d) }

// viewAt has GPUs that draw 100 W, each with one process that is busy on the CPU.
func viewAt(d time.Duration, gpus, pid int, util float64) machine.View {
	view := machine.View{System: monitor.System{Time: after(d), Host: monitor.Host{CPUs: 8, CPU: config.Known(12.5)}}}
	for i := range gpus {
		view.GPUs = append(view.GPUs, machine.GPU{
			Reading: monitor.Reading{
				Index: i, UUID: fmt.Sprint("GPU-", i), Util: config.Known(util), Power: config.Known(100.0),
				MemoryUsed: config.Known(8 * config.GiB), MemoryFree: config.Known(16 * config.GiB),
			},
			Processes: []machine.Process{{Process: monitor.Process{
				PID: pid + i, Visible: true, User: "ada", Name: "train\x1b[2J.py",
				Memory: config.Known(8 * config.GiB), Util: config.Known(util), CPU: config.Known(100.0),
			}}},
		})
	}
	return view
}

// direct records with no goroutine between, since simulated time would outrun one.
func direct(t testing.TB, interval time.Duration) (config.Paths, *sampler) {
	paths := config.Paths{State: t.TempDir()}
	settings := config.Default()
	settings.Monitor.Interval = interval
	return paths, &sampler{settings: settings, window: diagnose.NewWindow(), emit: func(tier int, r Record) {
		if err := tiers[tier].append(folder(paths), r); err != nil {
			t.Fatal(err)
		}
	}}
}

func read(t testing.TB, paths config.Paths, from, to, resolution time.Duration) (records []Record, covered time.Duration) {
	t.Helper()
	records, err := Read(paths, after(from), after(to), resolution)
	if err != nil {
		t.Fatal(err)
	}
	for i, r := range records {
		covered += r.Span()
		if i > 0 && r.From.Before(records[i-1].To) {
			t.Fatalf("the record from %v overlaps the one before", r.From)
		}
	}
	return records, covered
}

func TestEveryResolutionTellsTheSameStory(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	const span = 25*time.Minute + 30*time.Second
	for d := time.Duration(0); d <= span; d += time.Second {
		util := 80.0
		if d/time.Minute == 12 && d/time.Second%2 == 0 {
			util = 0
		}
		s.add(viewAt(d, 1, 10, util))
	}
	// Nothing is flushed, as with a daemon that still runs or was killed.
	for resolution, most := range map[time.Duration]int{0: 160, time.Minute: 30, time.Hour: 10} {
		records, covered := read(t, paths, 0, span, resolution)
		sum := Merge(records)
		gpu := sum.GPUs[0]
		if len(records) > most || covered != span || gpu.Busy != span-30*time.Second {
			t.Errorf("at %v: %d records cover %v, busy for %v", resolution, len(records), covered, gpu.Busy)
		}
		if math.Abs(gpu.Energy.Total()-100*span.Seconds()) > 1 || math.Abs(gpu.Energy.Idle-3000) > 1 || math.Abs(gpu.Means[Util]-78.43) > 0.02 {
			t.Errorf("at %v: energy is %+v, and the means are %v", resolution, gpu.Energy, gpu.Means)
		}
		if len(gpu.Tenants) != 1 || gpu.Tenants[0].Name != "train.py" {
			t.Errorf("at %v: tenants are %+v", resolution, gpu.Tenants)
		}
		if len(sum.Findings) != 1 || sum.Findings[0].Kind != diagnose.InputStarved || (sum.Findings[0].Lasted-150*time.Second).Abs() > 10*time.Second {
			t.Errorf("at %v: findings are %+v, want starving, from half a minute into it until two after", resolution, sum.Findings)
		}
	}
	for d, findings := range map[time.Duration]int{11 * time.Minute: 0, 12*time.Minute + 55*time.Second: 1, span + 5*time.Second: 0} {
		if r, found, err := At(paths, after(d)); err != nil || !found || len(r.Findings) != findings {
			t.Errorf("at %v: %+v, %v, %v", d, r, found, err)
		}
	}
	if _, found, _ := At(paths, after(span+time.Minute)); found {
		t.Error("there is a record of a time after the last view")
	}
	records, _ := read(t, paths, 0, span, time.Minute)
	series := Series(records, "0", Util, after(11*time.Minute), after(31*time.Minute), 20)
	if series[3] != config.Known(80.0) || math.Abs(series[1].Value-40) > 2 || series[19].Known {
		t.Errorf("the series is %v", series)
	}
}

func TestAShortJobIsOnDiskAtOnce(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	for second, pid := range []int{1, 1, 1, 2, 2, 3, 3} {
		s.add(viewAt(time.Duration(second)*time.Second, 1, pid, 50))
	}
	if r, found, _ := At(paths, after(3*time.Second)); !found || len(r.GPUs[0].Tenants) != 1 || r.GPUs[0].Tenants[0].PID != 2 {
		t.Errorf("the record of its time is %+v", r)
	}
}

func TestACardIsBusyWhileASliceIs(t *testing.T) {
	t.Parallel()
	view := viewAt(0, 3, 10, 0)
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		gpu.Index = 0
		gpu.Util.Known = false
		gpu.Partitioned = i == 0
		gpu.Slice = config.Maybe[int]{Value: i - 1, Known: i > 0}
	}
	view.GPUs[0].Processes, view.GPUs[1].Processes = nil, nil
	if gpus := sampleOf(view, epoch, after(1), energy.Split{}, nil).GPUs; gpus[0].Busy != 1 || gpus[1].Busy != 0 || gpus[2].Busy != 1 {
		t.Errorf("got %+v", gpus)
	}
}

func TestGapsAndAClockSetBackAreNotCounted(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	for _, start := range []time.Duration{0, time.Hour, 30 * time.Second} {
		for d := time.Duration(0); d <= time.Minute; d += time.Second {
			s.add(viewAt(start+d, 1, 10, 50))
		}
	}
	s.flush()
	if _, covered := read(t, paths, 0, 2*time.Hour, 0); covered != 150*time.Second {
		t.Errorf("the records cover %v, want 2m30s", covered)
	}
}

func TestATornRecordCostsOnlyItself(t *testing.T) {
	t.Parallel()
	paths, s := direct(t, time.Second)
	path := tiers[0].segmentAt(folder(paths), epoch).path
	for d := time.Duration(0); d <= 50*time.Second; d += time.Second {
		s.add(viewAt(d, 1, 10, 50))
		if d == 20*time.Second {
			info, err := os.Stat(path)
			if err != nil || os.Truncate(path, info.Size()-20) != nil {
				t.Fatal("cannot tear the record", err)
			}
		}
	}
	if _, covered := read(t, paths, 0, time.Minute, 0); covered != 40*time.Second {
		t.Errorf("the records cover %v, want all but the torn 10s", covered)
	}
}

// It is not parallel, because it measures the heap. The short version samples seldom, which leaves the number of files the same.
func TestMemoryAndDiskLevelOff(t *testing.T) {
	interval := 4 * time.Minute
	gpus := 1
	if os.Getenv("COTENANT_LONG") != "" {
		interval = 10 * time.Second
		gpus = 8
	}
	paths, s := direct(t, interval)
	var disk, heap []float64
	const day = 24 * time.Hour
	for d := time.Duration(0); d <= 10*day; d += interval {
		s.add(viewAt(d, gpus, 1e6+10*int(d/(20*time.Minute)), 50))
		if d%day != 0 {
			continue
		}
		files, _ := filepath.Glob(filepath.Join(folder(paths), "*"))
		var size int64
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				size += info.Size()
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		disk = append(disk, float64(size)/1024)
		heap = append(heap, float64(stats.HeapAlloc)/1024)
	}
	t.Logf("KiB by day: disk %.0f, heap %.0f", disk, heap)
	if disk[10] > 1.01*disk[7] || heap[10] > heap[1]+48 {
		t.Error("they have not levelled off")
	}
	if _, covered := read(t, paths, 3*day, 10*day, time.Hour); covered < 7*day-10*time.Minute {
		t.Errorf("only %v of the last week is kept", covered)
	}
	if start, _, _ := Start(paths); start.Before(after(2 * day)) {
		t.Errorf("the history still begins at %v", start)
	}
}

func TestARecorderKeepsPrivateFilesAndHandsOnWhoIdles(t *testing.T) {
	t.Parallel()
	paths := config.Paths{State: t.TempDir()}
	settings := config.Default()
	settings.Diagnose.IdleAfter = time.Minute
	recorder := NewRecorder(paths, settings, func(err error) { t.Error(err) })
	for d := time.Duration(0); d <= 95*time.Second; d += 10 * time.Millisecond {
		recorder.Add(viewAt(d, 1, 10, 0))
	}
	recorder.Close()
	<-recorder.done

	if _, covered := read(t, paths, 0, time.Hour, 0); covered != 95*time.Second {
		t.Errorf("the records cover %v", covered)
	}
	for d, want := range map[time.Duration]string{100 * time.Second: "held but idle for 1m40s", time.Hour: ""} {
		window := Window(paths, after(d))
		window.Add(viewAt(d, 1, 10, 0))
		if f, _ := window.Findings(settings).Worst("0"); f.Short != want {
			t.Errorf("after %v a new window finds %q, want %q", d, f.Short, want)
		}
	}
	files, _ := filepath.Glob(filepath.Join(folder(paths), "*"))
	for _, file := range append(files, folder(paths)) {
		if info, err := os.Stat(file); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", file, err)
		}
	}
}

func TestAFullDiskIsReportedOnceAndBlocksNothing(t *testing.T) {
	t.Parallel()
	paths := config.Paths{State: t.TempDir()}
	full := tiers[0].segmentAt(folder(paths), epoch).path
	if os.MkdirAll(folder(paths), 0o700) != nil || os.Symlink("/dev/full", full) != nil {
		t.Fatal("cannot make a file that is full")
	}
	// The writer is stuck in here while the views come, as on a disk that hangs.
	failures := make(chan error)
	recorder := NewRecorder(paths, config.Default(), func(err error) { failures <- err })
	for d := time.Duration(0); d <= 20*time.Minute; d += time.Second {
		recorder.Add(viewAt(d, 1, 10, 50))
	}
	if err := <-failures; !strings.Contains(err.Error(), "no space") {
		t.Errorf("the failure is %v", err)
	}
	recorder.Close()
	select {
	case err := <-failures:
		t.Errorf("it was reported again: %v", err)
	case <-recorder.done:
	}
}

// This line was written by the first release, and must stay readable.
const storedV1 = `1803859200000 1803859210000 {"host":{"cpu":12.5},"gpus":[{"uuid":"GPU-0","label":"0","means":{"util":50},"busy":10000000000,` +
	`"energy":{"claims":1000,"outsiders":0,"idle":0},"tenants":[{"pid":10,"user":"ada","name":"train.py","job":7,"memory":8589934592,"util":50}]}],` +
	`"findings":[{"kind":"throttled","severity":"warning","gpu":0,"gpu_label":"0","pids":[10],"summary":"Heat.","lasted":4000000000}]}`

func TestTheFirstFormatIsRead(t *testing.T) {
	t.Parallel()
	r := Merge(decode([]byte(storedV1), func(Record) bool { return true }))
	if !r.From.Equal(epoch) || r.GPUs[0].Busy != r.Span() || r.GPUs[0].Energy.Claims != 1000 || r.Findings[0].Lasted != 4*time.Second ||
		r.GPUs[0].Tenants[0] != (Tenant{10, "ada", "train.py", 7, 8 * config.GiB, 50}) {
		t.Errorf("read %+v", r)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(storedV1))
	f.Add([]byte(storedV1[:90] + "\n\x00\x00\n2 1 {}\n1 2 null\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		records := decode(data, func(Record) bool { return true })
		for _, r := range records {
			if r.Span() <= 0 {
				t.Errorf("a record runs from %v to %v", r.From, r.To)
			}
		}
		Series(append(records, Merge(records)), "0", Util, epoch, after(time.Hour), 10)
	})
}

// BenchmarkRead is one screen of the dashboard's history: 200 columns of 4 GPUs.
func BenchmarkRead(b *testing.B) {
	paths, s := direct(b, 10*time.Second)
	const week = 7 * 24 * time.Hour
	for d := time.Duration(0); d <= week; d += 10 * time.Second {
		s.add(viewAt(d, 4, 10, 50))
	}
	for _, span := range []time.Duration{time.Hour, 12 * time.Hour, week} {
		b.Run(span.String(), func(b *testing.B) {
			for b.Loop() {
				read(b, paths, week-span, week, span/200)
			}
		})
	}
}
