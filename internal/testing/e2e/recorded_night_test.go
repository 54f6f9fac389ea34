package e2e

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// A recordedRun is the part of a recording that is played.
type recordedRun struct {
	file string
	// A sampler can miss a short spike, so the peak that is found lies between these two.
	peak, heldPeak config.Bytes
	gpuSeconds     float64 // its utilisation, summed over its time
	// busiest is its highest mean utilisation over a util_window, which is the figure that a job is given.
	busiest           float64
	meanUtil, topUtil float64
}

func readRun(t *testing.T, file string, first, heldFor, window float64) recordedRun {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(content))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	cell := func(row int, column string) float64 {
		value, err := strconv.ParseFloat(rows[row][slices.Index(rows[0], column)], 64)
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	step := cell(2, "t_s") - cell(1, "t_s")
	run := recordedRun{file: file}
	var memory []config.Bytes
	var utils []float64
	for row := 1; row < len(rows) && cell(row, "t_s") < first; row++ {
		run.gpuSeconds += cell(row, "util_percent") / 100 * step
		utils = append(utils, cell(row, "util_percent"))
		memory = append(memory, config.Bytes(cell(row, "memory_used_mib"))*config.MiB)
	}
	run.busiest = highestMean(utils, int(math.Ceil(window/step)))
	run.meanUtil = highestMean(utils, len(utils))
	run.topUtil = slices.Max(utils)
	slices.Sort(memory)
	run.peak = memory[len(memory)-1]
	run.heldPeak = memory[len(memory)-int(math.Ceil(heldFor/step))]
	return run
}

func highestMean(samples []float64, count int) float64 {
	var sum, highest float64
	for i, sample := range samples {
		sum += sample
		if i >= count {
			sum -= samples[i-count]
		}
		highest = max(highest, sum/float64(count))
	}
	return highest
}

func TestANightOfRecordedRuns(t *testing.T) {
	t.Parallel()
	const speed = 25.0
	const utilWindow = 0.5 // seconds, as in rig.FastSettings
	first := 75.0
	if os.Getenv("COTENANT_LONG") != "" {
		first = 1200
	}
	var runs []recordedRun
	tensorflow := rig.Data(t, "runs/*-rtx30*.csv")
	files := rig.Data(t, "runs/*-a100.csv")
	for i := 0; len(files) < 20; i += 3 {
		files = append(files, tensorflow[i])
	}
	for _, file := range files {
		runs = append(runs, readRun(t, file, first, speed, speed*utilWindow))
	}

	m := rig.New(t)
	create := []string{"init", "--from"}
	for _, card := range []string{"captures/linux-h100-80gb-*", "captures/linux-h100-80gb-*", "xml/rtx-3090-*", "xml/a10g.xml", "xml/rtx-3060-*", "xml/rtx-4000-*"} {
		create = append(create, rig.Data(t, "driver/"+card)...)
	}
	m.Exec("gpurig", create...)
	term := m.Terminal(rig.Window{Columns: 160, Rows: 50})
	term.Await("RTX 3090", "No jobs")
	for i, run := range runs {
		command := fmt.Sprintf("gpurig job --speed %g --first %g --play %s", speed, first, run.file)
		memory := fmt.Sprintf("%dM", run.peak/config.MiB+32)
		if i%2 == 0 {
			m.Run("add", "--mem", memory, "--shell", "--", command)
			continue
		}
		term.Type("a")
		term.Paste(command)
		term.Type(rig.Tab, "\x15", memory, rig.Enter) // Ctrl-U clears the last job's memory
		rig.Eventually(t, "the dashboard has queued it", func() bool { return m.Try("cotenant", "show", strconv.Itoa(i+1)).Status == 0 })
	}
	term.HangUp()
	m.Run("wait", "1-20")

	report := rig.JSON[nightReport](m, "report")
	stats := m.Stats()
	if len(report.Jobs) != len(runs) || stats.Finished != len(runs) || stats.OOMs > 0 {
		t.Fatalf("the rig counts %+v, and the report has %+v", stats, report.Jobs)
	}
	for _, j := range report.Jobs {
		run := runs[j.ID-1]
		if j.State != job.Succeeded || j.Attempts != 1 || j.Peak.Value < run.heldPeak || j.Peak.Value > run.peak {
			t.Errorf("%+v was reported as %+v", run, j)
		}
	}
	checkEachUtil(t, m, runs)
	for _, gpu := range report.GPUs {
		var recorded float64
		for _, ran := range gpu.Timeline {
			recorded += runs[ran.JobID-1].gpuSeconds / speed
		}
		reported := gpu.Watched * gpu.Util.Value / 100
		t.Logf("GPU %s: %d runs kept it busy for %.1f s by their recordings, and %.1f s by the report", gpu.Label, len(gpu.Timeline), recorded, reported)
		if math.Abs(reported-recorded) > 0.15*recorded+0.5 {
			t.Errorf("GPU %s's utilisation does not agree with the recordings", gpu.Label)
		}
	}
}

func checkEachUtil(t *testing.T, m *rig.Machine, runs []recordedRun) {
	t.Helper()
	var jobs []api.Job
	for i := range runs {
		jobs = append(jobs, rig.JSON[api.Job](m, "show", strconv.Itoa(i+1)))
	}
	near := 0
	for i, j := range jobs {
		run := runs[i]
		sharing := countSharing(j, jobs)
		least := run.meanUtil/float64(sharing) - 10
		most := run.topUtil
		if sharing > 1 {
			// On a full GPU its share is only a lower bound, so it keeps what it was assumed to need.
			most = max(most, config.Default().Admission.AssumedUtil)
		}
		t.Logf("job %d, one of %d on its GPU: %.0f%% at its busiest by its recording, and %.0f%% by `show`", j.ID, sharing, run.busiest, j.Util.Value)
		if !j.Util.Known || j.Util.Value < least || j.Util.Value > most+1 {
			t.Errorf("job %d's utilisation is not between %.0f%% and %.0f%%", j.ID, least, most)
		}
		if math.Abs(j.Util.Value-run.busiest) <= 15 {
			near++
		}
	}
	if near < 8 {
		t.Errorf("only %d jobs are within 15 points of their recordings", near)
	}
}

// countSharing counts the jobs that were on a job's GPU while it ran, itself included.
func countSharing(j api.Job, all []api.Job) int {
	count := 0
	for _, other := range all {
		overlaps := other.StartedAt.Value.Before(j.EndedAt.Value) && j.StartedAt.Value.Before(other.EndedAt.Value)
		if overlaps && slices.Equal(other.GPUs, j.GPUs) {
			count++
		}
	}
	return count
}
