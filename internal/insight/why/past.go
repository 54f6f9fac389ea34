package why

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/instance"
)

func (q Question) atMoment() (Answer, error) {
	a := newAnswer(q.At)
	record, err := q.recordAt(&a)
	if err != nil {
		return Answer{}, err
	}
	focus, err := q.focusThen(record)
	if err != nil {
		return Answer{}, err
	}
	for _, gpu := range record.GPUs {
		_, partitioned := record.GPU(gpu.Label + ":0")
		if slices.Contains(focus.Labels, gpu.Label) && !partitioned {
			a.addGPU(gpu)
		}
	}
	for _, f := range record.Findings {
		if focus.Concerns(f.Finding) {
			a.addPast(f)
		}
	}
	span := fmt.Sprintf("From %s to %s", record.From.Format("Jan 2 15:04:05"), record.To.Format(time.TimeOnly))
	a.Heading = span + ":"
	a.AllClear = span + ", nothing was wrong."
	a.ListsTenants = true
	return a, nil
}

// recordAt finds the record that best tells of the moment, and remarks on one that tells less than usual.
func (q Question) recordAt(a *Answer) (history.Record, error) {
	const seldom = "While no GPU is in use, the daemon looks only now and then, so a process that came and went may be missing."
	record, found, err := history.At(q.Paths, q.At)
	if err != nil {
		return record, err
	}
	if found {
		if record.Sparse > 0 {
			a.remark(seldom)
		}
		return record, nil
	}
	// The time since a resting daemon's last look is recorded only at its next.
	record, found, err = history.LastLook(q.Paths, q.At, q.Asked)
	if err != nil {
		return record, err
	}
	if !found || !instance.Running(q.Paths) {
		return record, q.noHistory()
	}
	a.remark("This is the daemon's last look, " + text.Duration(q.At.Sub(record.To)) + " before. " + seldom)
	return record, nil
}

func (q Question) focusThen(record history.Record) (diagnose.Focus, error) {
	chosen, err := q.chosenOf(gpusOf(record))
	if err != nil {
		return diagnose.Focus{}, err
	}
	focus := diagnose.Focus{JobID: q.Job.Value.ID}
	if q.PID != 0 {
		focus.PIDs = []int{q.PID}
	}
	focus.Waiting = q.jobHadYetToStart() && !slices.ContainsFunc(record.GPUs, q.workWasOn)
	for _, gpu := range record.GPUs {
		if slices.Contains(chosen, gpu.Label) && (!q.aboutWork() || focus.Waiting || q.workWasOn(gpu)) {
			focus.Labels = append(focus.Labels, gpu.Label)
		}
	}
	if len(focus.Labels) == 0 && q.aboutWork() {
		return focus, fmt.Errorf("it did not use %s at %s: leave out the id to see who did", q.scope(), text.Moment(q.At, q.Asked))
	}
	return focus, nil
}

func (q Question) jobHadYetToStart() bool {
	j := q.Job.Value
	waitedUntil := j.StartedAt.Or(j.EndedAt.Or(q.Asked))
	return q.jobDescribed() && !q.At.Before(j.SubmittedAt) && q.At.Before(waitedUntil)
}

func (q Question) workWasOn(gpu history.GPU) bool {
	return slices.ContainsFunc(gpu.Tenants, func(t history.Tenant) bool {
		return q.Job.Known && t.JobID == q.Job.Value.ID || q.PID != 0 && t.PID == q.PID
	})
}

func (q Question) noHistory() error {
	start, found, err := history.Start(q.Paths)
	if err != nil {
		return err
	}
	asked := text.Moment(q.At, q.Asked)
	if !found {
		return fmt.Errorf("there is no history of %s: it is kept while the daemon runs, and `cotenant daemon start` starts that", asked)
	}
	if !q.At.Before(start) {
		return fmt.Errorf("there is no history of %s: the daemon was not running then", asked)
	}
	begins := text.Moment(start, q.Asked)
	if asked == begins {
		asked = q.At.Local().Format(time.TimeOnly)
		begins = start.Local().Format(time.TimeOnly)
	}
	return fmt.Errorf("there is no history of %s: it begins at %s", asked, begins)
}

func gpusOf(record history.Record) []namedGPU {
	gpus := make([]namedGPU, len(record.GPUs))
	for i, gpu := range record.GPUs {
		gpus[i] = namedGPU{gpu.Label, gpu.UUID}
	}
	return gpus
}
