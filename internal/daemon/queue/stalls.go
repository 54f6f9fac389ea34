package queue

import "cotenant/internal/job"

// A Stall names the jobs that must not be given room, because files that they need do not answer, as on a hung mount.
type Stall struct{ context, kind string }

// FolderStall is for all the jobs that were added in the same folder and environment as this one.
func FolderStall(j *job.Job) Stall { return Stall{context: j.Context} }

// FilesStall is for those of them that run the same program.
func FilesStall(j *job.Job) Stall { return Stall{context: j.Context, kind: j.Kind.Failure} }

// BeginStall counts until EndStall has been called as often. It is not stored, so the next daemon tries afresh.
func (q *Queue) BeginStall(stall Stall) {
	q.version++
	q.stalls[stall]++
}

// EndStall is called when the files have answered.
func (q *Queue) EndStall(stall Stall) {
	q.version++
	q.stalls[stall]--
	if q.stalls[stall] == 0 {
		delete(q.stalls, stall)
	}
}

// Stalled reports whether a job waits for its files to answer.
func (q *Queue) Stalled(j *job.Job) bool {
	return len(q.stalls) > 0 && q.stalls[FolderStall(j)]+q.stalls[FilesStall(j)] > 0
}
