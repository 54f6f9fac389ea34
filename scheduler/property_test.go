package scheduler

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/config"
)

func TestMain(m *testing.M) {
	// Flags on the command line still win.
	flags := map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true", "rapid.shrinktime": "1s"}
	if os.Getenv("COTENANT_LONG") == "1" {
		flags["rapid.checks"] = "10000"
	}
	for name, value := range flags {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// A dice draws the parts of a state. The first of any choices is the plainest.
type dice struct{ *rapid.T }

func (d dice) upTo(n int) int            { return rapid.IntRange(0, n).Draw(d.T, "n") }
func (d dice) rarely() bool              { return d.upTo(15) == 7 }
func (d dice) gib(n int) config.Bytes    { return config.Bytes(d.upTo(n*2)) * G / 2 }
func pick[T any](d dice, choices ...T) T { return choices[d.upTo(len(choices)-1)] }

var (
	policies   = []config.Policy{config.PriorityMMU, config.MMU, config.PriorityFIFO, config.FIFO}
	placements = []config.Placement{config.LeastFragmentation, config.Pack, config.MostRoom}
)

func (d dice) need() Need {
	need := Need{GPUs: pick(d, 1, 1, 1, 2, 0, 3), Urgent: d.rarely(), CPUs: pick(d, 0.0, 0, 1, 6), RAM: pick(d, 0, 0, 4*G, 30*G)}
	need.Memory = pick(d, config.Memory{Bytes: d.gib(24) + G/2}, config.Memory{Bytes: 4 * G}, config.Memory{}, config.Memory{Percent: 50})
	need.Util = pick(d, 10.0, 0, 50, 100)
	need.TimeLimit = pick(d, 0, 0, time.Minute, 3*time.Hour)
	if d.rarely() {
		need.On = []string{fmt.Sprint("GPU-", d.upTo(3))}
	}
	if d.rarely() {
		need.MaxUtil = config.Known(30.0)
	}
	return need
}

func (d dice) queue() config.Queue {
	q := config.Default().Queue
	q.Policy = pick(d, policies...)
	q.Placement = pick(d, placements...)
	q.MaxGPUs = pick(d, 0, 0, 0, 1, 2)
	q.KeepFree = pick(d, 0, 0, 0, 1)
	q.MaxRunning = pick(d, 0, 0, 0, 3)
	q.CPUs = pick(d, 0.0, 0, 0, 8)
	return q
}

func (d dice) jobs(most int) (jobs []Job) {
	needs := []Need{d.need(), d.need(), d.need(), d.need()}
	for i := range d.upTo(most) {
		since := noon.Add(-pick(d, 0, time.Minute, time.Hour, 5*time.Hour))
		jobs = append(jobs, Job{ID: i + 1, Name: "job", Priority: pick(d, 0, 0, 1), Since: since, Need: pick(d, needs...)})
	}
	return jobs
}

// state has no rivals.
func (d dice) state() State {
	s := workstation(1 + d.upTo(3))
	s.Queue = d.queue()
	s.Waiting = d.jobs(12)
	s.History = []Demand{{d.need(), d.upTo(9)}}
	for i := range s.Nodes[0].GPUs {
		g := s.gpu(i)
		g.Usable = pick(d, 24*G, 24*G, 12*G, 48*G)
		g.Free = g.Usable
		g.Excluded = d.rarely()
		g.Exclusive = d.rarely()
		g.Slice = d.rarely()
		if d.rarely() {
			g.Unavailable = "is lost"
		}
		for range d.upTo(2) {
			c := Claim{User: pick(d, "ann", "bob", "cat"), Name: "run", Memory: d.gib(10) + G, Use: min(g.Free, d.gib(10)), Util: pick(d, 10.0, 40)}
			c.Own = c.User == "ann"
			c.Whole = d.rarely()
			c.Deadline = pick(d, time.Time{}, noon.Add(time.Hour))
			s.claim(i, c)
		}
		if d.upTo(3) == 3 {
			s.outsider(i, "outsider", min(g.Free, d.gib(12)), pick(d, 0.0, 5, 70))
			g.Outsiders[0].Peak += d.gib(4)
		}
	}
	return s
}

func (d dice) stateWithRival() State {
	s := d.state()
	if jobs := d.jobs(3); len(jobs) > 0 {
		drain := config.Maybe[Drain]{Value: Drain{Job: 1, Since: jobs[0].Since, GPUs: []string{"GPU-0", "GPU-1"}}, Known: d.upTo(1) == 1}
		s.Rivals = []Rival{{ID: "q-bob", User: "bob", Candidates: jobs, Drain: drain}}
	}
	return s
}

func (s *State) job(id int) Job {
	return s.Waiting[slices.IndexFunc(s.Waiting, func(j Job) bool { return j.ID == id })]
}

// apply makes a start a claim that has yet to allocate.
func (s *State) apply(start Start) {
	job := s.job(start.Job)
	node := &s.Nodes[start.Node]
	for _, i := range start.GPUs {
		node.GPUs[i].Claims = append(node.GPUs[i].Claims, Claim{User: s.User, Own: true, Whole: start.Memory == 0, Memory: start.Memory, Util: job.Util})
	}
	node.Tenants = append(node.Tenants, Tenant{Own: true, CPUs: job.CPUs, RAM: job.RAM})
	s.Waiting = slices.DeleteFunc(slices.Clone(s.Waiting), func(j Job) bool { return j.ID == start.Job })
}

// violation checks a start by rules written apart from the planner's.
func violation(s State, start Start) string {
	job := s.job(start.Job)
	node := s.Nodes[0]
	ram := job.RAM
	cpus := job.CPUs
	ownCPUs := job.CPUs
	running := 1
	for _, t := range node.Tenants {
		ram += t.RAM
		cpus += t.CPUs
		if t.Own {
			running++
			ownCPUs += t.CPUs
		}
	}
	over := func(n, limit float64) bool { return limit > 0 && n > limit }
	switch {
	case len(slices.Compact(slices.Clone(start.GPUs))) != job.GPUs:
		return "the wrong number of GPUs"
	case ram > node.RAM:
		return "RAM"
	case !job.Urgent && (over(float64(running), float64(s.Queue.MaxRunning)) || job.CPUs > 0 && (cpus > node.CPUs || over(ownCPUs, s.Queue.CPUs))):
		return "cores or max_running"
	}
	var own, idle, idleTaken int
	for i, g := range node.GPUs {
		taken := slices.Contains(start.GPUs, i)
		var held, outside config.Bytes
		var load float64
		for _, c := range g.Claims {
			held += max(c.Memory, c.Use)
			load += c.Util
		}
		for _, o := range g.Outsiders {
			outside += o.Peak
			load += o.Util
		}
		isIdle := len(g.Claims) == 0 && outside <= G && load <= 10 && g.Unavailable == ""
		if taken || slices.ContainsFunc(g.Claims, func(c Claim) bool { return c.Own }) {
			own++
		}
		switch {
		case isIdle && taken:
			idleTaken++
		case isIdle:
			idle++
		}
		switch {
		case !taken:
		case g.Excluded || g.Unavailable != "" || g.Slice && job.GPUs > 1 || job.On != nil && !slices.Contains(job.On, g.UUID):
			return "a forbidden GPU"
		case slices.ContainsFunc(g.Claims, func(c Claim) bool { return c.Whole }) || g.Exclusive && len(g.Claims)+len(g.Outsiders) > 0:
			return "a GPU that is another's alone"
		case job.Memory.Whole() != (start.Memory == 0) || job.Memory.Whole() && (len(g.Claims) > 0 || outside > G):
			return "a whole GPU that is not"
		case start.Memory > 0 && held+outside+start.Memory > g.Usable-G/2:
			return "memory"
		case !job.Urgent && !isIdle && load+job.Util > 100:
			return "utilisation"
		}
	}
	if job.GPUs > 0 && over(float64(own), float64(s.Queue.MaxGPUs)) || idleTaken > 0 && idle < s.Queue.KeepFree {
		return "max_gpus or keep_free"
	}
	return ""
}

func TestNeverOverCommits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := dice{t}.stateWithRival()
		for _, start := range Plan(s, noon).Starts {
			if what := violation(s, start); what != "" {
				t.Fatalf("%+v breaks the rule on %s", start, what)
			}
			if !Fits(s, start, s.job(start.Job).Need) {
				t.Fatalf("Fits refuses %+v", start)
			}
			s.apply(start)
		}
	})
}

func TestPlanIsPureAndAccountsForEveryJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := dice{t}.stateWithRival()
		spare := make([]Claim, 1) // an append to the state's slices would show here
		if len(s.gpu(0).Claims) == 0 {
			s.gpu(0).Claims = spare[:0]
		}
		before, _ := json.Marshal(s)
		first := Plan(s, noon)
		second := Plan(s, noon)
		if after, _ := json.Marshal(s); string(before) != string(after) || spare[0] != (Claim{}) {
			t.Fatal("planning changed the state")
		}
		if !reflect.DeepEqual(first, second) {
			t.Fatalf("two plans differ:\n%+v\n%+v", first, second)
		}
		if said := outcome(s, first); len(first.Starts)+len(first.Waits) != len(s.Waiting) || slices.Contains(said, "") {
			t.Fatalf("not every job starts or waits: %q", said)
		}
	})
}

func TestNoJobWaitsForNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := dice{t}.state()
		s.Queue.Policy = config.MMU
		s.Queue.StarveAfter = 0
		r := Plan(s, noon)
		for _, start := range r.Starts {
			s.apply(start)
		}
		for _, wait := range r.Waits {
			alone := s
			alone.Waiting = []Job{s.job(wait.Job)}
			if len(Plan(alone, noon).Starts) > 0 {
				t.Fatalf("job %d fits, but waits because %s", wait.Job, wait.Reason)
			}
			if hint, ok := wait.Reason.(hinted); ok {
				alone.Waiting[0].Memory, _ = config.ParseMemory(hint.memory.String())
				if len(Plan(alone, noon).Starts) == 0 {
					t.Fatalf("job %d does not start as advised: %s", wait.Job, wait.Reason)
				}
			}
		}
	})
}

func TestRefusesExactlyWhatAnEmptyMachineCannotRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		s := d.state()
		need := d.need()
		need.Urgent = false
		for i := range s.Nodes[0].GPUs {
			s.gpu(i).Unavailable = ""
		}
		err := Refuse(s, need)
		for i := range s.Nodes[0].GPUs {
			g := s.gpu(i)
			g.Claims = nil
			g.Outsiders = nil
			g.Free = g.Usable
		}
		s.Nodes[0].Tenants = nil
		s.Waiting = []Job{{ID: 1, Since: noon, Need: need}}
		if r := Plan(s, noon); (len(r.Starts) == 0) != (err != nil) {
			t.Fatalf("%+v: Refuse says %v, and the plan %q", need, err, outcome(s, r))
		}
	})
}

func TestAPlannerDecidesAsAFreshPlanDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		s := clusters()
		s.Queue = d.queue()
		s.Queue.Placement = pick(d, config.LeastFragmentation, config.Pack, FGD, BestFit, Random)
		needs := []Need{d.need(), d.need(), d.need()}
		p := NewPlanner(&s)
		now := noon
		for id := range 25 {
			now = now.Add(10 * time.Minute)
			need := pick(d, needs...)
			need.Cluster = pick(d, AnyCluster, AnyCluster, "a", "")
			s.Waiting = append(s.Waiting, Job{ID: id, Since: now, Need: need})
			switch node := d.upTo(9); {
			case node == 9:
				s.History = append(s.History, Demand{need, 1})
				p.HistoryChanged()
			case node > 4:
				for i := range s.Nodes[node-5].GPUs {
					s.Nodes[node-5].GPUs[i].Claims, s.Nodes[node-5].Tenants = nil, nil
				}
				p.NodeChanged(node - 5)
			}
			fresh := Plan(s, now)
			kept := p.Plan(now)
			fresh.Waits = nil
			fresh.Candidates = nil
			if !reflect.DeepEqual(fresh, kept) {
				t.Fatalf("fresh %+v\nkept  %+v", fresh, kept)
			}
			for _, start := range kept.Starts {
				s.apply(start)
				p.NodeChanged(start.Node)
			}
			s.Drain = kept.Drain
			s.Served = kept.Served
		}
	})
}
