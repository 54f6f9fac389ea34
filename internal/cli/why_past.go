package cli

import (
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/api"
)

// An attempt's history is read in about this many steps.
const attemptSteps = 200

func (q question) at(moment time.Time) (answer, error) {
	record, found, err := history.At(q.paths, moment)
	if err != nil {
		return answer{}, err
	}
	if !found {
		return answer{}, q.noHistory(moment)
	}
	chosen, err := q.choose(gpusOf(record))
	if err != nil {
		return answer{}, err
	}
	focus := diagnose.Focus{JobID: q.job.Value.ID}
	if q.pid != 0 {
		focus.PIDs = []int{q.pid}
	}
	inFocus := func(t history.Tenant) bool {
		return q.job.Known && t.JobID == focus.JobID || q.pid != 0 && t.PID == q.pid
	}
	a := newAnswer(moment)
	// A job that was on no GPU then, but had been added and had not started, was waiting for one.
	j := q.job.Value
	focus.Waiting = j.State != "" && !moment.Before(j.SubmittedAt) && moment.Before(j.StartedAt.Or(j.EndedAt.Or(q.asked))) &&
		!slices.ContainsFunc(record.GPUs, func(gpu history.GPU) bool { return slices.ContainsFunc(gpu.Tenants, inFocus) })
	for _, gpu := range record.GPUs {
		if slices.Contains(chosen, gpu.Label) && (!q.job.Known && q.pid == 0 || focus.Waiting || slices.ContainsFunc(gpu.Tenants, inFocus)) {
			focus.Labels = append(focus.Labels, gpu.Label)
			if _, partitioned := record.GPU(gpu.Label + ":0"); !partitioned {
				a.GPUs = append(a.GPUs, gpuThen(gpu))
			}
		}
	}
	if len(focus.Labels) == 0 && (q.job.Known || q.pid != 0) {
		return a, fmt.Errorf("it did not use %s at %s: leave out the id to see who did", q.scope(), text.Moment(moment, q.asked))
	}
	for _, f := range record.Findings {
		if focus.Concerns(f.Finding) {
			a.Findings = append(a.Findings, timedFinding{f.Finding, config.Known(f.Lasted.Seconds())})
		}
	}
	span := fmt.Sprintf("From %s to %s", record.From.Format("Jan 2 15:04:05"), record.To.Format("15:04:05"))
	a.heading, a.allClear, a.showWho = span+":", span+", nothing was wrong.", true
	return a, nil
}

func (q question) noHistory(moment time.Time) error {
	start, found, err := history.Start(q.paths)
	when := text.Moment(moment, q.asked)
	switch {
	case err != nil:
		return err
	case !found:
		return fmt.Errorf("there is no history of %s: it is kept while the daemon runs, and `cotenant daemon start` starts that", when)
	case moment.Before(start) && when == text.Moment(start, q.asked):
		return fmt.Errorf("there is no history of %s: it begins at %s", moment.Local().Format(time.TimeOnly), start.Local().Format(time.TimeOnly))
	case moment.Before(start):
		return fmt.Errorf("there is no history of %s: it begins at %s", when, text.Moment(start, q.asked))
	}
	return fmt.Errorf("there is no history of %s: the daemon was not running then", when)
}

func (q question) whileItRan() (answer, error) {
	j := q.job.Value
	a := newAnswer(j.EndedAt.Or(q.asked))
	if j.Detail == nil || len(j.History) == 0 || j.Cluster != "" {
		return a, nil
	}
	var during []history.Record
	var ran, watched time.Duration
	for _, attempt := range j.History {
		from, to := attempt.StartedAt, attempt.EndedAt.Or(a.At)
		records, err := history.Read(q.paths, from, to, to.Sub(from)/attemptSteps)
		if err != nil {
			return a, err
		}
		ran += to.Sub(from)
		for _, record := range records {
			watched += record.Overlap(from, to)
			if record.Findings, err = q.findingsDuring(attempt, record, record.Overlap(from, to)); err != nil {
				return a, err
			}
			during = append(during, record)
		}
	}
	for _, f := range history.Merge(during).Findings {
		a.Findings = append(a.Findings, timedFinding{f.Finding, config.Known(f.Lasted.Seconds())})
	}
	if watched == 0 {
		a.remark("There is no history of the " + text.Duration(ran) + " that it ran.")
		return a, nil
	}
	if unwatched := ran - watched; unwatched > max(ran/10, 15*time.Second) {
		a.remark(fmt.Sprintf("The history lacks %s of that time.", text.Duration(unwatched)))
	}
	a.heading = "In the " + text.Duration(ran) + " that it ran:"
	a.allClear = "Nothing was wrong with the machine in the " + text.Duration(ran) + " that it ran."
	return a, nil
}

// findingsDuring keeps a record's findings that concern an attempt, which overlaps it by so much.
func (q question) findingsDuring(attempt api.Attempt, record history.Record, overlap time.Duration) (kept []history.Finding, err error) {
	chosen, err := q.choose(gpusOf(record))
	focus := diagnose.Focus{JobID: q.job.Value.ID}
	for _, gpu := range record.GPUs {
		if slices.Contains(chosen, gpu.Label) && slices.Contains(attempt.UUIDs, gpu.UUID) {
			focus.Labels = append(focus.Labels, gpu.Label)
		}
	}
	for _, f := range record.Findings {
		// A finding that would fit into the rest of the record may have been before or after the attempt.
		surely := focus.Blames(f.Finding) || f.Lasted > record.Span()-overlap
		if surely && focus.Concerns(f.Finding) {
			kept = append(kept, history.Finding{Finding: f.Finding, Lasted: min(f.Lasted, overlap)})
		}
	}
	return kept, err
}

func gpusOf(record history.Record) []namedGPU {
	gpus := make([]namedGPU, len(record.GPUs))
	for i, gpu := range record.GPUs {
		gpus[i] = namedGPU{gpu.Label, gpu.UUID}
	}
	return gpus
}
