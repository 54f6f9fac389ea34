package store

import (
	"database/sql"
	"time"

	"cotenant/internal/job"
)

// LastID is the highest id of a job that is kept, or 0.
func (s *Store) LastID() (id int, err error) {
	err = s.each(func(rows *sql.Rows) error { return rows.Scan(&id) }, "SELECT coalesce(max(id), 0) FROM jobs")
	return id, err
}

// EndedAs reads the jobs that ended in a state.
func (s *Store) EndedAs(state job.State) ([]*job.Job, error) {
	return records[job.Job](s, "SELECT record FROM jobs WHERE state = ?", string(state))
}

// SucceededLast reads at most limit of the jobs that succeeded after a time, latest first.
func (s *Store) SucceededLast(after time.Time, limit int) ([]*job.Job, error) {
	return records[job.Job](s, "SELECT record FROM jobs WHERE ended_at > ? AND state = ? ORDER BY ended_at DESC LIMIT ?",
		nanos(after), string(job.Succeeded), limit)
}

// EndedNamed gives the ids of the ended jobs whose name and sweep are wanted, ascending. It decodes no record.
func (s *Store) EndedNamed(wanted func(name string, sweep int) bool) (ids []int, err error) {
	const query = `SELECT id, sweep, coalesce(json_extract(CAST(record AS TEXT), '$.spec.name'), '')
		FROM jobs WHERE +ended_at IS NOT NULL ORDER BY id`
	err = s.each(func(rows *sql.Rows) error {
		var id, sweep int
		var name string
		err := rows.Scan(&id, &sweep, &name)
		if err == nil && wanted(name, sweep) {
			ids = append(ids, id)
		}
		return err
	}, query)
	return ids, err
}
