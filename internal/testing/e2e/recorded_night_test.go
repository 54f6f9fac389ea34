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
	"cotenant/internal/testing/rig"
)

// A recordedRun is the part of a recording that is played.
type recordedRun struct {
	file string
	// A sampler can miss a short spike, so the peak that is found lies between these two.
	peak, heldPeak config.Bytes
	gpuSeconds     float64 // its utilisation, summed over its time
}

func readRun(t *testing.T, file string, first, heldFor float64) recordedRun {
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
	for row := 1; row < len(rows) && cell(row, "t_s") < first; row++ {
		run.gpuSeconds += cell(row, "util_percent") / 100 * step
		memory = append(memory, config.Bytes(cell(row, "memory_used_mib"))*config.MiB)
	}
	slices.Sort(memory)
	run.peak = memory[len(memory)-1]
	run.heldPeak = memory[len(memory)-int(math.Ceil(heldFor/step))]
	return run
}

func TestANightOfRecordedRuns(t *testing.T) {
	t.Parallel()
	const speed = 25.0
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
		runs = append(runs, readRun(t, file, first, speed))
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
