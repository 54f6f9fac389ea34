package ui

import (
	"context"
	"fmt"
	"maps"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/ui/internal/canvas"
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

// thresholdsForm changes the user's settings file, which a running daemon follows.
type thresholdsForm struct {
	fieldset
	problem error
}

func (m *model) openThresholds() tea.Cmd {
	waiting := &interlude{}
	m.stack = append(m.stack, waiting)
	current := func(context.Context) (config.Settings, error) { return m.options.Settings.Current(), nil }
	return request(m, current, func(settings config.Settings, _ error) tea.Cmd {
		f, values := &thresholdsForm{}, maps.Collect(settings.All())
		for _, t := range thresholds {
			_, label, _ := strings.Cut(t.setting, ".")
			f.fields = append(f.fields, newField(label, fmt.Sprint(values[t.setting]), ""))
		}
		return waiting.giveWayTo(m, f)
	})
}

func (f *thresholdsForm) typed(_ *model, key tea.KeyMsg) {
	f.problem = nil
	f.fields[f.focus].press(key)
}

func (f *thresholdsForm) actions(m *model) []action {
	return []action{
		bind("", func() tea.Cmd { return f.save(m) }, "enter").hinted("save", true),
		bind("", just(func() { f.moveFocus(-1) }), "up", "shift+tab").named("↑/↓").hinted("move", true),
		bind("", just(func() { f.moveFocus(+1) }), "down", "tab"),
		bind("", m.back, "esc").hinted("close", true),
	}
}

// save checks every value before it writes any.
func (f *thresholdsForm) save(m *model) tea.Cmd {
	var changes [][2]string
	var news []string
	for i := range f.fields {
		setting, value := thresholds[i].setting, strings.TrimSpace(f.fields[i].value())
		if !f.fields[i].changed() {
			continue
		}
		if f.problem = new(config.Default()).Set(setting, value); f.problem != nil {
			f.focus = i
			return nil
		}
		changes, news = append(changes, [2]string{setting, value}), append(news, setting+" = "+value)
	}
	if m.close(f); len(changes) == 0 {
		return nil
	}
	return m.commit(func(context.Context) error {
		for _, change := range changes {
			if err := m.options.Settings.Save(change[0], change[1]); err != nil {
				return err
			}
		}
		return nil
	}, m.announce("Saved "+strings.Join(news, ", ")+"."))
}

func (f *thresholdsForm) draw(m *model, a canvas.Area) {
	const labelWidth = 17
	drawBox(a, "Thresholds", min(a.Width-4, 84), accent, func(s *sheet) {
		first := max(f.focus-max(a.Height-5, 1)+1, 0)
		for i := first; i < len(f.fields); i++ {
			row := s.take(1)
			width := labelWidth + max(canvas.Width(f.fields[i].value())+2, choose(row.Width > 78, 21, 12))
			f.drawField(m, row.Columns(0, width), i, labelWidth)
			row.Put(width, 0, faint, thresholds[i].meaning)
		}
		s.gap()
		if f.problem != nil {
			s.paragraph((bad | strong).Text("✗"), 2, bad, f.problem.Error())
		} else {
			s.line(faint.Text("Enter saves them in your settings file. The queue follows at once."))
		}
	})
}
