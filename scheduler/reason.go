package scheduler

import (
	"cmp"
	"fmt"
	"math"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A Reason says why a job waits. Its sentence is made only when asked for, has the most telling part first,
// and is safe to print. It shares nothing with the state that it came from.
type Reason interface{ String() string }

type (
	noGPUs         struct{ why string }
	gpuUnavailable struct{ label, why string }
	gpuExclusive   struct {
		label string
		by    party
	}
	gpuNotIdle struct {
		label   string
		holder  holder
		busiest party
		load    float64
	}
	gpuShortage struct {
		label  string
		room   config.Bytes
		holder holder
	}
	gpuHot struct {
		label              string
		temperature, limit float64
	}
	gpuOverloaded struct {
		label             string
		busiest           party
		load, need, limit float64
	}
	gpuBusy struct {
		label        string
		busiest      party
		level, limit float64
	}
	gpuOccupied gpuBusy
	tooFewGPUs  struct {
		need, open int
		nearest    Reason
	}
	besideClosed struct {
		Reason
		closed gpuUnavailable
	}
	hinted struct {
		Reason
		memory config.Bytes
		label  string // of the GPU that has that room, where the reason is about another
	}
)

func (r noGPUs) String() string { return "no GPU can be used: " + text.Clean(r.why) }

func (r gpuUnavailable) String() string { return "GPU " + r.label + " " + text.Clean(r.why) }

func (r gpuExclusive) String() string {
	return fmt.Sprintf("GPU %s is in exclusive mode, and %s is on it", r.label, r.by)
}

func (r gpuNotIdle) String() string {
	if r.load > 0 {
		return fmt.Sprintf("GPU %s is not idle: it is %.0f%% busy%s", r.label, r.load, r.busiest.aside())
	}
	return fmt.Sprintf("GPU %s is not idle: %s", r.label, r.holder)
}

func (r gpuShortage) String() string {
	if r.room < config.MiB {
		return fmt.Sprintf("GPU %s has no room: %s", r.label, r.holder)
	}
	return fmt.Sprintf("GPU %s has %s of room: %s", r.label, roundDown(r.room), r.holder)
}

func (r gpuHot) String() string {
	return fmt.Sprintf("GPU %s is too hot: %.0f C, and max_temperature is %s", r.label, r.temperature, number(r.limit))
}

func (r gpuOverloaded) String() string {
	s := fmt.Sprintf("GPU %s is %.0f%% busy%s and it needs %.0f%%", r.label, r.load, r.busiest.aside(), r.need)
	if r.limit != 100 {
		s += "; max_util is " + number(r.limit)
	}
	return s
}

func (r gpuBusy) String() string {
	return fmt.Sprintf("GPU %s is %.0f%% busy%s, above its --max-util %s", r.label, math.Ceil(r.level), r.busiest.aside(), number(r.limit))
}

func (r gpuOccupied) String() string {
	return fmt.Sprintf("GPU %s is at %.0f%% occupancy%s, above the limit of %s%%", r.label, math.Ceil(r.level), r.busiest.aside(), number(r.limit))
}

func (r tooFewGPUs) String() string {
	return fmt.Sprintf("it fits %d of the %d GPUs that it needs; %s", r.open, r.need, r.nearest)
}

func (r besideClosed) String() string { return fmt.Sprintf("%s; %s", r.Reason, r.closed) }

func (r hinted) String() string {
	if r.label == "" {
		return fmt.Sprintf("%s; --mem %s would fit", r.Reason, r.memory)
	}
	return fmt.Sprintf("%s; --mem %s would fit on GPU %s", r.Reason, r.memory, r.label)
}

type (
	runningLimit struct{ running, limit int }
	gpuLimit     struct{ used, limit int }
	keptFree     struct{ idle, keep int }
	coreLimit    struct{ used, limit, need float64 }
	coreShortage struct{ free, total, need float64 }
	ramShortage  struct{ room, need config.Bytes }
)

func (r runningLimit) String() string {
	return fmt.Sprintf("max_running is %d, and this queue runs %s", r.limit, text.Count(r.running, "job"))
}

func (r gpuLimit) String() string {
	return fmt.Sprintf("max_gpus is %d, and this queue uses %s", r.limit, text.Count(r.used, "GPU"))
}

func (r keptFree) String() string {
	return fmt.Sprintf("keep_free leaves %s to others, of %d now", text.Count(r.keep, "idle GPU"), r.idle)
}

func (r coreLimit) String() string {
	return fmt.Sprintf("this queue uses %s of its %s (queue.cpus), and it needs %s", number(r.used), cores(r.limit), number(r.need))
}

func (r coreShortage) String() string {
	return fmt.Sprintf("%s of %s are unclaimed, and it needs %s", number(r.free), cores(r.total), number(r.need))
}

func (r ramShortage) String() string {
	return fmt.Sprintf("the host has %s of RAM to spare, and it needs %s", roundDown(r.room), r.need)
}

type (
	behindJob struct {
		job     int
		name    string
		policy  config.Policy
		starved bool
	}
	keptFor struct {
		gpus  gpuNames
		job   int
		who   party
		rival bool
	}
	drainingFor struct {
		gpus gpuNames
		why  Reason
	}
	rivalsTurn struct {
		who       party
		holdsLess bool
	}
	nextPlan    struct{}
	clusterFull struct {
		cluster    string
		known      bool
		trouble    string
		gpus, idle int
	}
)

func (r behindJob) String() string {
	s := fmt.Sprintf("behind job %d (%s)", r.job, party{name: r.name}.shortName())
	if r.starved {
		return s + ", which has waited too long"
	}
	return fmt.Sprintf("%s: the policy is %s", s, r.policy)
}

func (r keptFor) String() string {
	if r.rival {
		return fmt.Sprintf("%s kept for %s, which has waited too long", r.gpus.is(), r.who)
	}
	return fmt.Sprintf("%s kept for job %d (%s), which has waited too long", r.gpus.is(), r.job, r.who)
}

func (r drainingFor) String() string {
	return fmt.Sprintf("%s draining for it; %s", r.gpus.is(), r.why)
}

func (r rivalsTurn) String() string {
	if r.holdsLess {
		return fmt.Sprintf("%s goes first: that user holds less of the GPUs", r.who)
	}
	return fmt.Sprintf("%s goes first: it is that queue's turn", r.who)
}

func (nextPlan) String() string { return "it fits, and is next" }

func (r clusterFull) String() string {
	name := text.Clean(r.cluster)
	switch {
	case !r.known && r.cluster == AnyCluster:
		return "no cluster can be used: " + text.Clean(cmp.Or(r.trouble, "none has answered"))
	case !r.known:
		return fmt.Sprintf("cluster %s cannot be used: %s", name, text.Clean(cmp.Or(r.trouble, "it has not answered")))
	case r.cluster == AnyCluster:
		return fmt.Sprintf("no cluster has a node with room: %d of %d GPUs are idle", r.idle, r.gpus)
	default:
		return fmt.Sprintf("cluster %s has no node with room: %d of %d GPUs are idle", name, r.idle, r.gpus)
	}
}
