package replay

import (
	"testing"
	"time"

	"cotenant/config"
	jobs "cotenant/internal/job"
	"cotenant/internal/job/api"
)

// night is eight jobs of an hour and 4G, run one after another on one GPU, and a short one the next day.
func night(change func(*api.Job)) (listing api.Listing) {
	evening := time.Date(2027, 1, 1, 20, 0, 0, 0, time.UTC)
	add := func(submitted, started time.Time, took time.Duration) {
		attempt := api.Attempt{UUIDs: []string{"a"}, PeakMemory: config.Known(4 * config.GiB), StartedAt: started, EndedAt: config.Known(started.Add(took))}
		j := api.Job{
			State: jobs.Succeeded, GPUCount: 1, Asked: "whole", SubmittedAt: submitted,
			Detail: &api.Detail{Util: config.Known(20.0), History: []api.Attempt{attempt}},
		}
		change(&j)
		listing.Jobs = append(listing.Jobs, j)
	}
	for hour := range 8 {
		add(evening, evening.Add(time.Duration(hour)*time.Hour), time.Hour)
	}
	noon := evening.Add(16 * time.Hour)
	add(noon, noon, time.Minute)
	return listing
}

func TestSoonerWithAuto(t *testing.T) {
	t.Parallel()
	sizes := map[string]config.Bytes{"a": 24 * config.GiB, "unused": 80 * config.GiB}
	for name, c := range map[string]struct {
		change func(*api.Job)
		want   time.Duration
	}{
		"three fit by memory":    {func(*api.Job) {}, 5 * time.Hour},
		"two fit by utilisation": {func(j *api.Job) { j.Util = config.Known(45.0) }, 4 * time.Hour},
		"busy":                   {func(j *api.Job) { j.Util = config.Known(90.0) }, 0},
		"never measured":         {func(j *api.Job) { j.Util = config.Maybe[float64]{} }, 0},
		"a chain":                {func(j *api.Job) { j.After = []int{1} }, 0},
		"not to be tried":        {func(j *api.Job) { j.Flags = map[string]string{"retries": "0"} }, 0},
		"auto already":           {func(j *api.Job) { j.Asked = "auto" }, 0},
		"still running":          {func(j *api.Job) { j.State = jobs.Running }, 0},
	} {
		got := SoonerWithAuto(night(c.change), sizes, config.Default())
		if got.Value != c.want || got.Known != (c.want > 0) {
			t.Errorf("%s: %v sooner, want %v", name, got, c.want)
		}
	}
}
