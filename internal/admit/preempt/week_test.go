package preempt

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

const (
	week         = 7 * 24 * time.Hour
	gpusInWeek   = 8
	backfillWork = 3 * time.Hour
	// noticeTime is the most that a supervisor takes to read that it is asked.
	noticeTime = 500 * time.Millisecond
)

// A weekJob is one job of a simulated week, in which each takes whole GPUs.
type weekJob struct {
	scheduler.Job
	left     time.Duration
	record   job.Job
	gpus     []int
	started  time.Time
	ends     time.Time
	stopping bool
}

func (j *weekJob) id() string { return strconv.Itoa(j.ID) }

// A weekQueue is one user's, with what its last plan left.
type weekQueue struct {
	name    string
	waiting []*weekJob
	last    scheduler.Result
}

// A trial is what a week is replayed under.
type trial struct {
	policy config.Policy
	// wholeGrace makes every job take all of its grace to leave. Otherwise each leaves at a random moment of it.
	wholeGrace bool
}

type simulatedWeek struct {
	trial
	settings      config.Settings
	now           time.Time
	firm, filling weekQueue
	running       []*weekJob
	random        *rand.Rand

	waited    time.Duration
	starts    int
	stops     int
	allocated time.Duration
}

// arrivals keep about half of the machine busy, with jobs of one, two or four GPUs that take an hour or so.
func arrivals(seed uint64) (jobs []*weekJob) {
	random := rand.New(rand.NewPCG(seed, 0))
	for at := noon; at.Before(noon.Add(week)); {
		at = at.Add(time.Duration(random.ExpFloat64() * float64(40*time.Minute)))
		need := scheduler.Need{GPUs: []int{1, 1, 1, 1, 1, 2, 2, 4}[random.IntN(8)], Util: 100}
		work := time.Duration(math.Exp(random.NormFloat64()) * float64(time.Hour))
		jobs = append(jobs, &weekJob{Job: scheduler.Job{ID: len(jobs) + 1, Since: at, Need: need}, left: work})
	}
	return jobs
}

func replayWeek(seed uint64, under trial, backfillJobs int) *simulatedWeek {
	w := &simulatedWeek{now: noon, firm: weekQueue{name: "ann"}, filling: weekQueue{name: "bob"}, random: rand.New(rand.NewPCG(seed, 1))}
	w.trial = under
	w.settings = config.Default()
	w.settings.Queue.Policy = under.policy
	for i := range backfillJobs {
		need := scheduler.Need{GPUs: 1, Util: 100, Preemptible: true, Grace: job.DefaultGrace}
		w.filling.waiting = append(w.filling.waiting, &weekJob{Job: scheduler.Job{ID: -1 - i, Since: noon, Need: need}, left: backfillWork})
	}
	coming := arrivals(seed)
	for len(coming)+len(w.firm.waiting) > 0 {
		for len(coming) > 0 && !coming[0].Since.After(w.now) {
			w.firm.waiting = append(w.firm.waiting, coming[0])
			coming = coming[1:]
		}
		w.endDue()
		w.plan(&w.firm, &w.filling)
		if w.hasIdleGPU() {
			w.plan(&w.filling, &w.firm)
		}
		w.stopAsked()
		next := w.now.Truncate(time.Minute).Add(time.Minute)
		if len(w.firm.waiting) == 0 {
			next = next.Add(time.Hour)
		}
		if len(coming) > 0 && coming[0].Since.Before(next) {
			next = coming[0].Since
		}
		w.advance(next)
	}
	return w
}

func (w *simulatedWeek) hasIdleGPU() bool {
	taken := 0
	for _, j := range w.running {
		taken += j.GPUs
	}
	return taken < gpusInWeek
}

func (w *simulatedWeek) advance(next time.Time) {
	for _, j := range w.running {
		if j.ends.Before(next) {
			next = j.ends
		}
	}
	for _, j := range w.running {
		w.allocated += time.Duration(j.GPUs) * next.Sub(w.now)
	}
	w.now = next
}

func (w *simulatedWeek) endDue() {
	w.running = slices.DeleteFunc(w.running, func(j *weekJob) bool {
		due := !j.ends.After(w.now)
		if due && j.stopping {
			j.record.Attempts = append(j.record.Attempts, job.Attempt{Setback: job.Preempted, StartedAt: j.started, EndedAt: w.now})
			j.stopping = false
			w.filling.waiting = slices.Insert(w.filling.waiting, 0, j)
		}
		return due
	})
}

func (w *simulatedWeek) timeToLeave() time.Duration {
	if w.wholeGrace {
		return job.DefaultGrace
	}
	return time.Duration(w.random.Int64N(int64(job.DefaultGrace)))
}

func (w *simulatedWeek) stopAsked() {
	for _, c := range w.firm.last.Clearings {
		for _, j := range w.running {
			gone := w.now.Add(noticeTime + w.timeToLeave())
			if slices.Contains(c.Stops, j.id()) && !j.stopping && gone.Before(j.ends) {
				j.left -= w.now.Sub(j.started)
				j.ends = gone
				j.stopping = true
				w.stops++
			}
		}
	}
}

func (w *simulatedWeek) node(q *weekQueue) scheduler.Node {
	node := scheduler.Node{GPUs: make([]scheduler.GPU, 0, gpusInWeek), Tenants: make([]scheduler.Tenant, 0, gpusInWeek)}
	for i := range gpusInWeek {
		node.GPUs = append(node.GPUs, scheduler.GPU{UUID: strconv.Itoa(i), Usable: 24 * config.GiB, Free: 24 * config.GiB})
	}
	for _, j := range w.running {
		owner := &w.firm
		if j.Preemptible {
			owner = &w.filling
		}
		sheltered := w.now.Sub(j.started) < j.record.Shelter()
		node.Tenants = append(node.Tenants, scheduler.Tenant{Stoppable: j.Preemptible, ID: j.id(), Since: j.started, Sheltered: sheltered})
		for _, i := range j.gpus {
			node.GPUs[i].Claims = []scheduler.Claim{{User: owner.name, Own: owner == q, Whole: true, ID: j.id(), Preemptible: j.Preemptible}}
		}
	}
	slices.SortStableFunc(node.GPUs, func(a, b scheduler.GPU) int { return w.firmJobOn(a) - w.firmJobOn(b) })
	return node
}

func numberOf(gpu scheduler.GPU) int { return int(gpu.UUID[0] - '0') }

// firmJobOn is 0 for none. The GPUs are alike, and a drain takes the first of equals. Listed by their jobs, they pair the two
// weeks: the same jobs are drained in both, whichever GPUs they happened to get.
func (w *simulatedWeek) firmJobOn(gpu scheduler.GPU) int {
	for _, j := range w.running {
		if !j.Preemptible && slices.Contains(j.gpus, numberOf(gpu)) {
			return j.ID
		}
	}
	return 0
}

func (w *simulatedWeek) plan(q, other *weekQueue) {
	settings := &w.settings
	s := scheduler.State{
		Admission: settings.Admission, Queue: settings.Queue, ID: q.name, User: q.name, Nodes: []scheduler.Node{w.node(q)},
		Drain: q.last.Drain, Served: q.last.Served, Clearings: q.last.Clearings,
	}
	if len(other.waiting) > 0 {
		theirs := other.last
		s.Rivals = []scheduler.Rival{{ID: other.name, User: other.name, Preempts: true, Candidates: theirs.Candidates, Drain: theirs.Drain, Clearings: theirs.Clearings}}
	}
	offered := q.waiting
	if q == &w.filling {
		offered = offered[:min(len(offered), gpusInWeek+1)] // they are all alike
	}
	for _, j := range offered {
		s.Waiting = append(s.Waiting, j.Job)
	}
	q.last = scheduler.Plan(s, w.now)
	for _, start := range q.last.Starts {
		i := slices.IndexFunc(q.waiting, func(j *weekJob) bool { return j.ID == start.Job })
		j := q.waiting[i]
		q.waiting = slices.Delete(q.waiting, i, i+1)
		j.gpus = nil
		for _, i := range start.GPUs {
			j.gpus = append(j.gpus, numberOf(s.Nodes[0].GPUs[i]))
		}
		j.started = w.now
		j.ends = w.now.Add(j.left)
		w.running = append(w.running, j)
		if !j.Preemptible {
			w.waited += w.now.Sub(j.Since)
			w.starts++
		}
	}
}

func (w *simulatedWeek) meanWait() time.Duration { return w.waited / time.Duration(w.starts) }

func (w *simulatedWeek) allocatedShare() float64 {
	return w.allocated.Seconds() / (gpusInWeek * w.now.Sub(noon).Seconds())
}

func weeksOf(long int) int {
	if os.Getenv("COTENANT_LONG") != "" {
		return long
	}
	return 1
}

// Under the default policy a delay of seconds now and then changes which job fits first, and that week's mean by minutes.
// So it takes more weeks, and the median is held to the bound too.
func TestBackfillCostsAtMostTheGraceIfJobsLeaveWithinIt(t *testing.T) {
	for policy, weeks := range map[config.Policy]int{config.FIFO: 30, config.Default().Queue.Policy: 300} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			atMost, median := growthOfWait(t, trial{policy: policy}, weeksOf(weeks))
			if max(atMost, median) > job.DefaultGrace {
				t.Error("that is more than the grace")
			}
		})
	}
}

// A job that finds the machine full waits for the notice and the grace, and so delays those that wait for it in turn.
func TestBackfillCostsMoreThanTheGraceIfJobsTakeAllOfIt(t *testing.T) {
	for _, policy := range []config.Policy{config.FIFO, config.Default().Queue.Policy} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			_, median := growthOfWait(t, trial{policy: policy, wholeGrace: true}, weeksOf(30))
			if median <= job.DefaultGrace || median > 2*job.DefaultGrace {
				t.Error("docs/turns.md says that the median week's is between one grace and two")
			}
		})
	}
}

// growthOfWait replays weeks without backfill and with it, and wants the latter over 95% allocated.
// atMost is two standard errors above the mean, so that doubt counts against a bound.
func growthOfWait(t *testing.T, under trial, weeks int) (atMost, median time.Duration) {
	var growths []time.Duration
	var sum, squares float64
	for seed := range uint64(weeks) {
		alone := replayWeek(seed, under, 0)
		filled := replayWeek(seed, under, 1000)
		t.Logf("week %d: %d jobs and %d stops; allocated %.1f%%, then %.2f%%; mean wait %s, then %s", seed, filled.starts, filled.stops,
			100*alone.allocatedShare(), 100*filled.allocatedShare(), alone.meanWait().Round(time.Second/10), filled.meanWait().Round(time.Second/10))
		if filled.allocatedShare() <= 0.95 {
			t.Errorf("week %d is not full", seed)
		}
		growth := float64(filled.meanWait() - alone.meanWait())
		growths = append(growths, time.Duration(growth))
		sum += growth
		squares += growth * growth
	}
	n := float64(weeks)
	mean := time.Duration(sum / n)
	slices.Sort(growths)
	median = growths[weeks/2]
	var standardError time.Duration
	if weeks > 1 {
		standardError = time.Duration(math.Sqrt((squares - sum*sum/n) / (n - 1) / n))
	}
	t.Logf("the mean wait grew by %s, with a standard error of %s; in the median week by %s", mean, standardError, median)
	return mean + 2*standardError, median
}
