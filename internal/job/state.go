package job

// State is where a job stands.
type State string

// The states.
const (
	Queued    State = "queued"
	Held      State = "held"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
)

// Waiting reports whether the job has yet to start, or to start again.
func (s State) Waiting() bool { return s == Queued || s == Held }

// Ended reports whether only `retry` can make the job run.
func (s State) Ended() bool { return !s.Waiting() && s != Running }

// CanBecome reports whether a job may go from s straight to next.
func (s State) CanBecome(next State) bool {
	switch s {
	case Queued, Held:
		return next != Succeeded
	case Running:
		return next != Running && next != Skipped
	default:
		return next.Waiting()
	}
}
