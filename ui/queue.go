package ui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
)

const (
	endedShown = 50
	// patience is how long the daemon has to answer.
	patience = 30 * time.Second
)

// queueState is the latest listing, and when to ask for the next.
type queueState struct {
	listing api.Listing
	heard   bool
	absent  bool  // there is no daemon
	err     error // why the listing is out of date
	poll    poller
	// eagerUntil is a moment after a change, when its effects are looked for more often.
	eagerUntil time.Time
}

// A poller keeps a pane to one request at a time, with a pause after each.
type poller struct {
	busy    bool
	askedAt time.Time
	due     time.Time
	hurried bool // the answer on its way is already out of date
}

// hurry ends the pause.
func (p *poller) hurry() { p.due, p.hurried = time.Time{}, p.busy }

// fetch asks off the update loop, if a request is due. apply gets the answer, and returns the pause.
func fetch[T any](m *model, p *poller, ask func(context.Context) (T, error), apply func(T, error) time.Duration) tea.Cmd {
	if p.busy || m.now.Before(p.due) {
		return nil
	}
	p.busy, p.askedAt = true, m.now
	return request(m, ask, func(answer T, err error) tea.Cmd {
		hurried := p.hurried
		*p = poller{due: m.now.Add(apply(answer, err))}
		if hurried {
			p.hurry()
			return tea.Batch(m.pollQueue(), m.refreshTop())
		}
		return nil
	})
}

// request asks once, off the update loop.
func request[T any](m *model, ask func(context.Context) (T, error), apply func(T, error) tea.Cmd) tea.Cmd {
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(m.ctx, patience)
		defer cancel()
		answer, err := ask(ctx)
		return outcome(func(*model) tea.Cmd { return apply(answer, err) })
	}
}

// nextBeat is a pause that the next beat ends, but not the next key.
const nextBeat = 200 * time.Millisecond

func (m *model) pollQueue() tea.Cmd {
	q := &m.queue
	query := api.Query{Ended: endedShown, Fold: true, Unfold: slices.Clone(m.jobs.unfolded)}
	list := func(ctx context.Context) (api.Listing, error) { return m.options.Queue.List(ctx, query) }
	return fetch(m, &q.poll, list, func(listing api.Listing, err error) time.Duration {
		absent := errors.Is(err, api.ErrNoDaemon)
		m.unchanged = absent && q.absent
		q.heard, q.absent, q.err = true, absent, choose(absent, nil, err)
		if q.err == nil {
			q.listing = listing
			m.jobs.arrange(m)
		}
		// Decoding costs some 10 µs a job, so this pause keeps a long queue near 0.3% of a core.
		return min(nextBeat+time.Duration(len(listing.Jobs))*3*time.Millisecond, 30*time.Second)
	})
}

func (q *queueState) overdue(now time.Time) bool {
	return q.poll.busy && now.Sub(q.poll.askedAt) > 3*time.Second
}

// commits are the changes that the user has asked for. They are made in order, and outlive the dashboard's loop.
type commits struct {
	pending []*commit
}

type commit struct {
	done chan struct{}
	err  error
}

// commit runs a change after those before it, and then calls `then` with its error.
func (m *model) commit(change func(context.Context) error, then func(error) tea.Cmd) tea.Cmd {
	c, earlier := &commit{done: make(chan struct{})}, slices.Clone(m.commits.pending)
	m.commits.pending = append(m.commits.pending, c)
	go func() {
		defer close(c.done)
		for _, e := range earlier {
			<-e.done
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(m.ctx), patience)
		defer cancel()
		c.err = change(ctx)
	}()
	return func() tea.Msg {
		<-c.done
		return outcome(func(m *model) tea.Cmd {
			m.commits.pending = slices.DeleteFunc(m.commits.pending, func(p *commit) bool { return p == c })
			m.queue.poll.hurry()
			m.queue.eagerUntil = m.now.Add(2 * time.Second)
			return tea.Batch(then(c.err), m.pollQueue())
		})
	}
}

// finish waits for the changes whose results the user has not seen, and returns their errors.
func (c *commits) finish() (err error) {
	for _, p := range c.pending {
		<-p.done
		err = errors.Join(err, p.err)
	}
	return err
}

// announce tells how a change went.
func (m *model) announce(news string) func(error) tea.Cmd {
	return func(err error) tea.Cmd {
		if err != nil {
			return m.fail(err)
		}
		m.tell(news)
		return nil
	}
}

func (m *model) setPaused(paused bool) tea.Cmd {
	news := choose(paused, "The queue is paused: running jobs go on, and no other starts.", "The queue is running again.")
	return m.commit(func(ctx context.Context) error { return m.options.Queue.SetPaused(ctx, paused) }, m.announce(news))
}

// change applies a verb, and tells of it in words such as "Cancelled job 7".
func (m *model) change(change api.Change, did string) tea.Cmd {
	return m.changeThen(change, did, m.fail)
}

func (m *model) changeThen(change api.Change, did string, failed func(error) tea.Cmd) tea.Cmd {
	var changed api.Changed
	return m.commit(func(ctx context.Context) (err error) {
		changed, err = m.options.Queue.Change(ctx, change)
		if err == nil && len(changed.IDs) == 0 && len(changed.Refusals) > 0 {
			err = errors.New(changed.Refusals[0])
		}
		return err
	}, func(err error) tea.Cmd {
		switch {
		case err != nil:
			return failed(err)
		case len(changed.Refusals) > 0:
			m.warn(changed.Refusals[:min(len(changed.Refusals), 3)]...)
		case len(changed.IDs) == 1:
			m.tell(did + " job " + strconv.Itoa(changed.IDs[0]) + ".")
		default:
			m.tell(fmt.Sprintf("%s %s.", did, text.Count(len(changed.IDs), "job")))
		}
		return nil
	})
}
