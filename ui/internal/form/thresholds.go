package form

import (
	"context"
	"fmt"
	"maps"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

var thresholds = []struct{ setting, meaning string }{
	{"admission.max_util", "% of a GPU's time, the new job included"},
	{"admission.max_occupancy", "% SM occupancy above which nothing starts"},
	{"admission.max_temperature", "°C above which nothing starts"},
	{"admission.headroom", "memory that no claim may take"},
	{"admission.assumed_util", "% counted for a job not yet measured"},
	{"admission.idle_memory", "outsiders within this memory…"},
	{"admission.idle_util", "…and this % leave a GPU idle"},
	{"queue.max_running", "jobs at once; 0 for any number"},
	{"queue.max_gpus", "GPUs at once; 0 for all"},
	{"queue.keep_free", "idle GPUs left to other people"},
	{"queue.policy", "[priority-]fifo, [priority-]mmu"},
	{"queue.placement", "least-fragmentation, pack, most-room"},
	{"diagnose.idle_after", "until idle memory is a finding"},
}

// Settings are those in force, which can be changed.
type Settings interface {
	Current() config.Settings
	Save(name, value string) error
}

// thresholdsForm changes the user's settings file, which a running daemon follows.
type thresholdsForm struct {
	widget.Fieldset
	window   *pane.Window
	settings Settings
	problem  error
}

// OpenThresholds opens the form for the thresholds.
func OpenThresholds(window *pane.Window, settings Settings) {
	read := func(context.Context) (config.Settings, error) { return settings.Current(), nil }
	pane.OpenWhenReady(window, read, func(current config.Settings) pane.Dialog {
		f := &thresholdsForm{window: window, settings: settings}
		values := maps.Collect(current.All())
		for _, t := range thresholds {
			_, label, _ := strings.Cut(t.setting, ".")
			f.Fields = append(f.Fields, widget.NewField(label, fmt.Sprint(values[t.setting]), ""))
		}
		return f
	})
}

func (f *thresholdsForm) Type(key tea.KeyMsg) {
	f.problem = nil
	f.Fields[f.Focus].Press(key)
}

func (f *thresholdsForm) Actions() []pane.Action {
	return []pane.Action{
		pane.Bind("", f.save, "enter").Hinted("save"),
		pane.Bind("", f.Previous, "up", "shift+tab").Named("↑/↓").Hinted("move"),
		pane.Bind("", f.Next, "down", "tab"),
		pane.Bind("", f.window.Back, "esc").Hinted("close"),
	}
}

// save checks every value before it writes any.
func (f *thresholdsForm) save() {
	type change struct{ setting, value string }
	var changes []change
	var news []string
	trial := config.Default()
	for i := range f.Fields {
		if !f.Fields[i].Changed() {
			continue
		}
		c := change{thresholds[i].setting, strings.TrimSpace(f.Fields[i].Value())}
		f.problem = trial.Set(c.setting, c.value)
		if f.problem != nil {
			f.Focus = i
			return
		}
		changes = append(changes, c)
		news = append(news, c.setting+" = "+c.value)
	}
	f.window.Close(f)
	if len(changes) == 0 {
		return
	}
	write := func(context.Context) error {
		for _, c := range changes {
			if err := f.settings.Save(c.setting, c.value); err != nil {
				return err
			}
		}
		return nil
	}
	f.window.Commit(write, f.window.Announce("Saved "+strings.Join(news, ", ")+"."))
}

func (f *thresholdsForm) Draw(a canvas.Area) {
	widget.DrawDialog(a, "Thresholds", min(a.Width-4, 84), theme.Accent, func(s *widget.Sheet) {
		fitting := max(a.Height-5, 1)
		for i := max(f.Focus-fitting+1, 0); i < len(f.Fields); i++ {
			f.drawRow(s.Take(1), i)
		}
		s.Gap()
		if f.problem != nil {
			s.Failure(f.problem.Error())
			return
		}
		s.Line(theme.Faint.Text("Enter saves them in your settings file. The queue follows at once."))
	})
}

func (f *thresholdsForm) drawRow(a canvas.Area, index int) {
	const nameWidth = 17
	valueWidth := 12
	if a.Width > 78 {
		valueWidth = 21
	}
	width := nameWidth + max(valueWidth, canvas.Width(f.Fields[index].Value())+2)
	f.DrawField(a.Columns(0, width), index, nameWidth)
	a.Put(width, 0, theme.Faint, thresholds[index].meaning)
}
