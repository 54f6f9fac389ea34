package why

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/api"
)

const (
	// An attempt's history is read in about this many steps.
	attemptSteps = 200
	// The latest seconds have yet to be written, so a shorter lack is not worth a remark.
	notableLack = 15 * time.Second
)

func (q Question) whileItRan() (Answer, error) {
	j := q.Job.Value
	a := newAnswer(j.EndedAt.Or(q.Asked))
	if j.Detail == nil || len(j.History) == 0 || j.Cluster != "" {
		return a, nil
	}
	var during []history.Record
	var ran, watched time.Duration
	for _, attempt := range j.History {
		from := attempt.StartedAt
		to := attempt.EndedAt.Or(a.At)
		ran += to.Sub(from)
		records, err := history.Read(q.Paths, from, to, to.Sub(from)/attemptSteps)
		if err != nil {
			return a, err
		}
		for _, record := range records {
			overlap := record.Overlap(from, to)
			watched += overlap
			record.Findings, err = q.findingsDuring(attempt, record, overlap)
			if err != nil {
				return a, err
			}
			during = append(during, record)
		}
	}
	if watched == 0 {
		a.remark("There is no history of the " + text.Duration(ran) + " that it ran.")
		return a, nil
	}
	for _, f := range history.Merge(during).Findings {
		a.addPast(f)
	}
	if ran-watched > max(ran/10, notableLack) {
		a.remark(fmt.Sprintf("The history lacks %s of that time.", text.Duration(ran-watched)))
	}
	a.Heading = "In the " + text.Duration(ran) + " that it ran:"
	a.AllClear = "Nothing was wrong with the machine in the " + text.Duration(ran) + " that it ran."
	return a, nil
}

// findingsDuring keeps a record's findings that concern an attempt, which overlaps it by so much.
func (q Question) findingsDuring(attempt api.Attempt, record history.Record, overlap time.Duration) ([]history.Finding, error) {
	chosen, err := q.chosenOf(gpusOf(record))
	if err != nil {
		return nil, err
	}
	focus := diagnose.Focus{JobID: q.Job.Value.ID}
	for _, gpu := range record.GPUs {
		if slices.Contains(chosen, gpu.Label) && slices.Contains(attempt.UUIDs, gpu.UUID) {
			focus.Labels = append(focus.Labels, gpu.Label)
		}
	}
	var kept []history.Finding
	for _, f := range record.Findings {
		// A finding that would fit into the rest of the record may have been before or after the attempt.
		surely := focus.Blames(f.Finding) || f.Lasted > record.Span()-overlap
		if surely && focus.Concerns(f.Finding) {
			kept = append(kept, history.Finding{Finding: f.Finding, Lasted: min(f.Lasted, overlap)})
		}
	}
	return kept, nil
}
