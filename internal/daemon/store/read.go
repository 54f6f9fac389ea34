package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"cotenant/internal/job"
)

// Meta is zero for a new queue.
func (s *Store) Meta() (meta Meta, err error) {
	_, err = s.one(&meta, "SELECT record FROM meta")
	return meta, err
}

// Context reads the context with a job's key.
func (s *Store) Context(key string) (c job.Context, err error) {
	found, err := s.one(&c, "SELECT record FROM contexts WHERE key = ?", key)
	if err == nil && !found {
		err = s.explain(fmt.Errorf("a job's environment is missing: %w", errDamaged))
	}
	return c, err
}

// Reply decodes what a request with this key was answered, if it has been.
func (s *Store) Reply(key string, reply any) (found bool, err error) {
	return s.one(reply, "SELECT reply FROM receipts WHERE key = ?", key)
}

// Sweeps reads all the sweeps.
func (s *Store) Sweeps() ([]*Sweep, error) { return records[Sweep](s, "SELECT record FROM sweeps") }

// Unfinished reads the jobs that have not ended.
func (s *Store) Unfinished() ([]*job.Job, error) {
	return records[job.Job](s, "SELECT record FROM jobs WHERE ended_at IS NULL")
}

// EndedBetween reads the ended jobs whose ids are from first to last.
func (s *Store) EndedBetween(first, last int) ([]*job.Job, error) {
	return records[job.Job](s, "SELECT record FROM jobs WHERE id BETWEEN ? AND ? AND +ended_at IS NOT NULL", first, last)
}

// EndedOfSweep reads the ended jobs of a sweep.
func (s *Store) EndedOfSweep(sweep int) ([]*job.Job, error) {
	return records[job.Job](s, "SELECT record FROM jobs WHERE sweep = ? AND sweep > 0 AND +ended_at IS NOT NULL", sweep)
}

// Expired reads at most limit of the jobs that ended before a time, or before the last keep did. A keep of 0 is no limit.
func (s *Store) Expired(before time.Time, keep, limit int) ([]*job.Job, error) {
	// Of jobs that were cancelled together, some may have to go and others stay.
	return records[job.Job](s, `SELECT record FROM jobs WHERE id IN (
		SELECT * FROM (SELECT id FROM jobs WHERE ended_at <= ?1 LIMIT ?3) UNION
		SELECT * FROM (SELECT id FROM jobs WHERE ended_at IS NOT NULL ORDER BY ended_at DESC, id DESC LIMIT ?3 OFFSET ?2)) LIMIT ?3`,
		nanos(before), cmp.Or(keep, math.MaxInt32), limit)
}

// An Ending is a job's final state, which is much cheaper to read than its record.
type Ending struct {
	ID, Sweep int
	State     job.State
	At        time.Time
	RanFor    time.Duration
}

// Endings reads those of the jobs from first to last that ended since a time.
func (s *Store) Endings(first, last int, since time.Time) (endings []Ending, err error) {
	query := "SELECT id, sweep, state, ended_at, ran_for FROM jobs WHERE id BETWEEN ? AND ? AND ended_at >= ?"
	if since.IsZero() {
		query = "SELECT id, sweep, state, ended_at, ran_for FROM jobs WHERE id BETWEEN ? AND ? AND +ended_at >= ?" // by id, not by the index
	}
	err = s.each(func(rows *sql.Rows) error {
		var e Ending
		var at int64
		err := rows.Scan(&e.ID, &e.Sweep, &e.State, &at, &e.RanFor)
		e.At = time.Unix(0, at)
		endings = append(endings, e)
		return err
	}, query, first, last, nanos(since))
	return endings, err
}

// Snapshots maps the jobs that have one to their snapshots.
func (s *Store) Snapshots() (map[int]string, error) {
	snapshots := map[int]string{}
	err := s.each(func(rows *sql.Rows) error {
		var id int
		var snapshot string
		err := rows.Scan(&id, &snapshot)
		snapshots[id] = snapshot
		return err
	}, "SELECT id, snapshot FROM jobs WHERE snapshot != ''")
	return snapshots, err
}

func nanos(t time.Time) int64 {
	if t.Unix() < 0 {
		return 0
	}
	return t.UnixNano()
}

func records[T any](s *Store, query string, args ...any) (all []*T, err error) {
	err = s.each(func(rows *sql.Rows) error {
		all = append(all, new(T))
		return decode(rows, all[len(all)-1])
	}, query, args...)
	return all, err
}

func (s *Store) one(record any, query string, args ...any) (found bool, err error) {
	err = s.each(func(rows *sql.Rows) error {
		found = true
		return decode(rows, record)
	}, query, args...)
	return found, err
}

func decode(rows *sql.Rows, record any) error {
	var encoded sql.RawBytes
	if err := rows.Scan(&encoded); err != nil {
		return err
	}
	if err := json.Unmarshal(encoded, record); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

func (s *Store) each(row func(*sql.Rows) error, query string, args ...any) error {
	rows, err := s.db.Query(query, args...)
	if err != nil {
		return s.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return s.explain(err)
		}
	}
	return s.explain(rows.Err())
}
