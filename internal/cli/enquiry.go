package cli

import (
	"context"

	"cotenant/internal/admit/learn"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/study/forecast"
)

// An enquiry is put to hosts, and queues nothing.
type enquiry struct {
	submission job.Submission
	needs      link.Needs
}

// An offer is what a host would do with a submission.
type offer struct {
	link.Arrival
	api.Prospect
	asked api.Enquiry
}

type hostOffer = link.Reply[offer]

func (e enquiry) ask(ctx context.Context, host *link.Host) (made offer, err error) {
	made.Arrival, err = host.Receive(ctx, e.needs)
	if err != nil {
		return made, err
	}
	made.asked = withoutSecrets(e.submission, made.Context)
	made.Prospect, err = host.Queue(api.StartAlways).Prospect(ctx, made.asked)
	return made, err
}

// withoutSecrets keeps back the variables and commands, which only the host that gets the jobs may see.
// So the jobs' kinds there are worked out here, from this machine's copy of their files.
func withoutSecrets(submission job.Submission, there job.Context) (asked api.Enquiry) {
	classifier := learn.NewClassifierOfCopy(there, submission.Context.Dir)
	for _, spec := range submission.Specs[:min(len(submission.Specs), api.MostEnquired)] {
		flags := spec.WithoutText()
		flags.Command = job.Words{forecast.LengthWords(spec.Command)}
		asked.Submission.Specs = append(asked.Submission.Specs, flags)
		asked.Kinds = append(asked.Kinds, classifier.Kind(spec, submission.Sweep))
	}
	asked.Submission.Waits = submission.Waits[:min(len(submission.Waits), api.MostEnquired)]
	if sweep := submission.Sweep; sweep != nil {
		asked.Submission.Sweep = &job.Sweep{Limit: sweep.Limit, Stagger: sweep.Stagger}
	}
	return asked
}
