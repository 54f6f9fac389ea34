package sweep

import (
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func TestCSVKeepsTextAsTextAndColumnsApart(t *testing.T) {
	start := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	params := func(lr, name string) []job.Param {
		return []job.Param{{Name: "lr", Value: lr}, {Name: "Name", Value: name}}
	}
	var out strings.Builder
	err := WriteCSV(&out, []Outcome{
		OutcomeOf(api.Job{
			ID: 1, Name: "a", State: job.Succeeded, ExitCode: config.Known(0), Attempts: 1, GPUs: []int{0, 1}, LastLine: "loss, 0.1",
			StartedAt: config.Known(start), EndedAt: config.Known(start.Add(1500 * time.Millisecond)), PeakMemory: config.Known(config.GiB),
			Params: params("-1e-3", "=1+1"),
		}),
		OutcomeOf(api.Job{ID: 2, Name: "b", State: job.Queued, Params: params("1", "x")}),
	}, false)
	const want = `id,lr,param_Name,name,state,exit_code,attempts,gpus,started_at,ended_at,duration_s,peak_memory_bytes,energy_joules,reason,last_line
1,-1e-3,'=1+1,a,succeeded,0,1,0 1,2030-01-02T03:04:05Z,2030-01-02T03:04:06Z,1.500,1073741824,,,"loss, 0.1"
2,1,x,b,queued,,0,,,,,,,,
`
	if err != nil || out.String() != want {
		t.Errorf("%v:\n%s", err, &out)
	}
}
