package e2e

import (
	"strings"
	"testing"
	"time"

	"cotenant/internal/rig"
)

// BenchmarkSweepQueue times a sweep of 10,000 jobs until it is on disk, beside adding its jobs one by one.
func BenchmarkSweepQueue(b *testing.B) {
	const jobs, singles = 10_000, 50
	var swept, added time.Duration
	for b.Loop() {
		m := rig.New(b, 24576, 24576)
		m.Configure("")
		m.Run("pause")
		start := time.Now()
		for range singles {
			m.Run("add", "--mem", "4G", "--", "gpurig", "job", "--work", "1", "--mem", "1")
		}
		added, start = added+time.Since(start), time.Now()
		ids := m.Run("sweep", "--mem", "4G", "--param", "a=1..100", "--param", "b=1..100", "--", "gpurig", "job", "--work", "{a}", "--mem", "{b}")
		if swept += time.Since(start); len(strings.Fields(ids)) != jobs {
			b.Fatalf("it printed %d ids", len(strings.Fields(ids)))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(swept.Seconds()/float64(b.N), "s")
	b.ReportMetric((added.Seconds()/singles)/(swept.Seconds()/jobs), "times-add")
}
