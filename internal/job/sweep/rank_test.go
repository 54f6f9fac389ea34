package sweep

import (
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/metric"
)

func rankedJobs() []api.Job {
	scored := func(last, highest float64) metric.Summary {
		return metric.Summary{Last: config.Known(last), Max: config.Known(highest)}
	}
	scores := []metric.Summary{{}, scored(0.5, 0.9), {NotFinite: "nan", Max: config.Known(0.1)}, scored(0.7, 0.7), scored(-1, 0)}
	var jobs []api.Job
	for i, lr := range []string{"10", "auto", "9", "nan", "1e-3"} {
		params := []job.Param{{Name: "bs", Value: "8"}, {Name: "lr", Value: lr}}
		jobs = append(jobs, api.Job{ID: i + 1, Sweep: 1, Params: params, Metrics: metric.Summaries{{Name: "acc", Summary: scores[i]}}})
	}
	return jobs
}

func TestUnknownsGoLastEitherWayRound(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string][]int{
		"acc": {5, 2, 4, 1, 3}, "-acc": {4, 2, 5, 1, 3}, "-acc.max": {2, 4, 3, 5, 1},
		"lr": {5, 3, 1, 2, 4}, "-lr": {1, 3, 5, 2, 4}, "bs": {1, 2, 3, 4, 5}, "-ID": {5, 4, 3, 2, 1},
	} {
		sorted, err := ParseOrder(typed).Sort(rankedJobs(), time.Now())
		var got []int
		for _, j := range sorted {
			got = append(got, j.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("by %s: %v, %v", typed, got, err)
		}
	}
	_, err := ParseOrder("f1").Sort(rankedJobs(), time.Now())
	if err == nil || !strings.Contains(err.Error(), "only acc, bs, lr, energy") {
		t.Error(err)
	}
}

func TestColumnsAreWhatDiffers(t *testing.T) {
	t.Parallel()
	jobs := rankedJobs()
	columns := ColumnsOf(jobs)
	if got := strings.Join(slices.Concat(columns.Titles(), columns.Cells(&jobs[0]), columns.Cells(&jobs[2])), " "); got != "lr acc 10 - 9 nan" {
		t.Error(got)
	}
	if alone := ColumnsOf(jobs[:1]).Params; !slices.Equal(alone, []string{"bs", "lr"}) {
		t.Errorf("one job has %v", alone)
	}
}

func TestTheBestEndIsGuessedFromTheName(t *testing.T) {
	t.Parallel()
	for name, highest := range map[string]bool{"val_acc": true, "power": true, "F1": true, "valLoss": false, "eval/WER": false, "top1_err": false} {
		if BestFirst(name).Descending != highest {
			t.Errorf("%s: %s", name, BestFirst(name).Describe())
		}
	}
}
