package cli

import (
	"cmp"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/runs"
)

// runsFor chooses what `run` and `map` ran as a query chooses jobs. One that names jobs gets none.
func runsFor(paths config.Paths, query api.Query) []runs.Run {
	if !query.Targets.Empty() {
		return []runs.Run{}
	}
	ran, err := runs.Read(paths, query.EndedSince, query.Ended)
	if err != nil {
		remark("%v", err)
	}
	return ran
}

func (t *jobTable) addRuns(ran []runs.Run) {
	for _, run := range ran {
		row := []string{link.Ref(run.Host, run.Via), string(run.State), t.shorten(run.Name), cmp.Or(text.Numbers(run.GPUs), "-"), memoryOfRun(run), timeOfRun(run, t.now)}
		row = append(row, make([]string, len(t.columns.Titles()))...)
		note := run.Reason
		if run.State == job.Succeeded && run.ExitCode.Known {
			note = ""
		}
		t.rows = append(t.rows, append(row, note))
	}
}

func memoryOfRun(run runs.Run) string {
	if run.Via == "map" {
		return "-"
	}
	return memoryOf(api.Job{State: run.State, GPUCount: len(run.GPUs), Memory: run.Memory, PeakMemory: run.PeakMemory, StartedAt: config.Known(run.StartedAt)})
}

func timeOfRun(run runs.Run, now time.Time) string {
	return cmp.Or(text.IfKnown(run.Took(now), text.Duration), "?")
}
