package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/tabular"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// An outcome is how a workload went on two simulated 24G GPUs.
type outcome struct {
	took, meanWait, longestWait time.Duration
	busy, memory                float64 // percent
	ooms                        int
}

// runWorkload adds each row with its true memory and utilisation, or else for a whole GPU. The time runs from the first add.
func runWorkload(b *testing.B, name, settings string, share bool) (o outcome) {
	rows, err := tabular.Read(filepath.Join(rig.Root(), "internal", "testing", "rig", "workloads", name+".csv"))
	if err != nil {
		b.Error(err)
		return o
	}
	m := rig.New(b, 24576, 24576)
	m.Configure(settings)
	var samples bytes.Buffer
	watcher := m.Command("cotenant", "status", "--watch", "250ms", "--json")
	watcher.Stdout = &samples
	if err := watcher.Start(); err != nil {
		b.Error(err)
		return o
	}
	o.took = timed(func() {
		for _, row := range rows.Rows {
			add := []string{"add", "--retries", "0"}
			if share {
				add = append(add, "--mem", row.Get("mem_mib")+"M", "--util", row.Get("util"))
			}
			m.Run(append(add, "--", "gpurig", "job",
				"--mem", row.Get("mem_mib"), "--util", row.Get("util"), "--delay", row.Get("delay_s"), "--work", row.Get("work_s"))...)
		}
		m.Run("wait")
	})
	_ = watcher.Process.Signal(os.Interrupt)
	_ = watcher.Wait()
	o.busy, o.memory = meanUse(&samples)
	for _, j := range rig.JSON[api.Listing](m, "ls", "--all").Jobs {
		wait := j.StartedAt.Value.Sub(j.SubmittedAt)
		o.meanWait, o.longestWait = o.meanWait+wait/time.Duration(len(rows.Rows)), max(o.longestWait, wait)
	}
	o.ooms = m.Stats().OOMs
	return o
}

func meanUse(samples *bytes.Buffer) (busy, memory float64) {
	readings := 0.0
	for decoder := json.NewDecoder(samples); ; {
		var view machine.View
		if decoder.Decode(&view) != nil {
			return busy / readings, memory / readings
		}
		for _, gpu := range view.GPUs {
			readings++
			busy, memory = busy+gpu.Util.Value, memory+100*float64(gpu.MemoryUsed.Value)/float64(gpu.MemoryTotal.Value)
		}
	}
}

func (o outcome) report(workload, runAs string, baseline outcome) {
	workloadTable.add(workload, runAs, seconds(o.took).String(), fmt.Sprintf("%.1f×", baseline.took.Seconds()/o.took.Seconds()),
		fmt.Sprintf("%.0f%%", o.busy), fmt.Sprintf("%.0f%%", o.memory), seconds(o.meanWait).String(), seconds(o.longestWait).String(), fmt.Sprint(o.ooms))
}

func BenchmarkWorkloads(b *testing.B) {
	names := []string{"slow-start", "small", "mixed"}
	// With one job per GPU they mostly sleep, so those runs can share the cores.
	baselines := make([]outcome, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		running.Go(func() { baselines[i] = runWorkload(b, name, "", false) })
	}
	running.Wait()
	for i, name := range names {
		baselines[i].report("`"+name+"`", "one job per GPU", baselines[i])
		runWorkload(b, name, "", true).report("", "**the defaults**", baselines[i])
		runWorkload(b, name, "[queue]\nplacement = 'pack'", true).report("", "`pack`", baselines[i])
	}
	mixed := baselines[slices.Index(names, "mixed")]
	for _, policy := range []config.Policy{config.FIFO, config.PriorityFIFO, config.MMU} {
		runWorkload(b, "mixed", fmt.Sprintf("[queue]\npolicy = '%s'", policy), true).report("", "`"+string(policy)+"`", mixed)
	}
}
