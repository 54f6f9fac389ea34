package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/study/soonest"
)

// placeSoonest is --host auto. It says why it has chosen as it has.
func placeSoonest(ctx context.Context, e enquiry) (*link.Host, link.Arrival, error) {
	paths, err := config.Locate()
	if err != nil {
		return nil, link.Arrival{}, err
	}
	hosts, err := rememberedHosts(paths, hostname.Auto)
	if err != nil {
		return nil, link.Arrival{}, err
	}
	unsettled := slices.IndexFunc(hosts, func(h *link.Host) bool { return h.MayHave(e.submission) })
	if unsettled >= 0 {
		return e.settle(ctx, hosts[unsettled])
	}
	chosen, choice, err := e.choose(ctx, hosts)
	if err != nil {
		return nil, link.Arrival{}, err
	}
	for _, sentence := range append(choice.PassedOver, choice.Why) {
		remark("%s", sentence)
	}
	return chosen.Host, chosen.Value.Arrival, nil
}

// settle repeats a submission where it got no answer. Anywhere else, its jobs could run twice.
func (e enquiry) settle(ctx context.Context, host *link.Host) (*link.Host, link.Arrival, error) {
	arrival, err := host.Receive(ctx, e.needs)
	if err != nil {
		return nil, arrival, fmt.Errorf("%w\nThe same jobs were sent there earlier and may be queued, so no other host is chosen: try again, or name one with --host", err)
	}
	remark("chose %s again, which did not answer the same submission earlier", host.Name)
	return host, arrival, nil
}

func (e enquiry) choose(ctx context.Context, hosts []*link.Host) (hostOffer, soonest.Choice, error) {
	if e.submission.Specs[0].Cluster != "" {
		return hostOffer{}, soonest.Choice{}, usageErrorf("--host auto chooses among workstations, and a job for --cluster runs on none of them: leave one out")
	}
	offers := link.AskEach(ctx, hosts, func(ctx context.Context, host *link.Host) (made offer, err error) {
		err = host.UnlessSilent(func() error {
			made, err = e.ask(ctx, host)
			return err
		})
		return made, err
	})
	askAgain(ctx, offers)
	choice, err := soonest.Choose(answersOf(offers), len(e.submission.Specs))
	if err != nil {
		return hostOffer{}, choice, err
	}
	at := slices.IndexFunc(offers, func(o hostOffer) bool { return o.Host.Name == choice.Host })
	return offers[at], choice, nil
}

// askAgain tells the hosts that have never run such jobs how long those take on the others.
func askAgain(ctx context.Context, offers []hostOffer) {
	answers := answersOf(offers)
	takes := soonest.Takes(answers)
	if !takes.Known {
		return
	}
	var hosts []*link.Host
	first := map[*link.Host]*offer{}
	for i, answer := range answers {
		if answer.CouldLearn() {
			hosts = append(hosts, offers[i].Host)
			first[offers[i].Host] = &offers[i].Value
		}
	}
	second := link.AskEach(ctx, hosts, func(ctx context.Context, host *link.Host) (api.Prospect, error) {
		ctx, cancel := context.WithTimeout(ctx, queueTimeout)
		defer cancel()
		asked := first[host].asked
		asked.Takes = takes
		return host.Queue(api.StartAlways).Prospect(ctx, asked)
	})
	for _, reply := range second {
		// Otherwise its first answer stands.
		if reply.Err == nil {
			first[reply.Host].Prospect = reply.Value
		}
	}
}

func answersOf(offers []hostOffer) []soonest.Answer {
	answers := make([]soonest.Answer, len(offers))
	for i, o := range offers {
		answers[i] = soonest.Answer{Host: o.Host.Name, Prospect: o.Value.Prospect}
		refusal, refused := errors.AsType[*link.Refusal](o.Err)
		switch {
		case refused:
			answers[i].Err = fmt.Errorf("it %s: %s", refusal.Reason, refusal.Cure)
		case o.Err != nil:
			answers[i].Err = errors.New(whyNoAnswer(o))
		}
	}
	return answers
}
