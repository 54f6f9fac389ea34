package queue

import (
	"errors"
	"regexp"

	"mvdan.cc/sh/v3/pattern"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/sweep"
)

// selectDescribed is Select for `last`, states and names. It may give a job twice.
func (q *Queue) selectDescribed(targets api.Targets, withEnded bool) ([]*job.Job, error) {
	var jobs []*job.Job
	if targets.Last {
		last, err := q.lastJob()
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, last)
	}
	for _, state := range targets.States {
		found, err := q.inState(state, withEnded)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, found...)
	}
	for _, name := range targets.Names {
		found, err := q.named(name, withEnded)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, found...)
	}
	return jobs, nil
}

func (q *Queue) lastJob() (*job.Job, error) {
	id, err := q.store.LastID()
	if err != nil {
		return nil, err
	}
	if id == 0 {
		return nil, errors.New("there is no job yet: `cotenant add -- COMMAND` queues one")
	}
	return q.Find(id)
}

func (q *Queue) inState(state job.State, withEnded bool) ([]*job.Job, error) {
	if state.Ended() && withEnded {
		return q.store.EndedAs(state)
	}
	return q.liveWhere(func(j *job.Job) bool { return j.State == state }), nil
}

// named lists the jobs whose own name matches a pattern. A sweep's name, such as "run-{seed}", counts only when it is typed
// in full: one without braces is its first job's, and a pattern might match the braces' text.
func (q *Queue) named(typed string, withEnded bool) ([]*job.Job, error) {
	matches := nameMatcher(typed)
	mayBeSweep := sweep.HasPlaceholder(typed)
	wanted := func(name string, sweepID int) bool {
		of := q.sweeps[sweepID]
		return matches(name) || mayBeSweep && of != nil && of.Name == typed
	}
	jobs := q.liveWhere(func(j *job.Job) bool { return wanted(j.Spec.Name, j.Sweep) })
	if len(jobs) > 0 && !withEnded {
		return jobs, nil
	}
	endedIDs, err := q.store.EndedNamed(wanted)
	switch {
	case err != nil:
		return nil, err
	case len(jobs)+len(endedIDs) == 0:
		return nil, api.UsageErrorf("%q is not a job id (7), a range (4-9), a sweep (s3) or a state, and matches no job's name: `cotenant ls --all` lists them", typed)
	case !withEnded:
		return nil, nil
	}
	ended, err := q.Select(api.JobTargets(endedIDs), true)
	return append(jobs, ended...), err
}

// nameMatcher also matches the pattern's own text, since a name may hold brackets.
func nameMatcher(typed string) func(name string) bool {
	isTyped := func(name string) bool { return name == typed }
	expression, err := pattern.Regexp(typed, pattern.EntireString)
	if err != nil {
		return isTyped
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return isTyped
	}
	return func(name string) bool { return isTyped(name) || compiled.MatchString(name) }
}

// namedAlone has the jobs that the user singled out, and so must be told of if a change does not suit them.
func (q *Queue) namedAlone(targets api.Targets) map[int]bool {
	alone := map[int]bool{}
	for _, r := range targets.Ranges {
		alone[r.First] = alone[r.First] || r.First == r.Last
	}
	if targets.Last {
		id, _ := q.store.LastID() // Select meets the same error
		alone[id] = true
	}
	return alone
}
