package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/internal/rig"
)

// BenchmarkSupervisorAtRest reports a supervisor's own memory, and the CPU that it takes while its job is silent.
func BenchmarkSupervisorAtRest(b *testing.B) {
	n := night{rig.New(b, 24576), b}
	id := n.Run("add", "--", "sh", "-c", "seq 1000000; "+gatedScript(0))
	pid := n.awaitRun(id).PID
	time.Sleep(time.Second)
	before, started := threadTime(pid), time.Now()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(threadTime(pid)-before)/float64(time.Since(started)), "%cpu")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	n.check(err)
	private, _ := strconv.ParseFloat(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	b.ReportMetric(private/1024, "MiB-private")
	b.ReportMetric(0, "ns/op")
}

func threadTime(pid int) (total time.Duration) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, thread.Name()))
		ran, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.Atoi(ran)
		total += time.Duration(nanoseconds)
	}
	return total
}
