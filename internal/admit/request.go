package admit

import (
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/job"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// A Request asks for room for one job.
type Request struct {
	ID     int // the job's in the queue; 0 outside it
	Spec   job.Spec
	Since  time.Time
	Urgent bool
	// Estimate is a claim that was learned, or raised after a memory failure. It replaces the Spec's. A job that
	// wants whole GPUs, or whose estimate no shared GPU could offer, gets whole ones that are large enough, or else the largest.
	Estimate    config.Bytes
	LearnedUtil config.Maybe[float64]
	// Guess stands in for what is neither declared nor learned.
	Guess learn.Guess
	// Hurried is for a caller that cannot wait until a neighbour has been measured.
	Hurried bool

	// Restartable is set for a job of the queue that may be tried, and have others tried beside it.
	Restartable bool
	// Stops counts its attempts that gave way to an earlier job, and Needed is the most that they showed.
	Stops  int
	Needed config.Bytes

	// Shelter is how long a preemptible job will make way for no waiter.
	Shelter time.Duration
	// GivesUpAt is zero for a job that waits for as long as it takes.
	GivesUpAt time.Time
}

// Taught applies what like jobs have needed.
func (r Request) Taught(estimate learn.Estimate) Request {
	if r.Spec.Memory.Auto {
		r.Estimate = max(r.Estimate, estimate.Claim)
	}
	r.LearnedUtil = estimate.Util
	return r
}

// A Refusal says why a job could never start here.
type Refusal struct{ error }

// Need is a request as the planner sees it.
func (o *Observer) Need(r Request) scheduler.Need {
	spec := &r.Spec
	need := scheduler.Need{
		GPUs: spec.GPUs, Memory: spec.Memory, MaxUtil: spec.MaxUtil, MaxOccupancy: spec.MaxOccupancy,
		CPUs: spec.CPUs.Value, RAM: spec.RAM, Cluster: spec.Cluster, TimeLimit: spec.TimeLimit, Urgent: r.Urgent,
	}
	if spec.Preemptible {
		need.Preemptible = true
		need.Grace = spec.Grace.Or(job.DefaultGrace)
	}
	if spec.GPUs == 0 {
		need.CPUs = spec.CPUs.Or(1)
		return need
	}
	need.Util = spec.Util.Or(r.LearnedUtil.Or(o.guessedUtil(r.Guess)))
	need.UtilGuessed = !spec.Util.Known && !r.LearnedUtil.Known && spec.Cluster == ""
	need.JoinsUnmeasured = r.Hurried
	for _, name := range spec.On {
		// A name that matches nothing now, such as a lost GPU's, stays, so that it matches no other.
		named := o.uuids(func(gpu monitor.GPU) bool { return answersTo(gpu, name) })
		if len(named) == 0 {
			named = []string{name}
		}
		need.On = append(need.On, named...)
	}
	if r.keepsAlone() {
		need.Memory = config.Memory{}
	}
	if r.Estimate > 0 {
		need.LeastMemory = r.Estimate
		o.applyEstimate(&need, r.Estimate)
	}
	r.allowTrial(&need)
	need.Borrows = spec.Memory.Auto && r.Restartable && o.settings.Queue.Overrun == config.Requeue
	return need
}

func (o *Observer) applyEstimate(need *scheduler.Need, estimate config.Bytes) {
	rules := o.settings.Admission
	largest := o.largest(need.On, need.GPUs)
	// What stays on an idle GPU would keep a claim so near its size waiting for ever, but not a claim on the whole of it.
	shareable := o.largestBy(need.On, need.GPUs, o.besideDesktop) - rules.Headroom - rules.IdleMemory
	if !need.Memory.Whole() && (need.Cluster != "" || largest == 0 || estimate <= shareable) {
		need.Memory = config.Memory{Bytes: estimate}
		return
	}
	need.Memory = config.Memory{}
	largeEnough := o.uuids(func(gpu monitor.GPU) bool { return o.mayServe(gpu, need.On) && usable(gpu) >= min(estimate, largest) })
	if need.Cluster == "" && len(largeEnough) >= need.GPUs {
		need.On = largeEnough
	}
}

// Largest is the most memory that a job could have on each of its GPUs.
func (o *Observer) Largest(spec job.Spec) config.Bytes {
	return o.largest(o.Need(Request{Spec: spec}).On, spec.GPUs)
}

func (o *Observer) largest(on []string, gpus int) config.Bytes { return o.largestBy(on, gpus, usable) }

// largestBy is the most that so many GPUs all have, by some measure of size.
func (o *Observer) largestBy(on []string, gpus int, size func(monitor.GPU) config.Bytes) config.Bytes {
	var sizes []config.Bytes
	for _, gpu := range o.snapshot.GPUs {
		if o.mayServe(gpu, on) {
			sizes = append(sizes, size(gpu))
		}
	}
	if gpus < 1 || gpus > len(sizes) {
		return 0
	}
	slices.Sort(sizes)
	return sizes[len(sizes)-gpus]
}

func (o *Observer) besideDesktop(gpu monitor.GPU) config.Bytes {
	return usable(gpu) - o.watchOf(gpu).desktop
}

func (o *Observer) mayServe(gpu monitor.GPU, on []string) bool {
	return !gpu.Partitioned && Allowed(gpu, o.settings.Queue) && (len(on) == 0 || slices.Contains(on, gpu.UUID))
}

func (o *Observer) uuids(wanted func(monitor.GPU) bool) (uuids []string) {
	for _, gpu := range o.snapshot.GPUs {
		if !gpu.Partitioned && gpu.UUID != "" && wanted(gpu) {
			uuids = append(uuids, gpu.UUID)
		}
	}
	return uuids
}

// Refuse returns a Refusal for a job that could never start on this machine.
func (o *Observer) Refuse(r Request) error {
	if err := o.refuseGPUs(r.Spec); err != nil {
		return Refusal{err}
	}
	if err := scheduler.Refuse(o.state(""), o.Need(r)); err != nil {
		return Refusal{err}
	}
	return nil
}

func (o *Observer) refuseGPUs(spec job.Spec) error {
	if problem := o.snapshot.Error; problem != "" {
		// After a driver's upgrade the GPUs come back with the next boot, and the queue with them.
		if spec.GPUs > 0 && o.snapshot.Fault != monitor.VersionMismatch {
			return fmt.Errorf("%s. A job that needs no GPU can run with --gpus 0", problem)
		}
		return nil
	}
	for _, name := range spec.On {
		if slices.ContainsFunc(o.snapshot.GPUs, func(gpu monitor.GPU) bool { return mayAnswerTo(gpu, name) }) {
			continue
		}
		if _, err := o.find(name); err != nil {
			return fmt.Errorf("--on %s: %w", name, err)
		}
	}
	return nil
}

func (o *Observer) plannerJob(r Request) scheduler.Job {
	return scheduler.Job{ID: r.ID, Name: r.Spec.Name, Priority: r.Spec.Priority, Since: r.Since, Need: o.Need(r), GivesUpAt: r.GivesUpAt}
}
