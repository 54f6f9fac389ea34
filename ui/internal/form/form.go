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

// A Client says what a job was made from, and what would become of a new one.
type Client interface {
	Source(ctx context.Context, id int) (api.Source, error)
	Preview(job.Spec, job.Context) api.Preview
}

// An Opener opens forms for jobs.
type Opener struct {
	Window *pane.Window
	Queue  *queue.Queue
	Client Client
	// Context is where added jobs run.
	Context job.Context
}

// Add opens an empty form.
func (o Opener) Add() {
	o.Window.Open(o.newForm("Queue a command", api.Source{Spec: job.NewSpec(), Context: o.Context}))
}

// Duplicate opens a form for a copy of a job.
func (o Opener) Duplicate(id int, title string) {
	o.openFrom(id, func(source api.Source) pane.Dialog {
		source.Spec.Hold = false
		source.Spec.Params = nil
		source.Spec.After = nil
		source.Spec.AfterAny = nil
		return o.newForm("Queue a copy of "+title, source)
	})
}

// Edit opens a form that starts from one job, and changes the targets.
func (o Opener) Edit(id int, title string, targets api.Targets) {
	o.openFrom(id, func(source api.Source) pane.Dialog {
		if len(targets.Sweeps) > 0 && source.Template != nil {
			source.Spec.Command = source.Template
		}
		f := o.newForm("Edit "+title, source)
		f.editing = targets
		if f.editsSweep() {
			f.Focus = memoryField
		}
		return f
	})
}

func (o Opener) openFrom(id int, build func(api.Source) pane.Dialog) {
	pane.OpenWhenReady(o.Window, func(ctx context.Context) (api.Source, error) { return o.Client.Source(ctx, id) }, build)
}

// A jobForm queues a command, or edits a job or a sweep.
type jobForm struct {
	widget.Fieldset
	window *pane.Window
	queue  *queue.Queue
	client Client

	title   string
	source  api.Source  // what the fields start from
	editing api.Targets // empty for a new job
	// key makes a second try of the same submission harmless, if only the answer to the first was lost.
	key    string
	recall recall

	checking  pane.Poller
	verdict   verdict
	rejection error // stands until something is typed
}

// A verdict is what would become of the job as it is typed.
type verdict struct {
	api.Preview
	name    string
	remarks []string
	problem error
}

const defaultName = "from the command"

func (o Opener) newForm(title string, source api.Source) *jobForm {
	texts := fieldTexts(source.Spec)
	f := &jobForm{window: o.Window, queue: o.Queue, client: o.Client, title: title, source: source, key: rand.Text()}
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
	draft := f.draft()
	check := func(context.Context) (verdict, error) {
		spec, remarks, err := draft.prepare(time.Now())
		if err != nil {
			return verdict{}, err
		}
		return verdict{Preview: f.client.Preview(spec, draft.Context), name: spec.Name, remarks: remarks}, nil
	}
	pane.Poll(f.window, &f.checking, check, func(v verdict, err error) time.Duration {
		f.verdict = v
		if draft.line != "" {
			f.verdict.problem = err
		}
		f.Fields[nameField].Placeholder = cmp.Or(v.name, defaultName)
		return pane.NextTick
	})
	f.loadRecall()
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
	if f.editing.Empty() {
		f.queue.Submit(job.Submission{Key: f.key, Context: draft.Context, Specs: []job.Spec{spec}}, remarks, f.reopen)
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
