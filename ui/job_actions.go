package ui

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// jobActions act on a job, or on all of a sweep. The daemon decides what suits a job's state, and says why not.
func jobActions(m *model, row jobRow, acted func()) (common, rare []action) {
	on := func(help, key string, do func(jobRow, *model) tea.Cmd) action {
		return bind(help, func() tea.Cmd {
			if row.Job == nil {
				return nil
			}
			acted()
			return do(row, m)
		}, strings.Split(key, " ")...)
	}
	verb := func(verb api.Verb, did string) func(jobRow, *model) tea.Cmd {
		return func(r jobRow, m *model) tea.Cmd { return m.change(api.Change{Verb: verb, Targets: r.targets()}, did) }
	}
	raise := func(by int, did string) func(jobRow, *model) tea.Cmd {
		return func(r jobRow, m *model) tea.Cmd {
			return m.change(api.Change{Verb: api.Set, Targets: r.targets(), Raise: by}, did+" the priority of")
		}
	}
	single := row.Job != nil && row.sweep == nil
	release := row.has(job.Held) && !row.has(job.Queued)
	waiting := row.has(job.Queued) || row.has(job.Held)
	return []action{
			on("follow the log", "l", jobRow.openLog).hinted("log", single && row.Attempts > 0),
			on("cancel, after asking", "x", jobRow.cancel).hinted("cancel", waiting || row.has(job.Running)),
			on("hold, or release", "h", choose(release, verb(api.Release, "Released"), verb(api.Hold, "Held"))).
				hinted(choose(release, "release", "hold"), waiting),
			on("raise or lower the priority", "+ =", raise(+1, "Raised")).named("+/-").hinted("priority", waiting),
			on("", "-", raise(-1, "Lowered")),
			on("retry; in a sweep, failures", "r", verb(api.Retry, "Queued again:")).hinted("retry", row.has(job.Failed) || row.has(job.Cancelled)),
			on("edit", "e", jobRow.edit).hinted("edit", waiting),
		}, []action{
			on("duplicate", "d", jobRow.duplicate).hinted("duplicate", single),
			on("start now, if memory fits", "n", verb(api.Start, "Starting")).hinted("start now", single && waiting),
			on("stop and requeue", "R", jobRow.requeue).hinted("requeue", row.has(job.Running)),
			on("limit a sweep to N at once", "L", jobRow.limit).hinted("limit", !single && waiting),
			on("remove, with its logs", "D", jobRow.remove).hinted("remove", row.Job != nil && row.State.Ended()),
		}
}

func (r jobRow) has(state job.State) bool {
	if r.sweep != nil {
		return r.sweep.Counts[state] > 0
	}
	return r.Job != nil && r.State == state
}

func (r jobRow) targets() api.Targets {
	if r.sweep != nil {
		return api.SweepTarget(r.Sweep)
	}
	return api.JobTarget(r.ID)
}

func (r jobRow) title() string {
	return fmt.Sprintf("%s %s (%s)", choose(r.sweep != nil, "sweep", "job"), r.id(), text.Shorten(r.Name, 40))
}

func (r jobRow) cancel(m *model) tea.Cmd {
	detail := ""
	switch {
	case r.State.Ended():
		m.warn("Nothing to cancel: " + r.title() + " has ended.")
		return nil
	case r.sweep != nil:
		detail = fmt.Sprintf("That ends %s, of which %d running.", text.Count(r.sweep.Total-r.sweep.Ended(), "job"), r.sweep.Counts[job.Running])
	case r.State == job.Running:
		detail = "It has run for " + age(r.StartedAt, m.now) + ". It gets its stop signal first, so it can save its work."
	}
	return m.open(&confirmation{title: "Cancel", question: "Cancel " + r.title() + "?", detail: detail, then: func(int) tea.Cmd {
		return m.change(api.Change{Verb: api.Cancel, Targets: r.targets()}, "Cancelled")
	}})
}

func (r jobRow) requeue(m *model) tea.Cmd {
	if !r.has(job.Running) {
		m.warn("Nothing to requeue: " + r.title() + " is not running.")
		return nil
	}
	return m.open(&confirmation{
		title: "Requeue", question: "Stop " + r.title() + " and put it back?", detail: "Its command runs again from the start.",
		choices: []string{"queued", "held"},
		then: func(choice int) tea.Cmd {
			return m.change(api.Change{Verb: api.Requeue, Targets: r.targets(), ThenHold: choice == 1}, "Requeued")
		},
	})
}

func (r jobRow) remove(m *model) tea.Cmd {
	return m.open(&confirmation{title: "Remove", question: "Remove " + r.title() + "?", detail: "Its logs go with it.", then: func(int) tea.Cmd {
		return m.change(api.Change{Verb: api.Remove, Targets: r.targets()}, "Removed")
	}})
}

func (r jobRow) limit(m *model) tea.Cmd {
	if r.Sweep == 0 {
		m.warn("Only a sweep has a limit. For the whole queue, press t and set max_running.")
		return nil
	}
	return m.open(newPrompt(fmt.Sprintf("Most jobs of s%d at once (0 for any)", r.Sweep), func(typed string) (tea.Cmd, error) {
		limit, err := strconv.Atoi(strings.TrimSpace(typed))
		if err != nil || limit < 0 {
			return nil, fmt.Errorf("%q is not a whole number of 0 or more", typed)
		}
		change := api.Change{Verb: api.Set, Targets: api.SweepTarget(r.Sweep), Limit: &limit}
		return m.commit(func(ctx context.Context) error {
			_, err := m.options.Queue.Change(ctx, change)
			return err
		}, m.announce(fmt.Sprintf("Set the limit of sweep s%d to %d.", r.Sweep, limit))), nil
	}))
}

func (r jobRow) openLog(m *model) tea.Cmd {
	if r.sweep != nil {
		m.warn("Each job of a sweep has its own log: press enter to list them.")
		return nil
	}
	return m.open(&logPage{job: *r.Job})
}

func (r jobRow) edit(m *model) tea.Cmd {
	return r.withSource(m, func(source api.Source) *form { return newEditForm(r, source) })
}

func (r jobRow) duplicate(m *model) tea.Cmd {
	return r.withSource(m, func(source api.Source) *form { return newDuplicateForm(r, source) })
}

func (r jobRow) withSource(m *model, makeForm func(api.Source) *form) tea.Cmd {
	waiting := &interlude{}
	m.stack = append(m.stack, waiting)
	return request(m, func(ctx context.Context) (api.Source, error) { return m.options.Queue.Source(ctx, r.ID) },
		func(source api.Source, err error) tea.Cmd {
			if err != nil {
				m.close(waiting)
				return m.fail(err)
			}
			return waiting.giveWayTo(m, makeForm(source))
		})
}
