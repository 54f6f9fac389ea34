package admit

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

// Preview says what would become of a job, as of the last snapshot, if no other job of this queue came before it.
func (o *Observer) Preview(spec job.Spec, context job.Context) api.Preview {
	var preview api.Preview
	spec = spec.WithDefaultMemory(o.settings.Queue.DefaultMem)
	book := learn.NewBook(o.paths)
	request := Request{ID: -1, Spec: spec, Since: time.Now(), Guess: book.Guess(), Restartable: spec.Restartable()}
	kind := learn.NewClassifier(context).Kind(spec, nil)
	estimate, known := book.Recall(kind)
	if known && spec.GPUs > 0 {
		request = request.Taught(estimate)
		preview.Suggested = config.Known(estimate.Claim)
		preview.SuggestedFrom = estimate.From
	}
	if spec.Cluster != "" {
		preview.Sentence = "would go to a Slurm cluster"
		return preview
	}
	if err := o.Refuse(request); err != nil {
		preview.Refused = true
		preview.Sentence = err.Error()
		return preview
	}
	state := o.state("")
	state.Rivals = o.rivals()
	state.Waiting = []scheduler.Job{o.plannerJob(request)}
	plan := scheduler.Plan(state, time.Now())
	if len(plan.Starts) == 0 {
		preview.Sentence = "would wait: " + plan.Waits[0].Reason.String()
		return preview
	}
	var labels []string
	for _, i := range plan.Starts[0].GPUs {
		labels = append(labels, state.Nodes[0].GPUs[i].Label)
	}
	preview.Starts = true
	preview.Sentence = "would start now"
	if len(labels) > 0 {
		preview.Sentence += " on GPU " + text.List(labels)
	}
	if state.Waiting[0].Trial && plan.Starts[0].Memory > 0 {
		preview.Sentence += ", on trial"
	}
	return preview
}
