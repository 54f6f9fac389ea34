package store

import (
	"slices"
	"time"

	"cotenant/internal/job"
)

// A longer answer is not worth its memory.
const mostRemembered = 64

// An endedQuery is one of EndedLast, with its answer.
type endedQuery struct {
	since      int64
	limit      int
	withSweeps bool
	jobs       []*job.Job
}

// EndedLast reads at most limit of the jobs that ended since a time, latest first, with or without those of sweeps.
// Every listing asks for much the same, so the last answer serves until the next write. The jobs must not be changed.
func (s *Store) EndedLast(since time.Time, limit int, withSweeps bool) ([]*job.Job, error) {
	from := nanos(since)
	last := s.lastEnded
	if last != nil && last.since <= from && last.limit == limit && last.withSweeps == withSweeps {
		return slices.DeleteFunc(slices.Clone(last.jobs), func(j *job.Job) bool { return j.EndedAt.UnixNano() < from }), nil
	}
	jobs, err := records[job.Job](s, "SELECT record FROM jobs WHERE ended_at >= ? AND (? OR sweep = 0) ORDER BY ended_at DESC LIMIT ?",
		from, withSweeps, limit)
	if err == nil && len(jobs) <= mostRemembered {
		s.lastEnded = &endedQuery{since: from, limit: limit, withSweeps: withSweeps, jobs: slices.Clone(jobs)}
	}
	return jobs, err
}
