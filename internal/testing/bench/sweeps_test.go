package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/metric"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

// endedSweep makes a queue whose sweep has run. Running so many jobs would take minutes, so their records and logs are written.
func endedSweep(b *testing.B, jobs int) queuer {
	q := cotenant(b, 1)
	q.Run("sweep", "--hold", "--param", "lr=1..100", "--param", fmt.Sprint("seed=1..", jobs/100), "--", "true", "{lr}", "{seed}")
	q.Run("daemon", "stop")
	paths := config.Paths{State: filepath.Dir(q.Exec("sh", "-c", `ls "$COTENANT_HOME"/hosts/*/queue.db`))}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	database, err := store.Open(paths.State)
	check(err)
	all, err := database.Unfinished()
	check(err)
	for _, j := range all {
		j.State = job.Succeeded
		j.EndedAt = time.Now()
		j.Attempts = []job.Attempt{{Token: "t", GPUs: []int{0}, StartedAt: j.SubmittedAt, EndedAt: j.EndedAt, ExitCode: config.Known(0)}}
		log := runner.IDOf(j, 1).Log(paths)
		score := math.Abs(math.Sin(float64(j.ID)))
		check(os.MkdirAll(filepath.Dir(log), 0o700))
		check(os.WriteFile(log, fmt.Appendf(nil, "loss=2 val_acc=0\nloss=%.4f val_acc=%.4f\n", 1-score, score), 0o600))
	}
	check(database.Commit(store.Batch{Jobs: all}))
	check(database.Close())
	q.Run("daemon", "start")
	return q
}

func BenchmarkSortByMetric(b *testing.B) {
	plain := endedSweep(b, 10_000)
	scored := endedSweep(b, 10_000)
	reading := timed(func() {
		scored.Run("set", "s1", "--metric", "val_acc,loss")
		scored.Run("export", "s1")
	})
	if best := rig.JSON[api.Listing](scored.Machine, "ls", "s1", "--sort=-val_acc").Jobs[0]; best.Metrics.Get("val_acc").Last.Value != 1 {
		b.Fatalf("the best has %v", best.Metrics)
	}
	times := medians(7, func() { scored.Run("ls", "s1", "--sort=-val_acc") }, func() { plain.Run("ls", "s1") })
	compare("`ls --sort`, 10,000 ended jobs with 2 metrics", milliseconds(times[0]), "`ls` of as many without:", milliseconds(times[1]), 2)
	peerTable.add("`set --metric` on them, until `export` has the values", seconds(reading).String(), "", "", "")
}

// chattyJob does nothing but print 1G, forty lines to a write. One line in ten has the metric.
const chattyJob = `import sys, time
began = time.time()
lines = "[rank 0] step 12345 loaded a batch of 256 samples from shard 17, in 0.0123 s; the queue has 8 more\n" * 9
steps = 2**30 // (len(lines) + 100) // 4 * 4 + 4
for first in range(0, steps, 4):
    sys.stdout.write("".join(lines + f"step {step} loss={step / 8:.3f} lr=0.001".ljust(99) + "\n" for step in range(first, first + 4)))
sys.stdout.flush()
open("took", "w").write(f"{time.time() - began} {(steps - 1) / 8} {steps}")
`

func BenchmarkFollowAMetric(b *testing.B) {
	needs(b, "python3")
	type result struct {
		took   time.Duration
		memory float64
		cpu    time.Duration // the daemon's
	}
	var missed int64 // the most values that a log dropped before they were read
	run := func(q queuer, flags ...string) result {
		pid := rig.JSON[api.Status](q.Machine, "daemon", "status").PID
		before := q.Usage(pid)
		id := q.Run(append(append([]string{"add"}, flags...), "--", "python3", "chatty.py")...)
		q.Run("wait", id)
		var took, lastLoss float64
		var printed int64
		_, _ = fmt.Sscan(q.Exec("cat", "took"), &took, &lastLoss, &printed)
		shown := rig.JSON[api.Job](q.Machine, "show", id)
		if loss := shown.Metrics.Get("loss"); len(flags) > 0 && (loss.Last.Value != lastLoss || loss.Min != config.Known(0.0)) {
			b.Fatalf("the loss is %s, and ended at %g", loss.Describe(), lastLoss)
		}
		cpu := q.Usage(pid).CPU - before.CPU
		if len(flags) > 0 {
			curve := metric.Open(string(shown.History[0].Log)).Curve("loss")
			missed = max(missed, printed-1-curve[len(curve)-1].N)
		}
		q.Run("rm", id)
		peak, _ := strconv.ParseFloat(strings.Fields(q.Exec("grep", "VmHWM", fmt.Sprintf("/proc/%d/status", pid)))[1], 64)
		return result{time.Duration(took * float64(time.Second)), peak / 1024, cpu}
	}
	following := cotenant(b, 1)
	plain := cotenant(b, 1)
	following.Write("chatty.py", chattyJob)
	plain.Write("chatty.py", chattyJob)
	var with, without []time.Duration
	var lastWith, lastWithout result
	for range 3 {
		lastWithout = run(plain)
		lastWith = run(following, "--metric", "loss")
		without = append(without, lastWithout.took)
		with = append(with, lastWith.took)
	}
	ratio := median(with).Seconds() / median(without).Seconds()
	peerTable.add("a job that prints 1G, with `--metric`", seconds(median(with)).String(), "without: "+seconds(median(without)).String(),
		fmt.Sprintf("%.2f×", ratio), verdict("1.05×", ratio < 1.05))
	peerTable.add("values that it missed", strconv.FormatInt(missed, 10), "", "", verdict("0", missed == 0))
	compare("the daemon's CPU time meanwhile", seconds(lastWith.cpu), "without:", seconds(lastWithout.cpu), 0)
	compare("its peak memory", figure{lastWith.memory, "MiB"}, "without:", figure{lastWithout.memory, "MiB"}, 0)
}
