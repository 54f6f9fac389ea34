package slurm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

func (w *watcher) keepTalking(ctx context.Context) {
	var alarm <-chan time.Time
	for rounds := 1; ; rounds = min(2*rounds, slowestRound) {
		if sleep(ctx, alarm, w.toTalk) {
			rounds = 1
		}
		if ctx.Err() != nil {
			return
		}
		w.talk(ctx)
		wakeUp(w.toLook)
		w.changed()
		var interval time.Duration
		w.locked(func() {
			alarm = nil
			interval = w.interval
			if len(w.attempts)+len(w.abandoned) > 0 || time.Since(w.wantedAt) < wantedFor {
				alarm = time.After(time.Duration(rounds) * interval)
			} else {
				w.current = false
			}
		})
		sleep(ctx, time.After(interval), nil)
	}
}

func (w *watcher) talk(ctx context.Context) {
	var c client
	submitted := map[*attempt]bool{}
	w.locked(func() {
		c = w.client
		for _, a := range w.attempts {
			submitted[a] = a.id != ""
		}
	})
	records, err := c.records(ctx)
	var fresh load
	if err == nil {
		fresh, err = c.read(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	var attempts []*attempt
	var strays []string
	w.locked(func() {
		if w.client != c { // its settings changed meanwhile
			wakeUp(w.toTalk)
			return
		}
		w.down = err
		w.current = true
		if err != nil {
			return
		}
		w.load = fresh
		w.readAt = time.Now()
		attempts = w.inOrder()
		strays = w.strays(records)
		w.summary = fresh.summary(w.name)
		for _, a := range attempts {
			a.learn(records[a.ID.Token], submitted[a])
			if a.record.Value.pending() || !a.record.Known && !a.forgotten {
				a.allocation, _ = w.load.take(a.Need)
			}
		}
	})
	for _, id := range strays {
		_ = c.cancel(ctx, id, false) // it is tried again for as long as it is listed
	}
	for _, a := range attempts {
		w.passOnStop(ctx, c, a)
	}
	var hindrance error
	for _, a := range attempts {
		hindrance = w.submit(ctx, c, a, cmp.Or(hindrance, ctx.Err()))
	}
}

func (w *watcher) strays(records map[string][]record) (ids []string) {
	for token := range w.abandoned {
		live := slices.DeleteFunc(records[token], record.ended)
		if len(live) == 0 {
			delete(w.abandoned, token)
		}
		for _, found := range live {
			if found.pending() {
				ids = append(ids, found.id)
			}
		}
	}
	return ids
}

// learn takes in the controller's records of an attempt. There are several only if an answer to sbatch was lost.
func (a *attempt) learn(records []record, submitted bool) {
	// A submission that the controller refused leaves a record too.
	records = slices.DeleteFunc(records, func(found record) bool { return found.id != a.id && found.ended() })
	a.record = config.Maybe[record]{}
	a.forgotten = submitted && len(records) == 0
	for _, found := range records {
		if !a.record.Known || found.id == a.id {
			a.record = config.Known(found)
		}
	}
	if !a.forgotten && !a.record.Value.ended() {
		a.overAt = time.Time{}
	} else if a.overAt.IsZero() {
		a.overAt = time.Now()
	}
}

// submit hands over an attempt that Slurm does not have, unless an earlier one has met a hindrance.
func (w *watcher) submit(ctx context.Context, c client, a *attempt, hindrance error) error {
	m := marksOf(w.paths, a.ID)
	var due bool
	var found config.Maybe[record]
	var asked allocation
	var launch runner.Launch
	w.locked(func() {
		due = a.id == "" && !a.unrecorded && !a.stopping() && a.refused == nil && w.attempts[a.ID.Token] == a
		found = a.record
		asked = a.allocation
		launch = a.Launch
		a.submitting = due
	})
	if !due {
		return hindrance
	}
	err := hindrance
	if found.Known {
		m.adopt(found.Value.id)
	} else if err == nil {
		err = c.submit(ctx, w.paths, launch, asked)
	}
	id := m.slurmID()
	_, refused := errors.AsType[refusal](err)
	_, unordered := errors.AsType[badOrder](err)
	w.locked(func() {
		a.submitting = false
		a.id = id
		a.trouble = ""
		if refused || unordered {
			a.refused = err
			err = nil
		} else if err != nil && id == "" {
			a.trouble = err.Error()
		}
	})
	wakeUp(w.toLook)
	return err
}

// passOnStop asks a started attempt to stop, and has Slurm end it if its script has not done so well after the grace.
func (w *watcher) passOnStop(ctx context.Context, c client, a *attempt) {
	var id string
	var first, due bool
	w.locked(func() {
		id = a.id
		first = a.askedAt.IsZero()
		overdue := time.Since(a.askedAt) > a.Spec.Grace.Or(job.DefaultGrace)+slowestRound*w.interval
		due = a.stopping() && a.last.Node != "" && (first || overdue)
	})
	if due {
		_ = c.cancel(ctx, id, first) // what fails now is ended without asking later
		w.locked(func() { a.askedAt = time.Now() })
	}
}
