// Package queue keeps the latest listing of each of the user's queues, and makes the changes that the user asks for.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/spell"
)

const (
	endedListed  = 50
	mostRemarks  = 3
	slowAnswer   = 3 * time.Second
	settlingTime = 2 * time.Second
	// Decoding costs some 10 µs a job, so this pause keeps a long queue near 0.3% of a core.
	pausePerJob  = 3 * time.Millisecond
	longestPause = 30 * time.Second
)

// A Client reaches the daemon. List answers api.ErrNoDaemon when there is none.
type Client interface {
	List(context.Context, api.Query) (api.Listing, error)
	Show(ctx context.Context, id int) (api.Job, error)
	Source(ctx context.Context, id int) (api.Source, error)
	Tail(ctx context.Context, path string, lines int) ([]string, error)
	Preview(job.Spec, job.Context) api.Preview

	Submit(context.Context, job.Submission) (api.Receipt, error)
	Change(context.Context, api.Change) (api.Changed, error)
	SetPaused(ctx context.Context, paused bool) error
}

// A Queue is the user's own on one machine, as it was last listed.
type Queue struct {
	Host   string // empty for this machine
	Client Client

	Listing api.Listing
	// Version counts the listings, so it is 0 until the first has come.
	Version int
	// Unfolded are the sweeps whose jobs are all listed.
	Unfolded []int
	// LastAdded is the job that the user queued last from here.
	LastAdded int

	window    *pane.Window
	poller    pane.Poller
	absent    bool  // there is no daemon
	err       error // why the listing is out of date
	changedAt time.Time
}

// New gives a queue that is empty until it has been refreshed.
func New(window *pane.Window, host string, client Client) *Queue {
	return &Queue{Host: host, Client: client, window: window}
}

// Local is whether it is this machine's.
func (q *Queue) Local() bool { return q.Host == "" }

// Title is its name for the user.
func (q *Queue) Title() string { return cmp.Or(q.Host, "this machine") }

// JobID spells an id as commands take it.
func (q *Queue) JobID(id int) string { return link.RefOf(q.Host, id) }

// SweepID spells a sweep as commands take it.
func (q *Queue) SweepID(id int) string { return link.SweepRef(q.Host, id) }

// Refresh asks for a listing, if one is due.
func (q *Queue) Refresh() {
	query := api.Query{Ended: endedListed, Fold: true, Unfold: slices.Clone(q.Unfolded)}
	list := func(ctx context.Context) (api.Listing, error) { return q.Client.List(ctx, query) }
	pane.Poll(q.window, &q.poller, list, q.listed)
}

func (q *Queue) listed(listing api.Listing, err error) time.Duration {
	absent := errors.Is(err, api.ErrNoDaemon)
	if absent {
		err = nil
	}
	if absent && q.absent || err != nil && q.err != nil && err.Error() == q.err.Error() {
		q.window.SkipFrame()
	}
	q.absent = absent
	q.err = err
	if err == nil {
		q.Listing = listing
		q.Version++
	}
	return pauseAfter(listing)
}

func pauseAfter(listing api.Listing) time.Duration {
	return min(pane.NextTick+time.Duration(len(listing.Jobs))*pausePerJob, longestPause)
}

// Poll asks for a page's own listing, if one is due, as it is soon after the user's change.
func (q *Queue) Poll(poller *pane.Poller, query api.Query, apply func(api.Listing, error)) {
	if q.Settling() && poller.AskedBefore(q.changedAt) {
		poller.Hurry()
	}
	list := func(ctx context.Context) (api.Listing, error) { return q.Client.List(ctx, query) }
	pane.Poll(q.window, poller, list, func(listing api.Listing, err error) time.Duration {
		apply(listing, err)
		return pauseAfter(listing)
	})
}

// Hurry has the next Refresh ask, whether or not a listing is due.
func (q *Queue) Hurry() { q.poller.Hurry() }

// Settling is whether a change was made so lately that its effects are worth looking for often.
func (q *Queue) Settling() bool { return q.window.Now().Sub(q.changedAt) < settlingTime }

// Current is whether the last request was answered with a listing.
func (q *Queue) Current() bool { return q.Version > 0 && q.err == nil }

// Unknown is whether its host has stopped answering, so that its jobs may be in any state by now.
func (q *Queue) Unknown() bool {
	return !q.Local() && (q.err != nil || q.poller.Waited(q.window.Now()) > slowAnswer)
}

// trouble is what is wrong with the daemon, or "".
func (q *Queue) trouble() string {
	if q.Local() {
		return q.troubleHere()
	}
	switch {
	case q.err != nil:
		return "The queue on " + q.Host + " is unknown: " + strings.TrimPrefix(q.err.Error(), q.Host+": ")
	case q.Unknown():
		return "The queue on " + q.Host + " is unknown: no answer for " + spell.Duration(q.poller.Waited(q.window.Now())) + "."
	case q.Listing.Problem != "":
		return q.Host + ": " + q.Listing.Problem
	}
	return ""
}

func (q *Queue) troubleHere() string {
	if q.err != nil {
		return "The queue cannot be read: " + q.err.Error()
	}
	if waited := q.poller.Waited(q.window.Now()); waited > slowAnswer {
		return "The daemon has not answered for " + spell.Duration(waited) + "."
	}
	return q.Listing.Problem
}

// ToggleFold lists all jobs of a sweep, or stops doing so.
func (q *Queue) ToggleFold(sweep int) {
	if i := slices.Index(q.Unfolded, sweep); i >= 0 {
		q.Unfolded = slices.Delete(q.Unfolded, i, i+1)
	} else {
		q.Unfolded = append(q.Unfolded, sweep)
	}
	q.Hurry()
}

func (q *Queue) commit(change func(context.Context) error, then func(error)) {
	q.window.CommitOn(q.Host, change, func(err error) {
		q.noteChange()
		then(err)
	})
}

func (q *Queue) noteChange() {
	q.changedAt = q.window.Now()
	q.Hurry()
}

func (q *Queue) togglePause() {
	pause := !q.Listing.Paused
	subject := "The queue"
	if !q.Local() {
		subject += " on " + q.Host
	}
	news := subject + " is running again."
	if pause {
		news = subject + " is paused: running jobs go on, and no other starts."
	}
	q.commit(func(ctx context.Context) error { return q.Client.SetPaused(ctx, pause) }, q.window.Announce(news))
}

// SetLimit limits a sweep to so many jobs at once.
func (q *Queue) SetLimit(sweep, limit int) {
	set := func(ctx context.Context) error {
		_, err := q.Client.Change(ctx, api.Change{Verb: api.Set, Targets: api.SweepTarget(sweep), Limit: &limit})
		return err
	}
	q.commit(set, q.window.Announce(fmt.Sprintf("Set the limit of sweep %s to %d.", q.SweepID(sweep), limit)))
}

// Change applies a verb, and tells of it in words such as "Cancelled job 7". failed gets the error if nothing changed.
func (q *Queue) Change(change api.Change, did string, failed func(error)) {
	var changed api.Changed
	apply := func(ctx context.Context) (err error) {
		changed, err = q.Client.Change(ctx, change)
		if err == nil && len(changed.IDs) == 0 && len(changed.Refusals) > 0 {
			return errors.New(changed.Refusals[0])
		}
		return err
	}
	q.commit(apply, func(err error) {
		if err != nil {
			failed(err)
			return
		}
		news := fmt.Sprintf("%s %s.", did, text.Count(len(changed.IDs), "job"))
		if len(changed.IDs) == 1 {
			news = fmt.Sprintf("%s job %s.", did, q.JobID(changed.IDs[0]))
		}
		remarks := slices.Concat(changed.Refusals, changed.Remarks)
		if len(remarks) > 0 {
			q.window.Warn(append([]string{news}, remarks[:min(len(remarks), mostRemarks)]...)...)
			return
		}
		q.window.Tell(news)
	})
}

// Submit queues one job, and tells of it with the remarks given and the daemon's. failed gets the error of a refusal.
func (q *Queue) Submit(submission job.Submission, remarks []string, failed func(error)) {
	var receipt api.Receipt
	submit := func(ctx context.Context) (err error) {
		receipt, err = q.Client.Submit(ctx, submission)
		return err
	}
	q.commit(submit, func(err error) {
		if err != nil {
			failed(err)
			return
		}
		q.Added(receipt, remarks)
	})
}

// Added tells of a job that has been queued.
func (q *Queue) Added(receipt api.Receipt, remarks []string) {
	q.noteChange()
	q.LastAdded = receipt.IDs[0]
	if len(remarks)+len(receipt.Remarks) == 0 {
		q.window.Tell(fmt.Sprintf("Queued job %s. It runs even if you close this terminal.", q.JobID(q.LastAdded)))
		return
	}
	news := fmt.Sprintf("Queued job %s, but note:", q.JobID(q.LastAdded))
	q.window.Warn(slices.Concat([]string{news}, remarks, receipt.Remarks)...)
}
