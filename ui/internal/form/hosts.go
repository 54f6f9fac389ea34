package form

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cotenant/internal/base/hostname"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/widget"
)

// A Router takes a job that was typed on this machine to a host, which may be "auto". It queues nothing.
type Router func(ctx context.Context, host string, placing link.Placing, submission job.Submission) (Route, error)

// A Route says where a submission is to go.
type Route struct {
	Host string // empty for this machine
	// Submission has the context that its jobs get there.
	Submission job.Submission
	Preview    api.Preview
	Remarks    []string
}

// hostChoices begin with this machine, whose name is empty.
func (f *jobForm) hostChoices() (choices []string) {
	for _, q := range f.queues {
		choices = append(choices, q.Host)
	}
	return append(choices, hostname.Auto)
}

// offerHosts is for a new job whose folder and environment are this machine's.
func (f *jobForm) offerHosts(route Router) {
	if len(f.queues) == 1 || route == nil || !f.queue.Local() {
		return
	}
	f.route = route
	f.Fields = append(f.Fields, widget.NewField("Host", "", "this machine; or "+strings.Join(f.hostChoices()[1:], ", ")))
	f.Fields = append(f.Fields, widget.NewField("Folder", "", "this path; or, as with --dir, /data/proj or ~/proj"))
}

func (f *jobForm) typedHost() string {
	if f.route == nil {
		return ""
	}
	return strings.TrimSpace(f.Fields[hostField].Value())
}

func (f *jobForm) typedFolder() string {
	if f.route == nil {
		return ""
	}
	return strings.TrimSpace(f.Fields[folderField].Value())
}

// placeDraft adds where the job goes. It takes --any-code out of the job's flags.
func (f *jobForm) placeDraft(d *draft) error {
	anyCode := d.options[anyCodeOption.Name] == "true"
	delete(d.options, anyCodeOption.Name)
	d.host = f.typedHost()
	d.placing = link.Placing{Dir: job.Path(f.typedFolder()), AnyCode: anyCode}
	switch {
	case anyCode && f.route == nil:
		return errors.New("--any-code is for a new job that goes to another machine")
	case d.placing.HasRelativeDir():
		return fmt.Errorf("the folder %s: give the whole path, or begin it with ~/ for the home there", d.placing.Dir)
	}
	return f.checkHost()
}

func (f *jobForm) checkHost() error {
	choices := f.hostChoices()
	if slices.Contains(choices, f.typedHost()) {
		return nil
	}
	return fmt.Errorf("the dashboard shows no host %q: the choices are %s, or nothing for this machine", f.typedHost(), text.List(choices[1:]))
}

func (f *jobForm) nextHost() {
	if f.route == nil {
		return
	}
	choices := f.hostChoices()
	next := slices.Index(choices, f.typedHost()) + 1
	f.Fields[hostField].Set(choices[next%len(choices)])
	f.edited()
}

// followHost keeps the verdict on one host from waiting for that on another, which may be unreachable.
func (f *jobForm) followHost() {
	if f.checkedHost == f.typedHost() {
		return
	}
	f.checkedHost = f.typedHost()
	f.checking = new(pane.Poller)
	f.verdict = verdict{}
}

// submitElsewhere is a single change, so it is completed even if the user quits while the hosts are asked.
func (f *jobForm) submitElsewhere(d draft, submission job.Submission, remarks []string) {
	host := d.host
	var route Route
	var receipt api.Receipt
	submit := func(ctx context.Context) (err error) {
		route, err = f.route(ctx, host, d.placing, submission)
		if err != nil {
			return err
		}
		host = route.Host
		receipt, err = f.queues.On(host).Client.Submit(ctx, route.Submission)
		return err
	}
	f.window.Tell("Sending it to " + cmp.Or(host, "this machine") + "…")
	f.window.CommitOn(host, submit, func(err error) {
		if err != nil {
			// The job may have arrived, and its key keeps a second try from doubling it only on that host.
			f.Fields[hostField].Set(host)
			f.reopen(err)
			return
		}
		f.queues.On(host).Added(receipt, slices.Concat(remarks, route.Remarks))
	})
}
