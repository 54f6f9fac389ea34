package pane

import (
	"context"
	"errors"
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"
)

const (
	// NextTick is a pause that the next tick ends, but not the next key.
	NextTick = 200 * time.Millisecond
	// answerTimeout is how long the daemon or a disk has to answer.
	answerTimeout = 30 * time.Second
)

// An Outcome is the result of work done off the loop, as the step that applies it.
type Outcome func()

// A Loop lets panes have slow work done, since the goroutine that they run on never waits.
type Loop struct {
	ctx     context.Context
	commits []*commit

	// The rest is about the message that is being handled.
	now       time.Time
	commands  []tea.Cmd
	keys      []tea.KeyMsg
	refresh   bool
	unchanged bool
}

// Begin starts on a message.
func (l *Loop) Begin(now time.Time) { *l = Loop{ctx: l.ctx, commits: l.commits, now: now} }

// End gives the work that the message has led to.
func (l *Loop) End() tea.Cmd { return tea.Batch(l.commands...) }

// Now is when the message came.
func (l *Loop) Now() time.Time { return l.now }

// Run hands a command to Bubble Tea.
func (l *Loop) Run(command tea.Cmd) { l.commands = append(l.commands, command) }

// TakeKeys gives the keys that were kept for a dialog that has just opened.
func (l *Loop) TakeKeys() []tea.KeyMsg {
	keys := l.keys
	l.keys = nil
	return keys
}

// RefreshNow has the panes that are shown refreshed without waiting for a tick.
func (l *Loop) RefreshNow() { l.refresh = true }

// NeedsRefresh is whether RefreshNow was called.
func (l *Loop) NeedsRefresh() bool { return l.refresh }

// SkipFrame says that the message has changed nothing on the screen.
func (l *Loop) SkipFrame() { l.unchanged = true }

// NeedsFrame is whether the screen may have changed.
func (l *Loop) NeedsFrame() bool { return !l.unchanged }

// Request asks once, off the loop, and applies the answer on it.
func Request[T any](w *Window, ask func(context.Context) (T, error), apply func(T, error)) {
	lifetime := w.ctx
	w.Run(func() tea.Msg {
		ctx, cancel := context.WithTimeout(lifetime, answerTimeout)
		defer cancel()
		answer, err := ask(ctx)
		return Outcome(func() { apply(answer, err) })
	})
}

// A Poller keeps a pane to one request at a time, with a pause after each.
type Poller struct {
	busy    bool
	askedAt time.Time
	due     time.Time
	hurried bool // the answer on its way is already out of date
}

// Hurry ends the pause.
func (p *Poller) Hurry() {
	p.due = time.Time{}
	p.hurried = p.busy
}

// AskedBefore reports whether the last request, answered or not, was made before a time.
func (p *Poller) AskedBefore(t time.Time) bool { return p.askedAt.Before(t) }

// Waited is how long the request on its way has taken.
func (p *Poller) Waited(now time.Time) time.Duration {
	if !p.busy {
		return 0
	}
	return now.Sub(p.askedAt)
}

// Poll makes a request if one is due. apply returns the pause before the next.
func Poll[T any](w *Window, p *Poller, ask func(context.Context) (T, error), apply func(T, error) time.Duration) {
	if p.busy || w.now.Before(p.due) {
		return
	}
	p.busy = true
	p.askedAt = w.now
	Request(w, ask, func(answer T, err error) {
		pause := apply(answer, err)
		if p.hurried {
			pause = 0
			w.RefreshNow()
		}
		*p = Poller{askedAt: p.askedAt, due: w.now.Add(pause)}
	})
}

// A commit is a change that the user has asked for.
type commit struct {
	host string
	done chan struct{}
	err  error
}

// Commit makes a change after those before it, even if the user quits meanwhile. `then` gets its error, on the loop.
func (l *Loop) Commit(change func(context.Context) error, then func(error)) {
	l.CommitOn("", change, then)
}

// CommitOn is Commit for a change on some host. It waits for none on another, which may be unreachable.
func (l *Loop) CommitOn(host string, change func(context.Context) error, then func(error)) {
	c := &commit{host: host, done: make(chan struct{})}
	earlier := slices.DeleteFunc(slices.Clone(l.commits), func(other *commit) bool { return other.host != host })
	l.commits = append(l.commits, c)
	lifetime := context.WithoutCancel(l.ctx)
	go func() {
		defer close(c.done)
		for _, e := range earlier {
			<-e.done
		}
		ctx, cancel := context.WithTimeout(lifetime, answerTimeout)
		defer cancel()
		c.err = change(ctx)
	}()
	l.Run(func() tea.Msg {
		<-c.done
		return Outcome(func() {
			l.commits = slices.DeleteFunc(l.commits, func(other *commit) bool { return other == c })
			l.RefreshNow()
			then(c.err)
		})
	})
}

// FinishCommits waits for the changes whose results the user has not seen, and returns their errors.
func (l *Loop) FinishCommits() (err error) {
	for _, c := range l.commits {
		<-c.done
		err = errors.Join(err, c.err)
	}
	return err
}
