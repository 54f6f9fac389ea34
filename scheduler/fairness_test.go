package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/config"
)

// A lab is several queues on one machine, which see of each other only what they publish.
type lab struct {
	gpus    int
	now     time.Time
	queues  []*labQueue
	running []labRun
	lastID  int
}

type labQueue struct {
	State
	published Rival
	last      Result
}

type labRun struct {
	queue *labQueue
	Start
	need Need
	ends time.Time
}

func (l *lab) join(user string, settings config.Queue) *labQueue {
	q := &labQueue{State: workstation(0)}
	q.ID = fmt.Sprint("q", len(l.queues))
	q.User = user
	q.Queue = settings
	l.queues = append(l.queues, q)
	return q
}

func (l *lab) add(q *labQueue, need Need) int {
	l.lastID++
	q.Waiting = append(q.Waiting, Job{ID: l.lastID, Name: "job", Since: l.now, Need: need})
	return l.lastID
}

// plan lets one queue start its jobs, and gives their number.
func (l *lab) plan(q *labQueue, runTime func(id int) time.Duration) int {
	q.Nodes = workstation(l.gpus).Nodes
	q.Rivals = nil
	node := &q.Nodes[0]
	for _, r := range l.running {
		node.Tenants = append(node.Tenants, Tenant{Own: r.queue == q, CPUs: r.need.CPUs, RAM: r.need.RAM})
		for _, i := range r.GPUs {
			node.GPUs[i].Claims = append(node.GPUs[i].Claims, Claim{User: r.queue.User, Own: r.queue == q, Whole: r.Memory == 0, Memory: r.Memory, Util: r.need.Util})
		}
	}
	for _, other := range l.queues {
		if other != q && len(other.published.Candidates) > 0 {
			q.Rivals = append(q.Rivals, other.published)
		}
	}
	r := Plan(q.State, l.now)
	for _, start := range r.Starts {
		l.running = append(l.running, labRun{q, start, q.job(start.Job).Need, l.now.Add(runTime(start.Job))})
		q.apply(start)
	}
	q.Drain = r.Drain
	q.Served = r.Served
	q.last = r
	q.published = Rival{ID: q.ID, User: q.User, Candidates: r.Candidates, Drain: r.Drain}
	return len(r.Starts)
}

// step moves the clock on, and lets the queues plan until each has seen what the others published.
func (l *lab) step(d time.Duration, runTime func(id int) time.Duration) {
	l.now = l.now.Add(d)
	l.running = slices.DeleteFunc(l.running, func(r labRun) bool { return !r.ends.After(l.now) })
	for quiet := 0; quiet < 2; quiet++ {
		for _, q := range l.queues {
			if l.plan(q, runTime) > 0 {
				quiet = -1
			}
		}
	}
}

func (l *lab) String() (s string) {
	for _, r := range l.running {
		s += fmt.Sprintf("%s runs %+v\n", r.queue.ID, r.Start)
	}
	for _, q := range l.queues {
		s += fmt.Sprintf("%s of %s: %v, drain %v\n", q.ID, q.User, q.Queue, q.Drain)
		for i, reason := range outcome(q.State, q.last) {
			s += fmt.Sprintf("  %d %v: %s\n", q.Waiting[i].ID, q.Waiting[i].Need, reason)
		}
	}
	return s
}

func (q *labQueue) waits(id int) bool {
	return slices.ContainsFunc(q.Waiting, func(j Job) bool { return j.ID == id })
}

// staggered run times keep a stream's jobs from ever ending together.
func staggered(id int) time.Duration { return time.Duration(3+id*7%5) * 5 * time.Minute }

func TestAStreamOfSmallJobsStarvesNobody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		l := &lab{gpus: 1 + d.upTo(2), now: noon}
		settings := d.queue()
		settings.KeepFree = min(settings.KeepFree, l.gpus-1)
		ann := l.join("ann", settings)
		large := pick(d, shared(18*G, 10), whole, shared(4*G, 95), Need{GPUs: 2}, with(shared(G, 10), func(n *Need) { n.RAM = 60 * G }))
		ann.Nodes = workstation(l.gpus).Nodes
		if Refuse(ann.State, large) != nil {
			large = shared(18*G, 10)
		}
		streams := pick(d, []*labQueue{ann}, nil)
		if streams == nil || d.upTo(1) == 1 {
			theirs := config.Default().Queue
			theirs.Policy = pick(d, policies...)
			streams = append(streams, l.join(pick(d, "bob", "ann"), theirs))
			ann.Queue.KeepFree = 0 // which a rival's stream could never leave it
		}
		small := with(shared(4*G, 10), func(n *Need) { n.RAM = G })
		backlog := pick(d, 1, 8)
		var id int
		for minute := 0; minute < 12*60; minute += 5 {
			for _, q := range streams {
				for len(q.Waiting) <= backlog {
					l.add(q, small)
				}
			}
			if minute == 60 {
				id = l.add(ann, large)
			}
			l.step(5*time.Minute, staggered)
			if id > 0 && !ann.waits(id) {
				return
			}
		}
		t.Fatalf("%+v has waited for 11 hours:\n%s", large, l)
	})
}

func TestALongSweepDoesNotShutOutAColleague(t *testing.T) {
	const runTime = 2 * time.Hour
	for _, gpus := range []int{1, 2, 4} {
		for _, need := range []Need{whole, shared(8*G, 30)} {
			l := &lab{gpus: gpus, now: noon}
			ann := l.join("ann", config.Default().Queue)
			bob := l.join("bob", config.Default().Queue)
			for range 100 {
				l.add(ann, need)
			}
			pass := func(d time.Duration) {
				for end := l.now.Add(d); l.now.Before(end); {
					l.step(20*time.Minute, func(int) time.Duration { return runTime })
				}
			}
			pass(5 * time.Hour)
			id := l.add(bob, need)
			// On one GPU both hold nothing when a job ends, and the sweep has waited longer, once.
			pass(runTime)
			if gpus == 1 {
				pass(runTime)
			}
			if bob.waits(id) {
				t.Errorf("%d GPUs, %+v: still waits: %q", gpus, need, outcome(bob.State, bob.last))
			}
		}
	}
}

func TestQueuesNeverAllYield(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		l := &lab{gpus: 1 + d.upTo(2), now: noon}
		for range 2 + d.upTo(1) {
			q := l.join(pick(d, "ann", "bob", "cat"), d.queue())
			q.Waiting = d.jobs(8)
		}
		for range 6 {
			l.step(pick(d, 10*time.Minute, 30*time.Minute), staggered)
			// Nobody starts anything more, so any room that was left for a rival goes to waste.
			for _, q := range l.queues {
				if len(q.last.Yielded) > 0 {
					t.Fatalf("%s yields to %v, which does not take it:\n%s", q.ID, q.last.Yielded, l)
				}
			}
		}
	})
}
