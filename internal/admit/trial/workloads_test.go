package trial

import (
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/base/tabular"
	"cotenant/internal/testing/rig"
)

func steady(seconds int, memory config.Bytes, util float64) []phase {
	return slices.Repeat([]phase{{memory, util}}, seconds)
}

func numbers(t *testing.T, path string, columns ...string) (rows [][]float64) {
	table, err := tabular.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range table.Rows {
		var values []float64
		for _, column := range columns {
			value, err := strconv.ParseFloat(row.Get(column), 64)
			if err != nil {
				t.Fatal(err)
			}
			values = append(values, value)
		}
		rows = append(rows, values)
	}
	return rows
}

// recordedRuns gives each recording second by second.
func recordedRuns(t *testing.T) (runs [][]phase) {
	for _, path := range rig.Data(t, "runs/*-*.csv") {
		var phases []phase
		for _, sample := range slices.Backward(numbers(t, path, "t_s", "memory_used_mib", "util_percent")) {
			from := int(sample[0])
			if phases == nil {
				phases = make([]phase, from+1)
			}
			for second := from; second < len(phases) && phases[second] == (phase{}); second++ {
				phases[second] = phase{config.Bytes(sample[1]) * config.MiB, sample[2]}
			}
		}
		runs = append(runs, phases)
	}
	return runs
}

func peakOf(phases []phase) (peak config.Bytes) {
	for _, p := range phases {
		peak = max(peak, p.memory)
	}
	return peak
}

func distinctJobs(runs [][]phase) (jobs []*simJob) {
	for i, phases := range runs {
		jobs = append(jobs, &simJob{id: i + 1, kind: strconv.Itoa(i), phases: phases})
	}
	return jobs
}

// speedUp is that of --mem auto over one job per GPU.
func speedUp(t *testing.T, jobs []*simJob, sizes ...config.Bytes) (float64, tally) {
	var alone []*simJob
	for _, j := range jobs {
		alone = append(alone, &simJob{id: j.id, kind: j.kind, phases: j.phases, whole: true})
	}
	peer := newSimulation(alone, sizes...)
	auto := newSimulation(jobs, sizes...)
	if !peer.run(24*time.Hour) || !auto.run(24*time.Hour) {
		t.Fatal("the jobs were not done in a day")
	}
	ratio := peer.took.Seconds() / auto.took.Seconds()
	t.Logf("%.2f times sooner: %+v", ratio, auto.tally)
	return ratio, auto.tally
}

func TestLightJobsAreDoneMuchSooner(t *testing.T) {
	t.Parallel()
	path := filepath.Join(rig.Root(), "internal", "testing", "rig", "workloads", "mixed.csv")
	for _, startUp := range []float64{10, 50} {
		var runs [][]phase
		for _, row := range numbers(t, path, "mem_mib", "util", "delay_s", "work_s")[:60] {
			working := steady(int(50*row[3]), config.Bytes(row[0])*config.MiB, row[1])
			runs = append(runs, slices.Concat(steady(int(startUp*row[2]), 0, 0), working))
		}
		ratio, outcome := speedUp(t, distinctJobs(runs), 24*config.GiB, 24*config.GiB)
		if ratio < 3 || outcome.harmed > 0 {
			t.Error("want 3 times, and no job harmed")
		}
	}
}

func TestRecordedRunsAreDoneSooner(t *testing.T) {
	t.Parallel()
	runs := recordedRuns(t)
	for i, phases := range runs {
		runs[i] = phases[:min(len(phases), 120)]
	}
	ratio, outcome := speedUp(t, distinctJobs(runs), 80*config.GiB, 80*config.GiB)
	if ratio < 1.1 || outcome.harmed > 0 {
		t.Error("want 1.1 times, and no job harmed")
	}
}

func TestASweepThatGrowsLateMakesWayInTime(t *testing.T) {
	t.Parallel()
	var jobs []*simJob
	for id := range 12 {
		jobs = append(jobs, &simJob{id: id, phases: slices.Concat(steady(22, 4*config.GiB, 15), steady(20, 13*config.GiB, 15))})
	}
	ratio, outcome := speedUp(t, jobs, 24*config.GiB, 24*config.GiB)
	if ratio < 0.97 || outcome.oom > 0 || outcome.harmed > 0 || outcome.madeWay == 0 {
		t.Error("want the later jobs to make way, at no cost to the rest")
	}
}

// This is the evidence for the reserves, which docs/sharing.md quotes.
func TestFewRecordedRunsOutgrowTheirReserve(t *testing.T) {
	t.Parallel()
	var settled, pastMargin, pastReserve int
	for _, phases := range recordedRuns(t) {
		var progress learn.Progress
		for second, p := range phases {
			progress.Observe(simOrigin.Add(time.Duration(second)*time.Second), p.memory, config.Known(p.util), 10*time.Second)
			if !progress.Settled() {
				continue
			}
			settled++
			shown := peakOf(phases[:second+1])
			if peakOf(phases) > learn.WithReserve(shown, true) {
				pastMargin++
			}
			if peakOf(phases) > learn.WithReserve(shown, false) {
				pastReserve++
			}
			break
		}
	}
	if settled != 49 || pastMargin != 3 || pastReserve != 1 {
		t.Errorf("%d runs settle, of which %d outgrow the margin and %d the reserve", settled, pastMargin, pastReserve)
	}
}

func TestATrialThatSlowsTheFirstJobIsUndone(t *testing.T) {
	t.Parallel()
	jobs := distinctJobs([][]phase{steady(600, config.GiB, 50), steady(600, config.GiB, 98)})
	s := newSimulation(jobs, 24*config.GiB)
	s.settings.Admission.AssumedUtil = 10
	s.run(630 * time.Second)
	if !jobs[0].done || s.undone != 1 {
		t.Errorf("the first job is done: %t, after %d trials undone", jobs[0].done, s.undone)
	}
}
