package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/insight/remote"
	"cotenant/internal/insight/report"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
	"cotenant/internal/job/link"
	"cotenant/internal/study/soonest"
	"cotenant/ui"
)

// A lab is the machines of a dashboard that shows several.
type lab struct {
	hosts []*link.Host // this machine first
	typed []string
	*queueNames
}

// newLab takes the remembered hosts unless some were typed. It gives nil if there are none.
func newLab(paths config.Paths, typed, remembered []string) *lab {
	if len(typed) == 0 && len(remembered) > 0 {
		typed = []string{hostname.All}
	}
	names := hostsToWatch(typed, remembered)
	if len(names) == 0 {
		return nil
	}
	here := link.To(paths, "")
	l := &lab{hosts: []*link.Host{here}, typed: typed, queueNames: newQueueNames(here)}
	for _, name := range names {
		if l.named(name) == nil {
			l.hosts = append(l.hosts, link.To(paths, name))
		}
	}
	return l
}

func (l *lab) named(name string) *link.Host {
	at := slices.IndexFunc(l.hosts, func(h *link.Host) bool { return h.Name == name })
	if at < 0 {
		return nil
	}
	return l.hosts[at]
}

// machines are the other ones.
func (l *lab) machines(ctx context.Context, interval time.Duration) (machines []ui.Machine) {
	for _, host := range l.hosts[1:] {
		ctx, leaveOut := context.WithCancel(ctx)
		queue := &hostQueue{Client: host.Queue(api.StartAlways), watcher: host.Queue(api.StartIfUsed), host: host, lab: l, leaveOut: leaveOut}
		machines = append(machines, ui.Machine{Name: host.Name, Views: remote.Watch(ctx, host, interval), Queue: queue, Duplicate: ctx.Done()})
	}
	return machines
}

func (l *lab) route(ctx context.Context, name string, placing link.Placing, submission job.Submission) (ui.Route, error) {
	needs, err := link.NeedsOf(ctx, submission, placing)
	if err != nil {
		return ui.Route{}, err
	}
	e := enquiry{submission, needs}
	if name != hostname.Auto {
		host := l.named(name)
		made, err := e.ask(ctx, host)
		return l.routeTo(host, made, submission), err
	}
	if len(submission.Specs[0].Awaited()) > 0 {
		return ui.Route{}, errors.New("a job can wait only for those of its own machine: name that in place of auto")
	}
	chosen, choice, err := e.choose(ctx, l.hosts)
	if err != nil {
		return ui.Route{}, err
	}
	route := l.routeTo(chosen.Host, chosen.Value, submission)
	route.Preview.Sentence = choice.Why
	route.Remarks = append(route.Remarks, choice.PassedOver...)
	return route, nil
}

func (l *lab) routeTo(host *link.Host, made offer, submission job.Submission) ui.Route {
	submission.Context = made.Context
	return ui.Route{Host: l.shownAs(host), Submission: submission, Preview: previewOf(made.Prospect), Remarks: made.Remarks}
}

func previewOf(prospect api.Prospect) api.Preview {
	startsNow := !prospect.Paused && prospect.Wait == config.Known[time.Duration](0)
	return api.Preview{Starts: startsNow, Sentence: "would start " + soonest.When(prospect)}
}

// A hostQueue starts the daemon over there for a change, but for a look only if there is a queue.
type hostQueue struct {
	*api.Client
	watcher  *api.Client
	host     *link.Host
	lab      *lab
	leaveOut func()
}

func (q *hostQueue) List(ctx context.Context, query api.Query) (api.Listing, error) {
	listing, err := q.watcher.List(ctx, query)
	if q.lab.shownAs(q.host) != q.host.Name {
		// Whoever has typed its name still sees its GPUs.
		if !slices.Contains(q.lab.typed, q.host.Name) {
			q.leaveOut()
		}
		return api.Listing{}, api.ErrNoDaemon
	}
	if errors.Is(err, api.ErrNoDaemon) {
		return listing, q.whyNoDaemon(ctx)
	}
	return listing, err
}

var usedQuestion = link.Question[struct{}, bool]{
	Name:   "has-queue",
	Answer: func(_ context.Context, paths config.Paths, _ struct{}) (bool, error) { return hasQueue(paths), nil },
}

// whyNoDaemon is api.ErrNoDaemon only if there are no jobs, which is what that means to the dashboard.
func (q *hostQueue) whyNoDaemon(ctx context.Context) error {
	used, err := usedQuestion.Ask(ctx, q.host, struct{}{})
	switch {
	case err != nil:
		return err
	case used:
		return errors.New(q.host.Hint(errStoppedDaemon.Error()))
	}
	return api.ErrNoDaemon
}

func (q *hostQueue) Show(ctx context.Context, id int) (api.Job, error) {
	return q.watcher.Show(ctx, id)
}

func (q *hostQueue) Bookings(ctx context.Context) ([]api.Booking, error) {
	return q.watcher.Bookings(ctx)
}

// Preview is for a job whose context is already that of the host.
func (q *hostQueue) Preview(spec job.Spec, there job.Context) api.Preview {
	ctx, cancel := context.WithTimeout(context.Background(), link.Timeout)
	defer cancel()
	prospect, err := q.watcher.Prospect(ctx, withoutSecrets(job.Submission{Context: there, Specs: []job.Spec{spec}}, there))
	if err != nil {
		return api.Preview{Refused: true, Sentence: err.Error()}
	}
	return previewOf(prospect)
}

type tailRequest struct {
	Log   job.Path `json:"log"`
	Lines int      `json:"lines"`
}

var tailQuestion = link.Question[tailRequest, job.Words]{
	Name: "tail",
	Answer: func(_ context.Context, _ config.Paths, asked tailRequest) (job.Words, error) {
		return joblog.Tail(string(asked.Log), asked.Lines)
	},
}

func (q *hostQueue) Tail(ctx context.Context, path string, lines int) ([]string, error) {
	return tailQuestion.Ask(ctx, q.host, tailRequest{job.Path(path), lines})
}

func (q *hostQueue) Report(ctx context.Context, request report.Request) (report.Page, error) {
	page, err := pageOn(ctx, q.host, request)
	return page.Page, err
}
