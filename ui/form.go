package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

// A form queues a command, or edits a job or a sweep.
type form struct {
	fieldset
	title   string
	base    job.Spec // what the fields start from
	context job.Context
	editing api.Targets // empty for a new job
	// key makes a second try of the same submission harmless, if only the answer to the first was lost.
	key    string
	recall recall

	preview    api.Preview
	remarks    []string
	problem    error
	rejection  error // the daemon's, which stands until something is typed
	previewing poller
}

const (
	commandField = iota
	memoryField
	gpusField
	utilField
	priorityField
	nameField
	flagsField
)

// flagOf names the job flag behind a field.
var flagOf = [...]string{memoryField: "mem", gpusField: "gpus", utilField: "util", priorityField: "priority", nameField: "name"}

// fieldTexts spell a job as its fields do, where a default is empty.
func fieldTexts(spec job.Spec) []string {
	return []string{
		commandField:  spec.Line(),
		memoryField:   choose(spec.Memory.Whole(), "", spec.Memory.String()),
		gpusField:     choose(spec.GPUs == 1, "", strconv.Itoa(spec.GPUs)),
		utilField:     choose(spec.Util.Known, strconv.FormatFloat(spec.Util.Value, 'f', -1, 64), ""),
		priorityField: choose(spec.Priority == 0, "", strconv.Itoa(spec.Priority)),
		nameField:     spec.Name,
	}
}

func newForm(title string, source api.Source) *form {
	texts := fieldTexts(source.Spec)
	return &form{title: title, base: source.Spec, context: source.Context, key: rand.Text(), fieldset: fieldset{fields: []field{
		newField("Command", texts[commandField], "python train.py --lr 3e-4"),
		newField("Memory", texts[memoryField], "a whole GPU; or 8G, 50%, auto"),
		newField("GPUs", texts[gpusField], "1"),
		newField("Util %", texts[utilField], "learned"),
		newField("Priority", texts[priorityField], "0"),
		newField("Name", texts[nameField], "from the command"),
		newField("Flags", "", "any of add's, such as --time-limit 2h --after 7"),
	}}}
}

func newAddForm(m *model) *form {
	return newForm("Queue a command", api.Source{Spec: job.NewSpec(), Context: m.options.Context})
}

func newDuplicateForm(row jobRow, source api.Source) *form {
	source.Spec.Hold, source.Spec.Params, source.Spec.After = false, nil, nil
	return newForm("Queue a copy of "+row.title(), source)
}

func newEditForm(row jobRow, source api.Source) *form {
	f := newForm("Edit "+row.title(), source)
	if f.editing = row.targets(); row.sweep != nil {
		f.focus = memoryField
	}
	return f
}

func (f *form) refresh(m *model) tea.Cmd {
	type verdict struct {
		api.Preview
		remarks []string
		name    string
	}
	draft := f.draft()
	preview := fetch(m, &f.previewing, func(context.Context) (verdict, error) {
		spec, remarks, err := draft.prepare(time.Now())
		if err != nil {
			return verdict{}, err
		}
		return verdict{m.options.Queue.Preview(spec, draft.context), remarks, spec.Name}, nil
	}, func(v verdict, err error) time.Duration {
		f.preview, f.remarks, f.problem = v.Preview, v.remarks, choose(draft.line == "", nil, err)
		f.fields[nameField].placeholder = cmp.Or(v.name, "from the command")
		return nextBeat
	})
	return tea.Batch(preview, f.recall.load(m, f))
}

func (f *form) edited() {
	f.rejection, f.key = nil, rand.Text()
	f.previewing.hurry()
}

func (f *form) typed(m *model, key tea.KeyMsg) {
	if f.focus == commandField && len(f.editing.Sweeps) > 0 {
		m.warn("Each job of a sweep has its own command: unfold the sweep to edit one.")
	} else if f.fields[f.focus].press(key) {
		f.recall.back = 0
		f.edited()
	}
}

func (f *form) actions(m *model) []action {
	recalls := f.focus == commandField && f.editing.Empty()
	step := func(by int) func() tea.Cmd {
		return just(choose(recalls, func() { f.recall.step(f, -by) }, func() { f.moveFocus(by) }))
	}
	return []action{
		bind("", func() tea.Cmd { return f.submit(m) }, "enter", "ctrl+j").hinted(choose(f.editing.Empty(), "queue", "save"), true),
		bind("", just(f.takeSuggestion), "ctrl+t").hinted("take the suggestion", f.suggests()),
		bind("", step(-1), "up").hinted("earlier commands", recalls && len(f.recall.specs) > 0),
		bind("", step(+1), "down"),
		bind("", just(func() { f.moveFocus(+1) }), "tab").hinted("next field", true),
		bind("", just(func() { f.moveFocus(-1) }), "shift+tab"),
		bind("", m.back, "esc").hinted("close", true),
	}
}

func (f *form) suggests() bool {
	return f.preview.Suggested.Known && f.fields[memoryField].value() != f.preview.Suggested.Value.Exact()
}

func (f *form) takeSuggestion() {
	if f.suggests() {
		f.fields[memoryField].set(f.preview.Suggested.Value.Exact())
		f.edited()
	}
}

// submit closes the form at once, so that the next keys are not lost in it. If the daemon refuses, it comes back.
func (f *form) submit(m *model) tea.Cmd {
	draft := f.draft()
	spec, remarks, err := draft.prepare(m.now)
	if err != nil {
		f.rejection = err
		return nil
	}
	m.close(f)
	rejected := func(err error) tea.Cmd {
		f.rejection = err
		return m.open(f)
	}
	if !f.editing.Empty() {
		change := api.Change{Verb: api.Set, Targets: f.editing, Options: maps.Clone(draft.options)}
		if draft.changed {
			change.Command, change.Shell = spec.Command, spec.Shell
		} else if len(change.Options) == 0 {
			return nil
		}
		return m.changeThen(change, "Changed", rejected)
	}
	submission := job.Submission{Key: f.key, Context: f.context, Specs: []job.Spec{spec}}
	var receipt api.Receipt
	return m.commit(func(ctx context.Context) (err error) {
		receipt, err = m.options.Queue.Submit(ctx, submission)
		return err
	}, func(err error) tea.Cmd {
		if err != nil {
			return rejected(err)
		}
		m.jobs.wanted = receipt.IDs[0]
		news := fmt.Sprintf("Queued job %d. It runs even if you close this terminal.", receipt.IDs[0])
		if remarks = append(remarks, receipt.Remarks...); len(remarks) > 0 {
			m.warn(append([]string{fmt.Sprintf("Queued job %d, but note:", receipt.IDs[0])}, remarks...)...)
		} else {
			m.tell(news)
		}
		return nil
	})
}

const formLabelWidth = 10

func (f *form) draw(m *model, a canvas.Area) {
	width := min(max(a.Width*3/5, 74), a.Width-4)
	rows, _, _ := f.fields[commandField].wrap(width - 2 - formLabelWidth)
	drawBox(a, f.title, width, accent, func(s *sheet) {
		f.drawField(m, s.take(min(max(len(rows), 2), max(a.Height-16, 1))), commandField, formLabelWidth)
		for i := memoryField; i <= flagsField; i++ {
			f.drawField(m, s.take(1), i, formLabelWidth)
		}
		s.gap()
		where := plain.Text(tildePath(string(f.context.Dir), f.context.Getenv("HOME")))
		if environment := f.context.Environment(); environment != "" {
			where = where.Add(faint, "  with ").Add(plain, environment)
		}
		s.line(append(faint.Text("Runs in   "), where...))
		// The box keeps its size while the verdict changes.
		end := s.y + 4
		f.writeVerdict(m, s)
		s.y = max(s.y, end)
	})
}

func (f *form) writeVerdict(m *model, s *sheet) {
	say := func(style canvas.Style, label, sentence string) {
		s.paragraph(faint.Text(label), formLabelWidth, style, sentence)
	}
	switch problem := cmp.Or(f.rejection, f.problem); {
	case problem != nil:
		say(bad, "Error", "✗ "+problem.Error())
	case f.preview.Refused:
		say(bad, "Preview", "✗ "+f.preview.Sentence)
	case f.preview.Sentence == "":
	case m.queue.listing.Paused:
		say(warning, "Preview", "○ the queue is paused; otherwise it "+f.preview.Sentence)
	case f.preview.Starts:
		say(good, "Preview", "● "+f.preview.Sentence)
	default:
		say(warning, "Preview", "○ "+f.preview.Sentence)
	}
	if f.suggests() {
		say(accent, "Suggested", f.preview.Suggested.Value.String()+": "+f.preview.SuggestedFrom)
	}
	for _, remark := range f.remarks {
		say(warning, "Note", remark)
	}
}

func tildePath(path, home string) string {
	if rest, inside := strings.CutPrefix(path+"/", home+"/"); inside && home != "" {
		return strings.TrimSuffix("~/"+rest, "/")
	}
	return path
}
