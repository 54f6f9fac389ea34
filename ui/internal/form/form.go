// Package form has the dialogs with fields: the form for a job, and the one for the thresholds.
package form

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/widget"
)

// An Opener opens forms for jobs.
type Opener struct {
	Window *pane.Window
	Queues queue.All
	Route  Router
	// Context is where added jobs run.
	Context job.Context
}

// Add opens an empty form.
func (o Opener) Add() {
	f := o.newForm(o.Queues.Here(), "Queue a command", api.Source{Spec: job.NewSpec(), Context: o.Context})
	f.offerHosts(o.Route)
	o.Window.Open(f)
}

// Duplicate opens a form for a copy of a job.
func (o Opener) Duplicate(q *queue.Queue, id int, title string) {
	o.openFrom(q, id, func(source api.Source) pane.Dialog {
		source.Spec.Hold = false
		source.Spec.Params = nil
		source.Spec.After = nil
		source.Spec.AfterAny = nil
		f := o.newForm(q, "Queue a copy of "+title, source)
		f.offerHosts(o.Route)
		return f
	})
}

// Edit opens a form that starts from one job, and changes the targets.
func (o Opener) Edit(q *queue.Queue, id int, title string, targets api.Targets) {
	o.openFrom(q, id, func(source api.Source) pane.Dialog {
		if len(targets.Sweeps) > 0 && source.Template != nil {
			source.Spec.Command = source.Template
		}
		f := o.newForm(q, "Edit "+title, source)
		f.editing = targets
		if f.editsSweep() {
			f.Focus = memoryField
		}
		return f
	})
}

func (o Opener) openFrom(q *queue.Queue, id int, build func(api.Source) pane.Dialog) {
	pane.OpenWhenReady(o.Window, func(ctx context.Context) (api.Source, error) { return q.Client.Source(ctx, id) }, build)
}

// A jobForm queues a command, or edits a job or a sweep.
type jobForm struct {
	widget.Fieldset
	window *pane.Window
	queues queue.All
	// queue is that of the source, and route is nil unless the job may go to another.
	queue *queue.Queue
	route Router

	title   string
	source  api.Source  // what the fields start from
	editing api.Targets // empty for a new job
	// key makes a second try of the same submission harmless, if only the answer to the first was lost.
	key    string
	recall recall

	checking    *pane.Poller
	checkedHost string
	verdict     verdict
	rejection   error // stands until something is typed
}

// A verdict is what would become of the job as it is typed.
type verdict struct {
	api.Preview
	name    string
	remarks []string
	problem error
}

const (
	defaultName = "from the command"
	// A preview on another host reads the work tree on both.
	remotePreviewPause = 5 * time.Second
)

func (o Opener) newForm(q *queue.Queue, title string, source api.Source) *jobForm {
	texts := fieldTexts(source.Spec)
	f := &jobForm{window: o.Window, queues: o.Queues, queue: q, title: title, source: source, key: rand.Text(), checking: new(pane.Poller)}
	f.Fields = []widget.Field{
		commandField:  widget.NewField("Command", texts[commandField], "python train.py --lr 3e-4"),
		memoryField:   widget.NewField("Memory", texts[memoryField], "the default; or auto, 8G, 50%, whole"),
		gpusField:     widget.NewField("GPUs", texts[gpusField], "1"),
		utilField:     widget.NewField("Util %", texts[utilField], "learned"),
		priorityField: widget.NewField("Priority", texts[priorityField], "0"),
		nameField:     widget.NewField("Name", texts[nameField], defaultName),
		flagsField:    widget.NewField("Flags", "", "any of add's, such as --time-limit 2h --after 7"),
	}
	return f
}

func (f *jobForm) editsSweep() bool { return len(f.editing.Sweeps) > 0 }

func (f *jobForm) Refresh() {
	f.followHost()
	draft := f.draft()
	checking := f.checking
	check := func(ctx context.Context) (verdict, error) { return f.check(ctx, draft) }
	pane.Poll(f.window, checking, check, func(v verdict, err error) time.Duration {
		if checking != f.checking {
			return 0
		}
		f.verdict = v
		if draft.line != "" {
			f.verdict.problem = err
		}
		f.Fields[nameField].Placeholder = cmp.Or(v.name, defaultName)
		if draft.routed() || !f.queue.Local() {
			return remotePreviewPause
		}
		return pane.NextTick
	})
	f.loadRecall()
}

// check runs off the loop.
func (f *jobForm) check(ctx context.Context, draft draft) (verdict, error) {
	spec, remarks, err := draft.prepare(time.Now())
	if err != nil {
		return verdict{}, err
	}
	if !draft.routed() {
		return verdict{Preview: f.queue.Client.Preview(spec, draft.Context), name: spec.Name, remarks: remarks}, nil
	}
	route, err := f.route(ctx, draft.host, draft.placing, job.Submission{Context: draft.Context, Specs: []job.Spec{spec}})
	return verdict{Preview: route.Preview, name: spec.Name, remarks: append(remarks, route.Remarks...)}, err
}

func (f *jobForm) edited() {
	f.rejection = nil
	f.key = rand.Text()
	f.checking.Hurry()
}

func (f *jobForm) Type(key tea.KeyMsg) {
	if f.Focus == commandField && f.editsSweep() && f.source.Template == nil {
		f.window.Warn("Each job of a sweep has its own command: unfold the sweep to edit one.")
		return
	}
	changed := f.Fields[f.Focus].Press(key)
	if changed {
		f.recall.back = 0
		f.edited()
	}
}

func (f *jobForm) Actions() []pane.Action {
	submit := "save"
	if f.editing.Empty() {
		submit = "queue"
	}
	up := pane.Bind("", f.Previous, "up")
	down := pane.Bind("", f.Next, "down")
	if f.Focus == commandField && f.editing.Empty() {
		up = pane.Bind("", func() { f.stepRecall(+1) }, "up").HintedIf(len(f.recall.specs) > 0, "earlier commands")
		down = pane.Bind("", func() { f.stepRecall(-1) }, "down")
	}
	return []pane.Action{
		pane.Bind("", f.submit, "enter", "ctrl+j").Hinted(submit),
		pane.Bind("", f.takeSuggestion, "ctrl+t").HintedIf(f.suggests(), "take the suggestion"),
		pane.Bind("", f.nextHost, "ctrl+o").HintedIf(f.route != nil, "next host"),
		up,
		down,
		pane.Bind("", f.Next, "tab").Hinted("next field"),
		pane.Bind("", f.Previous, "shift+tab"),
		pane.Bind("", f.window.Back, "esc").Hinted("close"),
	}
}

func (f *jobForm) suggests() bool {
	suggested := f.verdict.Suggested
	return suggested.Known && f.Fields[memoryField].Value() != suggested.Value.Exact()
}

func (f *jobForm) takeSuggestion() {
	if f.suggests() {
		f.Fields[memoryField].Set(f.verdict.Suggested.Value.Exact())
		f.edited()
	}
}

// submit closes the form at once, so that the next keys are not lost in it. If the daemon refuses, it comes back.
func (f *jobForm) submit() {
	draft := f.draft()
	spec, remarks, err := draft.prepare(f.window.Now())
	if err != nil {
		f.rejection = err
		return
	}
	f.window.Close(f)
	submission := job.Submission{Key: f.key, Context: draft.Context, Specs: []job.Spec{spec}}
	if draft.routed() {
		f.submitElsewhere(draft, submission, remarks)
		return
	}
	if f.editing.Empty() {
		f.queue.Submit(submission, remarks, f.reopen)
		return
	}
	change := api.Change{Verb: api.Set, Targets: f.editing, Options: draft.options}
	if draft.newCommand {
		change.Command = spec.Command
		change.Shell = spec.Shell
	}
	if draft.newCommand || len(change.Options) > 0 {
		f.queue.Change(change, "Changed", f.reopen)
	}
}

func (f *jobForm) reopen(rejection error) {
	f.rejection = rejection
	f.window.Open(f)
}
