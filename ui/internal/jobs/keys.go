package jobs

import (
	"fmt"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/widget"
)

// jobKeys act on a job, or on all of a sweep. The daemon decides what suits a job's state, and says why not.
type jobKeys struct {
	window *pane.Window
	logs   Logs
	forms  form.Opener
}

// actions call `acting` before they do anything.
func (k *jobKeys) actions(r row, acting func()) (common, rare []pane.Action) {
	bind := func(help string, do func(row), keys ...string) pane.Action {
		return pane.Bind(help, func() {
			if r.Job != nil {
				acting()
				do(r)
			}
		}, keys...)
	}
	single := r.Job != nil && r.sweep == nil
	waiting := r.has(job.Queued) || r.has(job.Held)
	hold := bind("hold, or release", k.verb(api.Hold, "Held"), "h").HintedIf(waiting, "hold")
	if r.has(job.Held) && !r.has(job.Queued) {
		hold = bind("hold, or release", k.verb(api.Release, "Released"), "h").Hinted("release")
	}
	common = []pane.Action{
		bind("follow the log", k.openLog, "l").HintedIf(single && r.Attempts > 0, "log"),
		bind("cancel, after asking", k.cancel, "x").HintedIf(waiting || r.has(job.Running), "cancel"),
		hold,
		bind("raise or lower the priority", k.raise(+1, "Raised"), "+", "=").Named("+/-").HintedIf(waiting, "priority"),
		bind("", k.raise(-1, "Lowered"), "-"),
		bind("retry; in a sweep, failures", k.verb(api.Retry, "Queued again:"), "r").HintedIf(r.has(job.Failed) || r.has(job.Cancelled), "retry"),
		bind("edit", k.edit, "e").HintedIf(waiting, "edit"),
	}
	rare = []pane.Action{
		bind("duplicate", k.duplicate, "d").HintedIf(single, "duplicate"),
		bind("start now, if memory fits", k.verb(api.Start, "Starting"), "n").HintedIf(single && waiting, "start now"),
		bind("stop and requeue", k.requeue, "R").HintedIf(r.has(job.Running), "requeue"),
		bind("retry, on a fresh snapshot", k.retryAfresh, "F"),
		bind("limit a sweep to N at once", k.limit, "L").HintedIf(!single && waiting, "limit"),
		bind("remove, with its logs", k.remove, "D").HintedIf(r.Job != nil && r.State.Ended(), "remove"),
	}
	return common, rare
}

func (k *jobKeys) change(r row, change api.Change, did string) {
	change.Targets = r.targets()
	r.queue.Change(change, did, k.window.Fail)
}

func (k *jobKeys) verb(verb api.Verb, did string) func(row) {
	return func(r row) { k.change(r, api.Change{Verb: verb}, did) }
}

func (k *jobKeys) retryAfresh(r row) {
	k.change(r, api.Change{Verb: api.Retry, FreshSnapshot: true}, "Queued again:")
}

func (k *jobKeys) raise(by int, did string) func(row) {
	return func(r row) { k.change(r, api.Change{Verb: api.Set, Raise: by}, did+" the priority of") }
}

func (k *jobKeys) cancel(r row) {
	question := widget.Question{
		Title:  "Cancel",
		Text:   "Cancel " + r.title() + "?",
		Agreed: func(int) { k.change(r, api.Change{Verb: api.Cancel}, "Cancelled") },
	}
	switch {
	case r.State.Ended():
		k.window.Warn("Nothing to cancel: " + r.title() + " has ended.")
		return
	case r.sweep != nil:
		unfinished := text.Count(r.sweep.Total-r.sweep.Ended(), "job")
		question.Detail = fmt.Sprintf("That ends %s, of which %d running.", unfinished, r.sweep.Counts[job.Running])
	case r.State == job.Running:
		question.Detail = "It has run for " + spell.Age(r.StartedAt, k.window.Now()) + ". It gets its stop signal first, so it can save its work."
	}
	widget.Confirm(&k.window.Stack, question)
}

func (k *jobKeys) requeue(r row) {
	if !r.has(job.Running) {
		k.window.Warn("Nothing to requeue: " + r.title() + " is not running.")
		return
	}
	widget.Confirm(&k.window.Stack, widget.Question{
		Title:   "Requeue",
		Text:    "Stop " + r.title() + " and put it back?",
		Detail:  "Its command runs again from the start.",
		Choices: []string{"queued", "held"},
		Agreed:  func(choice int) { k.change(r, api.Change{Verb: api.Requeue, ThenHold: choice == 1}, "Requeued") },
	})
}

func (k *jobKeys) remove(r row) {
	widget.Confirm(&k.window.Stack, widget.Question{
		Title:  "Remove",
		Text:   "Remove " + r.title() + "?",
		Detail: "Its logs go with it.",
		Agreed: func(int) { k.change(r, api.Change{Verb: api.Remove}, "Removed") },
	})
}

func (k *jobKeys) limit(r row) {
	if r.Sweep == 0 {
		k.window.Warn("Only a sweep has a limit. For the whole queue, press t and set max_running.")
		return
	}
	label := fmt.Sprintf("Most jobs of %s at once (0 for any)", r.queue.SweepID(r.Sweep))
	k.window.Open(widget.NewPrompt(k.window, label, func(typed string) error {
		limit, err := strconv.Atoi(strings.TrimSpace(typed))
		if err != nil || limit < 0 {
			return fmt.Errorf("%q is not a whole number of 0 or more", typed)
		}
		r.queue.SetLimit(r.Sweep, limit)
		return nil
	}))
}

func (k *jobKeys) openLog(r row) {
	if r.sweep != nil {
		k.window.Warn("Each job of a sweep has its own log: press enter to list them.")
		return
	}
	k.logs.Open(r.queue, *r.Job)
}

func (k *jobKeys) edit(r row) { k.forms.Edit(r.queue, r.ID, r.title(), r.targets()) }

func (k *jobKeys) duplicate(r row) { k.forms.Duplicate(r.queue, r.ID, r.title()) }
