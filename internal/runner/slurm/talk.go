package slurm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"cotenant/config"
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
		nudge(w.toLook)
		w.changed()
		var interval time.Duration
		w.locked(func() {
			if alarm, interval = nil, w.interval; len(w.runs)+len(w.abandoned) > 0 || time.Since(w.wantedAt) < wantedFor {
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
	submitted := map[*run]bool{}
	w.locked(func() {
		c = w.client
		for _, r := range w.runs {
			submitted[r] = r.id != ""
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
	var runs []*run
	var strays []string
	w.locked(func() {
		if w.client != c { // its settings changed meanwhile
			nudge(w.toTalk)
			return
		}
		if w.down, w.current = err, true; err != nil {
			return
		}
		w.load, w.readAt, runs, strays = fresh, time.Now(), w.inOrder(), w.strays(records)
		w.summary = fresh.summary(w.name)
		for _, r := range runs {
			r.learn(records[r.Run.Token], submitted[r])
			if r.record.Value.pending() || !r.record.Known && !r.forgotten {
				r.request, _ = w.load.take(r.Need)
			}
		}
	})
	for _, id := range strays {
		_ = c.cancel(ctx, id, false) // it is tried again for as long as it is listed
	}
	for _, r := range runs {
		w.passOnStop(ctx, c, r)
	}
	var hindrance error
	for _, r := range runs {
		hindrance = w.submit(ctx, c, r, cmp.Or(hindrance, ctx.Err()))
	}
}

func (w *watcher) strays(records map[string][]record) (ids []string) {
	for token := range w.abandoned {
		live := slices.DeleteFunc(records[token], record.ended)
		if len(live) == 0 {
			delete(w.abandoned, token)
		}
		for _, r := range live {
			if r.pending() {
				ids = append(ids, r.id)
			}
		}
	}
	return ids
}

// learn takes in the controller's records of a run. There are several only if an answer to sbatch was lost.
func (r *run) learn(records []record, submitted bool) {
	// A submission that the controller refused leaves a record too.
	records = slices.DeleteFunc(records, func(found record) bool { return found.id != r.id && found.ended() })
	r.record, r.forgotten = config.Maybe[record]{}, submitted && len(records) == 0
	for _, found := range records {
		if !r.record.Known || found.id == r.id {
			r.record = config.Known(found)
		}
	}
	if !r.forgotten && !r.record.Value.ended() {
		r.overAt = time.Time{}
	} else if r.overAt.IsZero() {
		r.overAt = time.Now()
	}
}

// submit hands over a run that Slurm does not have, unless an earlier one has met a hindrance.
func (w *watcher) submit(ctx context.Context, c client, r *run, hindrance error) error {
	m := marksOf(w.paths, r.Run)
	var due bool
	var found config.Maybe[record]
	var asked request
	w.locked(func() {
		due, found, asked = r.id == "" && !r.unrecorded && !r.Stopping && r.refused == nil && w.runs[r.Run.Token] == r, r.record, r.request
		r.submitting = due
	})
	if !due {
		return hindrance
	}
	err := hindrance
	if found.Known {
		m.adopt(found.Value.id)
	} else if err == nil {
		err = c.submit(ctx, w.paths, &r.Job, asked)
	}
	id := m.slurmID()
	_, refused := errors.AsType[refusal](err)
	w.locked(func() {
		r.submitting, r.id, r.trouble = false, id, ""
		if refused {
			r.refused, err = err, nil
		} else if err != nil && id == "" {
			r.trouble = err.Error()
		}
	})
	nudge(w.toLook)
	return err
}

// passOnStop asks a started run to stop, and has Slurm end it if its script has not done so well after the grace.
func (w *watcher) passOnStop(ctx context.Context, c client, r *run) {
	var id string
	var first, due bool
	w.locked(func() {
		id, first = r.id, r.askedAt.IsZero()
		due = r.Stopping && r.last.Node != "" && (first || time.Since(r.askedAt) > r.Grace+slowestRound*w.interval)
	})
	if due {
		_ = c.cancel(ctx, id, first) // what fails now is ended without asking later
		w.locked(func() { r.askedAt = time.Now() })
	}
}
