package replay

import (
	"cmp"
	"math"
	"slices"

	"cotenant/config"
)

// Figures are what a replay found. Levels are means over the makespan, or those at the end of an inflation test,
// which has no times.
type Figures struct {
	Policy    config.Policy         `json:"policy"`
	Placement config.Placement      `json:"placement"`
	Seed      uint64                `json:"seed"`
	Seeds     int                   `json:"seeds"` // the figures are means of this many, from Seed on
	Inflate   config.Maybe[float64] `json:"inflate"`
	Nodes     int                   `json:"nodes"`
	GPUs      int                   `json:"gpus"`
	Jobs      int                   `json:"jobs"`
	// NotStarted counts the jobs that could never fit, or that an inflation test turned away.
	NotStarted int `json:"jobs_not_started"`
	// Refusal is why the first of them could never fit.
	Refusal string `json:"-"`

	Allocated     float64               `json:"allocated_percent"`
	Unallocated   float64               `json:"unallocated_gpus"`
	Fragmentation float64               `json:"fragmentation_percent"`
	LoadVariance  config.Maybe[float64] `json:"load_variance"`

	MeanWait config.Maybe[float64] `json:"mean_wait_s"`
	P95Wait  config.Maybe[float64] `json:"p95_wait_s"`
	MaxWait  config.Maybe[float64] `json:"max_wait_s"`
	// LargeFrom is the 95th percentile of the jobs' sizes. A job of at least that size is large.
	LargeFrom     config.Maybe[float64] `json:"large_job_gpus"`
	LargeMeanWait config.Maybe[float64] `json:"large_mean_wait_s"`
	LargeP95Wait  config.Maybe[float64] `json:"large_p95_wait_s"`
	Makespan      config.Maybe[float64] `json:"makespan_s"`
	// Waiting is the longest that the queue was in each of some equal slices of the makespan, for the first seed.
	Waiting []int `json:"waiting_jobs"`
}

func (f *Figures) setLevels(l level, variance config.Maybe[float64]) {
	if gpus := float64(f.GPUs); gpus > 0 {
		f.Allocated = 100 * l.allocated / gpus
		f.Fragmentation = 100 * max(0, l.fragments) / gpus
		f.Unallocated = max(0, gpus-l.allocated)
	}
	f.LoadVariance = variance
	if f.Waiting == nil {
		f.Waiting = []int{}
	}
}

func (f *Figures) setWaits(waits []wait) {
	if len(waits) == 0 {
		return
	}
	slices.SortFunc(waits, func(a, b wait) int { return cmp.Compare(a.gpus, b.gpus) })
	f.LargeFrom = config.Known(percentile95(waits).gpus)
	large := waits[slices.IndexFunc(waits, func(w wait) bool { return w.gpus >= f.LargeFrom.Value }):]
	f.LargeMeanWait, f.LargeP95Wait = summarise(large)
	f.MeanWait, f.P95Wait = summarise(waits)
	f.MaxWait = config.Known(waits[len(waits)-1].seconds)
}

// summarise leaves the waits sorted.
func summarise(waits []wait) (mean, p95 config.Maybe[float64]) {
	slices.SortFunc(waits, func(a, b wait) int { return cmp.Compare(a.seconds, b.seconds) })
	var sum float64
	for _, w := range waits {
		sum += w.seconds
	}
	return config.Known(sum / float64(len(waits))), config.Known(percentile95(waits).seconds)
}

func percentile95(sorted []wait) wait { return sorted[(len(sorted)*95+99)/100-1] }

func (f *Figures) measures() []*float64 {
	return []*float64{
		&f.Allocated, &f.Unallocated, &f.Fragmentation, &f.LoadVariance.Value, &f.MeanWait.Value, &f.P95Wait.Value, &f.MaxWait.Value,
		&f.LargeFrom.Value, &f.LargeMeanWait.Value, &f.LargeP95Wait.Value, &f.Makespan.Value,
	}
}

// mean averages runs that differ only in their seeds, and rounds away the noise of floating point.
func mean(runs []Figures) Figures {
	all := runs[0]
	sums := all.measures()
	for _, run := range runs[1:] {
		all.Jobs += run.Jobs
		all.NotStarted += run.NotStarted
		for i, value := range run.measures() {
			*sums[i] += *value
		}
	}
	all.Seeds = len(runs)
	all.Jobs /= len(runs)
	all.NotStarted /= len(runs)
	for _, sum := range sums {
		*sum = math.Round(*sum/float64(len(runs))*1e6) / 1e6
	}
	return all
}
