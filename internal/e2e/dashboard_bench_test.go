package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/internal/rig"
)

// BenchmarkDashboardAtRest leaves it open at 1 Hz on 8 GPUs with 64 processes. An iteration is a second,
// so run it with -benchtime 60x.
func BenchmarkDashboardAtRest(b *testing.B) {
	m := rig.New(b, 81920, 81920, 81920, 81920, 81920, 81920, 81920, 81920)
	m.Configure("")
	for i := range 64 {
		m.Start("sh", "-c", fmt.Sprintf("CUDA_VISIBLE_DEVICES=%d exec gpurig job --mem 4096 --util 10 --work 3600", i%8))
	}
	term := m.Terminal(rig.Window{Columns: 200, Rows: 50})
	term.Until("every process is shown", func(screen string) bool { return strings.Count(screen, "32/80G") == 8 })
	start, busyBefore, sentBefore := time.Now(), timeOnCPU(b, term.Process.Pid), len(term.Raw())
	for b.Loop() {
		time.Sleep(time.Second)
	}
	seconds := time.Since(start).Seconds()
	b.ReportMetric(100*(timeOnCPU(b, term.Process.Pid)-busyBefore).Seconds()/seconds, "%CPU")
	b.ReportMetric(float64(len(term.Raw())-sentBefore)/seconds, "sent-B/s")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", term.Process.Pid))
	if err != nil {
		b.Fatal(err)
	}
	for field, unit := range map[string]string{"VmRSS:": "resident-MiB", "RssAnon:": "private-MiB"} {
		_, rest, _ := strings.Cut(string(status), field)
		kibibytes, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		b.ReportMetric(kibibytes/1024, unit)
	}
}

// timeOnCPU is finer than the ticks in /proc/PID/stat.
func timeOnCPU(b *testing.B, pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		var running time.Duration
		if stat, err := os.ReadFile(thread); err == nil {
			_, _ = fmt.Sscan(string(stat), &running)
		}
		total += running
	}
	if total == 0 {
		b.Fatal("this kernel keeps no scheduler statistics")
	}
	return total
}
