package form

import (
	"context"
	"slices"
	"strings"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/pane"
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

// latestCommands are the last jobs outside sweeps that differ in their commands.
func latestCommands(jobs []api.Job) (latest []api.Job) {
	for _, j := range slices.Backward(jobs) {
		if len(latest) == mostRecalled {
			break
		}
		repeats := func(later api.Job) bool { return slices.Equal(later.Command, j.Command) }
		if j.Sweep == 0 && !slices.ContainsFunc(latest, repeats) {
			latest = append(latest, j)
		}
	}
	return latest
}

func (f *jobForm) loadRecall() {
	if f.recall.asked || f.queue.Version == 0 {
		return
	}
	f.recall.asked = true
	latest := latestCommands(f.queue.Listing.Jobs)
	// A listing does not say whether a command is for the shell, so each one's source is needed.
	readSpecs := func(ctx context.Context) (specs []job.Spec, _ error) {
		for _, j := range latest {
			source, err := f.queue.Client.Source(ctx, j.ID)
			if err == nil {
				specs = append(specs, source.Spec)
			}
		}
		return specs, nil
	}
	pane.Request(f.window, readSpecs, func(specs []job.Spec, _ error) {
		f.recall.specs = specs
		if f.recall.back > 0 {
			f.stepRecall(0)
			f.window.RefreshNow()
		}
	})
}

func (f *jobForm) stepRecall(by int) {
	r := &f.recall
	if r.back == 0 {
		r.typed = f.Fields[commandField].Value()
	}
	r.back = max(r.back+by, 0)
	if len(r.specs) == 0 {
		return
	}
	if r.filled == nil {
		r.filled = fieldTexts(f.source.Spec)
	}
	found := slices.DeleteFunc(slices.Clone(r.specs), func(s job.Spec) bool { return !strings.Contains(s.Line(), r.typed) })
	r.back = min(r.back, len(found))
	texts := fieldTexts(f.source.Spec)
	texts[commandField] = r.typed
	if r.back > 0 {
		texts = fieldTexts(found[r.back-1])
	}
	for i := commandField; i <= utilField; i++ {
		if i == commandField || f.Fields[i].Value() == r.filled[i] {
			f.Fields[i].Set(texts[i])
		}
	}
	r.filled = texts
	f.edited()
}
