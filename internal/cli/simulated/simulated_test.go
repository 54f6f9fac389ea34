package simulated

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/testing/rig"
	"cotenant/monitor"
)

func TestARealProcessShowsUntilItIsKilled(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	source := Open(m.Dir, 20*time.Millisecond)
	defer source.Close()
	m.Env = append(m.Env, FolderVariable+"="+m.Dir, "CUDA_VISIBLE_DEVICES=0,"+uuid(3))
	job := m.Start("cotenant", "demo-job", "--mem", "8G", "--util", "40", "--work", "1h")
	var s monitor.Snapshot
	isOn := func(gpu int) bool {
		return slices.ContainsFunc(s.GPUs[gpu].Processes, func(p monitor.Process) bool {
			return p.PID == job.Pid && p.Ancestors[0].PID == os.Getpid() && p.Memory.Value == 8*config.GiB && p.Util.Value > 30
		})
	}
	rig.Eventually(t, "the job shows", func() bool { s = <-source.Snapshots(); return isOn(0) })
	if isOn(1) || isOn(2) || !isOn(3) {
		t.Errorf("it belongs on GPUs 0 and 3: %+v", s.GPUs)
	}
	if result := m.Try("cotenant", "demo-job", "--mem", "8G", "--work", "0.1s"); result.Status != 1 || !strings.Contains(result.Stderr, "CUDA out of memory") {
		t.Errorf("a second job does not fit, and got %+v", result)
	}
	if err := job.Kill(); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the job has gone", func() bool { s = <-source.Snapshots(); return len(s.GPUs[0].Processes) == 1 })
}

func TestAJobPrintsProgressAndFailsWhenAsked(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	if result := m.Try("cotenant", "demo-job"); result.Status != 1 || !strings.Contains(result.Stderr, "cotenant demo") {
		t.Errorf("outside the demo: %+v", result)
	}
	m.Env = append(m.Env, FolderVariable+"="+m.Dir, "CUDA_VISIBLE_DEVICES=3")
	if out := m.Run("demo-job", "--work", "0.1s"); !strings.Contains(out, "epoch 3/3  loss") {
		t.Errorf("got %q", out)
	}
	if result := m.Try("cotenant", "demo-job", "--work", "0.1s", "--fail"); result.Status != 1 || !strings.Contains(result.Stdout, "ValueError") {
		t.Errorf("got %+v", result)
	}
}

func TestReadingsAddUp(t *testing.T) {
	t.Parallel()
	utils := map[float64]bool{}
	for _, s := range Past(time.Unix(1e9, 0), 10*time.Minute, time.Second) {
		utils[s.GPUs[0].Util.Value] = true
		for _, g := range s.GPUs {
			if g.MemoryReserved.Value+g.MemoryUsed.Value+g.MemoryFree.Value != g.MemoryTotal.Value || g.Util.Value < 0 || g.Util.Value > 100 ||
				g.Power.Value > g.PowerLimit.Value || !strings.HasPrefix(g.Name, "Simulated") {
				t.Fatalf("got %+v", g)
			}
		}
	}
	if len(utils) < 10 {
		t.Errorf("the history is flat: %v", utils)
	}
}
