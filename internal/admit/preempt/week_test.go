package preempt

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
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

func (j *weekJob) id() string { return fmt.Sprint(j.ID) }

// A weekQueue is one user's, with what its last plan left.
type weekQueue struct {
	name    string
	waiting []*weekJob
	last    scheduler.Result
}

type simulatedWeek struct {
	policy        config.Policy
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

func replayWeek(seed uint64, policy config.Policy, backfillJobs int) *simulatedWeek {
	w := &simulatedWeek{now: noon, firm: weekQueue{name: "ann"}, filling: weekQueue{name: "bob"}, random: rand.New(rand.NewPCG(seed, 1))}
	w.policy = policy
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
		w.plan(&w.filling, &w.firm)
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

// stopAsked gives each job any time up to its grace to save its work.
func (w *simulatedWeek) stopAsked() {
	for _, c := range w.firm.last.Clearings {
		for _, j := range w.running {
			gone := w.now.Add(noticeTime + time.Duration(w.random.Int64N(int64(job.DefaultGrace))))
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
	var node scheduler.Node
	for i := range gpusInWeek {
		node.GPUs = append(node.GPUs, scheduler.GPU{UUID: fmt.Sprint(i), Usable: 24 * config.GiB, Free: 24 * config.GiB})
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
	return node
}

func (w *simulatedWeek) plan(q, other *weekQueue) {
	settings := config.Default()
	settings.Queue.Policy = w.policy
	s := scheduler.State{
		Admission: settings.Admission, Queue: settings.Queue, ID: q.name, User: q.name, Nodes: []scheduler.Node{w.node(q)},
		Drain: q.last.Drain, Served: q.last.Served, Clearings: q.last.Clearings,
	}
	if len(other.waiting) > 0 {
		theirs := other.last
		s.Rivals = []scheduler.Rival{{ID: other.name, User: other.name, Preempts: true, Candidates: theirs.Candidates, Drain: theirs.Drain, Clearings: theirs.Clearings}}
	}
	for _, j := range q.waiting[:min(len(q.waiting), 64)] {
		s.Waiting = append(s.Waiting, j.Job)
	}
	q.last = scheduler.Plan(s, w.now)
	for _, start := range q.last.Starts {
		i := slices.IndexFunc(q.waiting, func(j *weekJob) bool { return j.ID == start.Job })
		j := q.waiting[i]
		q.waiting = slices.Delete(q.waiting, i, i+1)
		j.gpus = start.GPUs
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

// In strict order, nothing but the stops differs between the two weeks.
func TestBackfillFillsAWeekAndCostsOthersAtMostTheGrace(t *testing.T) {
	weeks := 1
	if os.Getenv("COTENANT_LONG") != "" {
		weeks = 30
	}
	growth, _ := growthOfWait(t, config.FIFO, weeks)
	if growth > job.DefaultGrace {
		t.Error("that is more than the grace")
	}
}

// Under the default policy, the GPUs that jobs happen to get move one week's mean wait by minutes, either way.
// So the short form can show only that the week is full, and the long one only that the wait does not clearly grow.
func TestBackfillFillsAWeekUnderTheDefaultPolicy(t *testing.T) {
	weeks := 1
	if os.Getenv("COTENANT_LONG") != "" {
		weeks = 30
	}
	growth, standardError := growthOfWait(t, config.Default().Queue.Policy, weeks)
	if weeks > 1 && growth-2*standardError > job.DefaultGrace {
		t.Error("that is clearly more than the grace")
	}
}

// growthOfWait replays weeks without backfill and with it, and wants the latter over 95% allocated.
func growthOfWait(t *testing.T, policy config.Policy, weeks int) (mean, standardError time.Duration) {
	var sum, squares float64
	for seed := range uint64(weeks) {
		alone := replayWeek(seed, policy, 0)
		filled := replayWeek(seed, policy, 1000)
		t.Logf("week %d: %d jobs and %d stops; allocated %.1f%%, then %.2f%%; mean wait %s, then %s", seed, filled.starts, filled.stops,
			100*alone.allocatedShare(), 100*filled.allocatedShare(), alone.meanWait().Round(time.Second/10), filled.meanWait().Round(time.Second/10))
		if filled.allocatedShare() <= 0.95 {
			t.Errorf("week %d is not full", seed)
		}
		growth := float64(filled.meanWait() - alone.meanWait())
		sum += growth
		squares += growth * growth
	}
	n := float64(weeks)
	mean = time.Duration(sum / n)
	if weeks > 1 {
		standardError = time.Duration(math.Sqrt((squares - sum*sum/n) / (n - 1) / n))
	}
	t.Logf("the mean wait grew by %s, with a standard error of %s", mean, standardError)
	return mean, standardError
}
