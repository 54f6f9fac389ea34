package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/energy"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A GPU is how a card or a MIG slice spent the span.
type GPU struct {
	Index int    `json:"index"`
	Label string `json:"label"`
	// Watched is how much of the span the history has. The other figures are of that time.
	Watched float64               `json:"watched_seconds"`
	Busy    config.Maybe[float64] `json:"busy_percent"` // time in which it had any work
	Util    config.Maybe[float64] `json:"util_percent"` // the mean
	Energy
	Timeline []Run `json:"timeline"`
}

// Energy is what was drawn, and for what. It is unknown where no card reported any.
type Energy struct {
	Total config.Maybe[float64] `json:"energy_joules"`
	// Jobs are all that had a claim, whoever's they were.
	Jobs      config.Maybe[float64] `json:"job_energy_joules"`
	Outsiders config.Maybe[float64] `json:"outsider_energy_joules"`
	Idle      config.Maybe[float64] `json:"idle_energy_joules"`
}

func energyOf(use energy.Use) Energy {
	if use.Total() == 0 {
		return Energy{}
	}
	return Energy{config.Known(use.Total()), config.Known(use.Claims), config.Known(use.Outsiders), config.Known(use.Idle)}
}

// A Run is one attempt of a job on a GPU.
type Run struct {
	JobID     int                     `json:"job_id"`
	StartedAt time.Time               `json:"started_at"`
	EndedAt   config.Maybe[time.Time] `json:"ended_at"`
	Failed    bool                    `json:"failed"`
}

// A tally sums up a GPU's records.
type tally struct {
	watched, busy, measured float64 // seconds
	util                    float64 // percent-seconds
	use                     energy.Use
	runs                    []Run
}

// tallies has a tally for each GPU, by label.
type tallies map[string]*tally

func (ts tallies) of(label string) *tally {
	if ts[label] == nil {
		ts[label] = &tally{runs: []Run{}}
	}
	return ts[label]
}

func gpus(sources Sources, since, until time.Time) ([]GPU, Energy) {
	byLabel := tallies{}
	labels := map[string]string{} // by UUID
	for _, record := range sources.Records {
		for _, gpu := range record.GPUs {
			labels[gpu.UUID] = gpu.Label
			byLabel.of(gpu.Label).add(gpu, record.Span(), record.Overlap(since, until))
		}
	}
	for _, j := range sources.Jobs {
		for _, attempt := range attemptsOf(j) {
			if j.Cluster != "" || attempt.EndedAt.Or(until).Before(since) {
				continue
			}
			for _, label := range labelsOf(attempt, labels) {
				t := byLabel.of(label)
				t.runs = append(t.runs, Run{j.ID, attempt.StartedAt, attempt.EndedAt, attemptFailed(j, attempt)})
			}
		}
	}
	all := make([]GPU, 0, len(byLabel))
	for label, t := range byLabel {
		all = append(all, t.gpu(label))
	}
	slices.SortFunc(all, func(a, b GPU) int { return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Label, b.Label)) })
	var total energy.Use
	for _, gpu := range all {
		total = total.Plus(byLabel[gpu.Label].use, 1)
	}
	return all, energyOf(total)
}

// add counts the part of a record that lies in the report's span.
func (t *tally) add(gpu history.GPU, span, overlap time.Duration) {
	seconds := overlap.Seconds()
	share := seconds / span.Seconds()
	t.watched += seconds
	t.busy += gpu.Busy.Seconds() * share
	t.use = t.use.Plus(gpu.Energy, share)
	util, measured := gpu.Means[history.Util]
	if measured {
		t.util += util * seconds
		t.measured += seconds
	}
}

func attemptFailed(j api.Job, attempt api.Attempt) bool {
	if j.State == job.Failed && attempt.Number == j.Attempts {
		return true
	}
	return j.State != job.Cancelled && !attempt.Setback.ForAnother() && attempt.ExitCode.Value != 0
}

// labelsOf goes by UUID where the history knows it, since an index names neither a MIG slice nor the same card after a reboot.
func labelsOf(attempt api.Attempt, byUUID map[string]string) (labels []string) {
	for i, index := range attempt.GPUs {
		label := strconv.Itoa(index)
		if i < len(attempt.UUIDs) {
			label = cmp.Or(byUUID[attempt.UUIDs[i]], label)
		}
		labels = append(labels, label)
	}
	return labels
}

func (t *tally) gpu(label string) GPU {
	slices.SortStableFunc(t.runs, func(a, b Run) int { return a.StartedAt.Compare(b.StartedAt) })
	gpu := GPU{Label: label, Watched: t.watched, Energy: energyOf(t.use), Timeline: t.runs}
	card, _, _ := strings.Cut(label, ":")
	gpu.Index, _ = strconv.Atoi(card)
	if t.watched > 0 {
		gpu.Busy = config.Known(100 * t.busy / t.watched)
	}
	if t.measured > 0 {
		gpu.Util = config.Known(t.util / t.measured)
	}
	return gpu
}
