package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"cotenant/internal/base/tabular"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

var autoTable = table{header: "work | the user gives | time | sooner | target | most on a GPU | restarts | work lost | harmed | of which first"}

// With these, a second stands for ten.
const tenTimesAsFast = "[monitor]\ninterval = '100ms'\n[admission]\nutil_window = '1s'\n"

// A rigJob is the options of `gpurig job`, and the flags that would be true of it.
type rigJob struct {
	options   string
	mib, util int
}

// A workload is jobs and the sizes of their GPUs, in MiB.
type workload struct {
	name string
	gpus []int
	jobs []rigJob
}

// A way is how a user runs a workload.
type way struct {
	name     string
	flags    func(rigJob) string
	settings string
	// released runs the first release in place of this one.
	released bool
	// target is the least speed-up, or 0. With alone, no two jobs may share a GPU.
	target float64
	alone  bool
	// sparesFirst fails the benchmark if a job is harmed that came first to its GPU.
	sparesFirst bool
}

var (
	onePerGPU = way{name: "nothing: one job per GPU", flags: func(rigJob) string { return "" }}
	auto      = way{name: "**`--mem auto`**", flags: func(rigJob) string { return "--mem auto" }}
	capped    = way{name: "**`--mem auto --cap`**", flags: func(rigJob) string { return "--mem auto --cap" }, sparesFirst: true}
	memOnly   = way{name: "true `--mem`", flags: func(j rigJob) string { return fmt.Sprintf("--mem %dM", j.mib) }}
	trueFlags = way{name: "true `--mem` and `--util`", flags: func(j rigJob) string { return fmt.Sprintf("--mem %dM --util %d", j.mib, j.util) }}
)

func (w way) reaching(target float64) way {
	w.target = target
	return w
}

func (w way) inFirstRelease() way {
	w.name += ", in " + rig.ReleasedCommit
	w.released = true
	return w
}

func (w way) at140() way {
	w.name += ", `max_util` 140"
	w.settings = "max_util = 140\n"
	return w
}

// A night is how a workload went.
type night struct {
	took time.Duration
	rig.Stats
	// restarts are for an earlier job's sake, and lost is their time. harmed ran out of memory or were stopped, other than on trial.
	restarts, harmed int
	// firstHarmed are those of the harmed that had no earlier job beside them.
	firstHarmed int
	lost        time.Duration
}

func runNight(b *testing.B, work workload, w way) (n night) {
	m := rig.New(b, work.gpus...)
	m.Configure(tenTimesAsFast + w.settings)
	program := "cotenant"
	if w.released {
		program = rig.Released(b).Binary
	}
	m.Exec(program, "pause")
	for _, j := range work.jobs {
		m.Exec(program, strings.Fields("add "+w.flags(j)+" -- gpurig job "+j.options)...)
	}
	n.took = timed(func() {
		m.Exec(program, "resume")
		m.Exec(program, "wait")
	})
	n.Stats = m.Stats()
	if n.Finished != len(work.jobs) {
		b.Errorf("%s, with %s: %d of %d jobs were done", work.name, w.name, n.Finished, len(work.jobs))
	}
	var attempts []api.Attempt
	for _, j := range rig.JSON[api.Listing](m, "ls", "--all").Jobs {
		attempts = append(attempts, rig.JSON[api.Job](m, "show", strconv.Itoa(j.ID)).History...)
	}
	n.countAttempts(attempts)
	if w.sparesFirst && n.firstHarmed > 0 {
		b.Errorf("%s, with %s: %d jobs that came first were harmed", work.name, w.name, n.firstHarmed)
	}
	return n
}

func (n *night) countAttempts(attempts []api.Attempt) {
	for _, attempt := range attempts {
		if attempt.Outcome == "exit status 0" {
			continue
		}
		n.lost += attempt.EndedAt.Value.Sub(attempt.StartedAt)
		if attempt.Setback == job.TrialUndone || attempt.Setback == job.MadeWay {
			n.restarts++
			continue
		}
		n.harmed++
		cameBefore := func(other api.Attempt) bool {
			stayed := other.EndedAt.Value.After(attempt.EndedAt.Value)
			return stayed && slices.Equal(other.GPUs, attempt.GPUs) && other.StartedAt.Before(attempt.StartedAt)
		}
		if !slices.ContainsFunc(attempts, cameBefore) {
			n.firstHarmed++
		}
	}
}

// A comparison runs a workload in several ways at once, so that all meet the same load.
type comparison struct {
	workload
	ways   []way
	nights []night
}

func (c *comparison) run(b *testing.B) {
	c.nights = make([]night, len(c.ways))
	var running sync.WaitGroup
	for i, w := range c.ways {
		running.Go(func() { c.nights[i] = runNight(b, c.workload, w) })
	}
	running.Wait()
}

func (c *comparison) report(peer night) {
	name := c.name
	for i, w := range c.ways {
		n := c.nights[i]
		sooner := peer.took.Seconds() / n.took.Seconds()
		target := ""
		if w.target > 0 {
			target = verdict(fmt.Sprintf("%g×", w.target), sooner >= w.target && (!w.alone || n.MostSharing == 1))
		}
		autoTable.add(name, w.name, seconds(n.took).String(), fmt.Sprintf("%.2f×", sooner), target,
			strconv.Itoa(n.MostSharing), strconv.Itoa(n.restarts), seconds(n.lost).String(), strconv.Itoa(n.harmed), strconv.Itoa(n.firstHarmed))
		name = ""
	}
}

func readRows(b *testing.B, path string) []tabular.Row {
	table, err := tabular.Read(path)
	if err != nil {
		b.Fatal(err)
	}
	return table.Rows
}

func numberIn(b *testing.B, row tabular.Row, column string) float64 {
	number, err := strconv.ParseFloat(row.Get(column), 64)
	if err != nil {
		b.Fatal(err)
	}
	return number
}

func lightJobs(b *testing.B) workload {
	work := workload{name: "light jobs", gpus: []int{24576, 24576}}
	for _, row := range readRows(b, filepath.Join(rig.Root(), "internal", "testing", "rig", "workloads", "mixed.csv"))[:60] {
		j := rigJob{mib: int(numberIn(b, row, "mem_mib")), util: int(numberIn(b, row, "util"))}
		j.options = fmt.Sprintf("--mem %d --util %d --delay %s --work %.2f", j.mib, j.util, row.Get("delay_s"), 5*numberIn(b, row, "work_s"))
		work.jobs = append(work.jobs, j)
	}
	return work
}

func recordedRuns(b *testing.B) workload {
	const first = 120 // seconds
	work := workload{name: "recorded runs", gpus: []int{81920, 81920}}
	for _, path := range rig.Data(b, "runs/*-*.csv") {
		samples := slices.DeleteFunc(readRows(b, path), func(row tabular.Row) bool { return numberIn(b, row, "t_s") >= first })
		var peak, util float64
		for _, sample := range samples {
			peak = max(peak, numberIn(b, sample, "memory_used_mib"))
			util += numberIn(b, sample, "util_percent") / float64(len(samples))
		}
		options := fmt.Sprintf("--play %s --first %d --speed 10", path, first)
		work.jobs = append(work.jobs, rigJob{options: options, mib: int(peak), util: int(math.Round(util))})
	}
	return work
}

// withMeasuredSlowDowns gives each job the speed of one that was measured beside another on a V100.
func withMeasuredSlowDowns(b *testing.B, work workload) workload {
	var speeds []string
	for _, row := range readRows(b, rig.Data(b, "pairs/pairs.csv")[0]) {
		if row.Get("gpu") == "v100" && row.Get("speed_a") != "" && row.Get("speed_b") != "" {
			speeds = append(speeds, row.Get("speed_a"), row.Get("speed_b"))
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	work.name = "the same, with measured slow-downs"
	work.jobs = slices.Clone(work.jobs)
	for i := range work.jobs {
		work.jobs[i].options += " --pair-speed " + speeds[random.IntN(len(speeds))]
	}
	return work
}

func busyJobs(count int) *comparison {
	work := workload{name: fmt.Sprintf("%d jobs at 98%%", count), gpus: slices.Repeat([]int{24576}, 4)}
	for i := range count {
		// --dram only makes the commands differ.
		work.jobs = append(work.jobs, rigJob{options: fmt.Sprintf("--mem 7000 --util 98 --delay 0.5 --work 20 --dram %d", 10+i)})
	}
	ways := []way{auto, capped, {name: "`--mem 8G`", flags: func(rigJob) string { return "--mem 8G" }}}
	for i := range ways {
		ways[i].target = 0.97
		ways[i].alone = true
	}
	return &comparison{workload: work, ways: slices.Concat([]way{onePerGPU}, ways)}
}

func sweepThatGrows() *comparison {
	like := rigJob{options: "--mem 4096 --util 15 --delay 0.3 --work 6 --grow-to 13312 --grow-at 2.2"}
	work := workload{name: "a sweep that grows late", gpus: []int{24576, 24576}, jobs: slices.Repeat([]rigJob{like}, 12)}
	return &comparison{workload: work, ways: []way{onePerGPU, auto, capped, auto.inFirstRelease()}}
}

// BenchmarkAuto takes as long as its longest row, since the jobs mostly sleep.
func BenchmarkAuto(b *testing.B) {
	rig.Released(b)
	runs := recordedRuns(b)
	recorded := &comparison{workload: runs, ways: []way{onePerGPU, auto.reaching(1.1), capped, trueFlags, auto.at140(), trueFlags.at140()}}
	slowed := &comparison{workload: withMeasuredSlowDowns(b, runs), ways: []way{auto, capped, trueFlags, auto.at140(), trueFlags.at140()}}
	light := &comparison{
		workload: lightJobs(b),
		ways:     []way{onePerGPU, auto.reaching(3), capped.reaching(3.5), memOnly, memOnly.inFirstRelease(), trueFlags, trueFlags.inFirstRelease()},
	}
	short := []*comparison{busyJobs(4), busyJobs(5), busyJobs(8), sweepThatGrows()}

	var running sync.WaitGroup
	for _, c := range []*comparison{recorded, slowed, light} {
		running.Go(func() { c.run(b) })
	}
	running.Go(func() {
		time.Sleep(100 * time.Second) // until the light jobs that share are done, which start many processes
		for _, c := range short {
			c.run(b)
		}
	})
	running.Wait()

	recorded.report(recorded.nights[0])
	slowed.report(recorded.nights[0]) // jobs that run alone are not slowed
	light.report(light.nights[0])
	for _, c := range short {
		c.report(c.nights[0])
	}
}
