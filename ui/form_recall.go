package ui

import (
	"context"
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

const mostRecalled = 30

// recall steps through the commands of the queue's own jobs, as a shell steps through its history.
// What was typed first narrows them.
type recall struct {
	asked bool
	specs []job.Spec // the latest first
	back  int        // how many steps were taken
	typed string
	// filled is what the last step put in the fields. One that holds anything else is the user's, and stays.
	filled []string
}

func (r *recall) load(m *model, f *form) tea.Cmd {
	if r.asked || !m.queue.heard {
		return nil
	}
	r.asked = true
	var latest []api.Job
	for _, j := range slices.Backward(m.queue.listing.Jobs) {
		if len(latest) == mostRecalled {
			break
		}
		if j.Sweep == 0 && !slices.ContainsFunc(latest, func(later api.Job) bool { return slices.Equal(later.Command, j.Command) }) {
			latest = append(latest, j)
		}
	}
	// A listing does not say whether a command is for the shell, so each one's source is needed.
	return request(m, func(ctx context.Context) (specs []job.Spec, _ error) {
		for _, j := range latest {
			if source, err := m.options.Queue.Source(ctx, j.ID); err == nil {
				specs = append(specs, source.Spec)
			}
		}
		return specs, nil
	}, func(specs []job.Spec, _ error) tea.Cmd {
		if r.specs = specs; r.back > 0 && len(specs) > 0 {
			r.step(f, 0)
		}
		return m.refreshTop()
	})
}

func (r *recall) step(f *form, by int) {
	if r.back == 0 {
		r.typed = f.fields[commandField].value()
	}
	if r.back = max(r.back+by, 0); len(r.specs) == 0 {
		return
	}
	found := slices.DeleteFunc(slices.Clone(r.specs), func(s job.Spec) bool { return !strings.Contains(s.Line(), r.typed) })
	texts := fieldTexts(f.base)
	texts[commandField] = r.typed
	if r.back = min(r.back, len(found)); r.back > 0 {
		texts = fieldTexts(found[r.back-1])
	}
	if r.filled == nil {
		r.filled = fieldTexts(f.base)
	}
	for i := commandField; i <= utilField; i++ {
		if i == commandField || f.fields[i].value() == r.filled[i] {
			f.fields[i].set(texts[i])
		}
	}
	r.filled = texts
	f.edited()
}
