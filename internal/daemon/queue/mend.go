package queue

import (
	"errors"
	"fmt"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/sweep"
)

// A filledChange is a change with one job's values in the place of its placeholders.
type filledChange struct {
	api.Change
	params []job.Param
	// template is the new command before it was filled in, and nil if it had nothing to fill.
	template job.Words
}

func (q *Queue) fill(j *job.Job, change api.Change) (filled filledChange, err error) {
	filled = filledChange{Change: change, params: j.Spec.Params}
	if j.Sweep == 0 && len(change.Params) > 0 {
		return filled, errors.New("--param is for the jobs of a sweep")
	}
	if j.Sweep == 0 {
		return filled, nil
	}
	member, err := sweep.Member{ID: j.ID, Params: j.Spec.Params}.With(change.Params)
	if err != nil {
		return filled, err
	}
	filled.params = member.Params
	filled.Options, err = member.Flags(change.Options)
	if err != nil {
		return filled, err
	}
	switch {
	case change.Command == nil && len(change.Params) > 0:
		current := q.Template(j)
		if current == nil {
			return filled, errors.New("its command was replaced, so give one with the {placeholders} after --")
		}
		filled.template = current.Template
		filled.Shell = j.Spec.Shell
	// Any other command stays as it was typed, with its doubled braces too.
	case member.IsNamedIn(change.Command...):
		filled.template = change.Command
	}
	if filled.template == nil {
		return filled, nil
	}
	context, err := q.Context(j)
	if err != nil {
		return filled, err
	}
	member.Env = context.Env
	filled.Command, err = member.Command(filled.template, filled.Shell)
	return filled, err
}

// remarkOnBraces tells of a name in a sweep's new command that is no parameter, since it may be a slip.
func (tx *Tx) remarkOnBraces(change api.Change, changed []int) (remarks []string) {
	if change.Command == nil {
		return nil
	}
	told := map[int]bool{0: true} // sweeps
	for _, id := range changed {
		j := tx.current(id)
		if told[j.Sweep] {
			continue
		}
		told[j.Sweep] = true
		braces := sweep.Member{ID: j.ID, Params: j.Spec.Params}.Unfilled(change.Command)
		if len(braces) > 0 {
			remarks = append(remarks, fmt.Sprintf("passed %s on as typed: sweep s%d has no such parameter", text.List(braces), j.Sweep))
		}
	}
	return remarks
}

// releaseHeldFor releases the jobs that were held because of failures which are now retried.
func (tx *Tx) releaseHeldFor(retried []int) (remarks []string) {
	failures := map[int]bool{}
	sweeps := map[int]bool{}
	for _, id := range retried {
		before := tx.changes[tx.index[id]].Before
		if before.State == job.Failed {
			failures[id] = true
			sweeps[before.Sweep] = before.Sweep != 0
		}
	}
	held := tx.q.liveWhere(func(j *job.Job) bool { return j.HeldFor != 0 && (failures[j.HeldFor] || sweeps[j.Sweep]) })
	for _, j := range sortedSet(held) {
		tx.Move(j, job.Queued, "").ReadyAt = tx.now
	}
	if len(held) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("also released %s that the failures had held", text.Count(len(held), "job"))}
}
