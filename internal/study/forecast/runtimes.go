package forecast

import (
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const (
	// Only the latest samples of a kind count, since code and data change.
	samplesPerKind = 15
	// A job that has outlasted all like ones is given this part of its age more, until it is so many times as old as the longest.
	overdueDivisor = 10
	mostOverdue    = 2
)

// A Sample is how long one job took.
type Sample struct {
	likeness likeness
	took     time.Duration
}

// SampleOf takes a job that has succeeded.
func SampleOf(j *job.Job) Sample { return Sample{likenessOf(j), j.RanFor()} }

// A likeness has the kinds that a job is of, the narrowest first. One that is zero matches nothing.
type likeness [3]kind

type kind struct {
	digest, length string
	sweep          int
}

// likenessOf adds the counts of epochs and steps, which a job's Kind leaves out.
func likenessOf(j *job.Job) likeness {
	length := LengthWords(j.Spec.Command)
	return likeness{{digest: j.Kind.Memory, length: length}, {digest: j.Kind.Failure, length: length}, {sweep: j.Sweep}}
}

// LengthWords gives the arguments that say how long to train, such as "--epochs 90" and "max_steps=1000".
// They are all that a forecast reads of a command. Only numbers count, so they hold no secret.
func LengthWords(command job.Words) string {
	var found []string
	flag := "" // which waits for its value
	for _, word := range command {
		for field := range strings.FieldsSeq(word) {
			if flag != "" && isCount(field) {
				found = append(found, flag, field)
			}
			flag = ""
			name, value, hasValue := strings.Cut(field, "=")
			switch {
			case !text.ContainsAny(strings.ToLower(name), "epoch", "step", "iter"):
			case hasValue && isCount(value):
				found = append(found, field)
			case !hasValue && strings.HasPrefix(name, "-"):
				flag = field
			}
		}
	}
	return strings.Join(found, " ")
}

// isCount allows for 1e5, 10_000, 50k and a shell's quotes.
func isCount(value string) bool {
	value = strings.Trim(value, `"';`)
	return value != "" && len(value) <= 12 && '0' <= value[0] && value[0] <= '9'
}

// runTimes has those of each kind, the shortest first.
type runTimes map[kind][]time.Duration

func newRunTimes(samples []Sample) runTimes {
	times := runTimes{}
	for _, sample := range slices.Backward(samples) {
		for _, k := range sample.likeness {
			if k != (kind{}) && len(times[k]) < samplesPerKind {
				times[k] = append(times[k], sample.took)
			}
		}
	}
	for _, ofKind := range times {
		slices.Sort(ofKind)
	}
	return times
}

func (r runTimes) ofLikeJobs(j *job.Job) []time.Duration {
	for _, k := range likenessOf(j) {
		if len(r[k]) > 0 {
			return r[k]
		}
	}
	return nil
}

// expected is how long a job takes in all, given that it has run for some time already.
func (r runTimes) expected(j *job.Job, age time.Duration) config.Maybe[time.Duration] {
	times := r.ofLikeJobs(j)
	outlasted, _ := slices.BinarySearch(times, age)
	longer := times[outlasted:]
	switch {
	case len(longer) > 0:
		return config.Known((longer[(len(longer)-1)/2] + longer[len(longer)/2]) / 2)
	case len(times) > 0 && age < mostOverdue*times[len(times)-1]:
		return config.Known(age + age/overdueDivisor)
	}
	return config.Maybe[time.Duration]{}
}
