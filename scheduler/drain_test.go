package scheduler

import (
	"slices"
	"testing"
	"time"

	"cotenant/config"
)

var halfPast = noon.Add(30 * time.Minute)

const shortOfRoom = "GPU 0 has 7.5G of room: a (bob) holds 16G; --mem 7.5G would fit"

func crowded(waiting ...Need) State {
	s := workstation(1, waiting...)
	s.claim(0, Claim{User: "bob", Name: "a", Memory: 16 * G, Use: 16 * G})
	return s
}

func TestAStarvingJobGetsADrain(t *testing.T) {
	s := crowded(shared(18*G, 5), shared(4*G, 5))
	if r := Plan(s, halfPast.Add(-time.Second)); r.Drain.Known || len(r.Starts) != 1 {
		t.Errorf("before starve_after: %+v", r)
	}
	r := expect(t, s, halfPast, "GPU 0 is draining for it; "+shortOfRoom, "GPU 0 is kept for job 1 (job1), which has waited too long")
	if d := r.Drain.Value; d.Job != 1 || !slices.Equal(d.GPUs, []string{"GPU-0"}) {
		t.Errorf("the drain is %+v", d)
	}
	s.Queue.StarveAfter = 0
	if Plan(s, halfPast).Drain.Known {
		t.Error("starve_after = 0 drained")
	}
}

func TestNoDrainForAJobThatOutsidersBlock(t *testing.T) {
	s := workstation(1, shared(18*G, 5), shared(4*G, 5))
	s.outsider(0, "jupyter", 10*G, 0)
	if r := Plan(s, halfPast); r.Drain.Known || !slices.Equal(started(r), []int{2}) {
		t.Errorf("got %+v", r)
	}
}

func TestOnlyJobsThatEndSoonerBackfill(t *testing.T) {
	limited := func(limit time.Duration) Need { return with(shared(G, 5), func(n *Need) { n.TimeLimit = limit }) }
	s := crowded(shared(18*G, 5), shared(G, 5), limited(61*time.Minute), limited(time.Hour))
	if got := started(Plan(s, halfPast)); got != nil {
		t.Errorf("started %v, though nobody knows when the running job ends", got)
	}
	s.gpu(0).Claims[0].Deadline = halfPast.Add(time.Hour)
	if got := started(Plan(s, halfPast)); !slices.Equal(got, []int{4}) {
		t.Errorf("started %v, want only the job that ends in time", got)
	}
}

func TestADrainLetsHigherPrioritiesPass(t *testing.T) {
	s := crowded(shared(18*G, 5), shared(G, 5), shared(G, 5))
	s.Waiting[2].Priority, s.Waiting[2].Since = 1, halfPast
	if got := started(Plan(s, halfPast)); !slices.Equal(got, []int{3}) {
		t.Errorf("started %v", got)
	}
}

func TestADrainStaysPutAndWidens(t *testing.T) {
	s := workstation(3, shared(18*G, 5))
	for i, memory := range []config.Bytes{20 * G, 10 * G, 15 * G} {
		s.claim(i, Claim{Memory: memory})
	}
	for _, c := range []struct {
		before []string
		waited time.Duration
		want   []string
	}{
		{nil, 30 * time.Minute, []string{"GPU-1"}},
		{[]string{"GPU-0"}, 59 * time.Minute, []string{"GPU-0"}},
		{[]string{"GPU-0"}, time.Hour, []string{"GPU-0", "GPU-1"}},
		{[]string{"GPU-0", "GPU-1"}, 2 * time.Hour, []string{"GPU-0", "GPU-1", "GPU-2"}},
	} {
		s.Drain = config.Known(Drain{Job: 1, GPUs: c.before})
		if got := Plan(s, noon.Add(c.waited)).Drain.Value.GPUs; !slices.Equal(got, c.want) {
			t.Errorf("after %s from %v: drains %v, want %v", c.waited, c.before, got, c.want)
		}
	}
}

func TestAStarvingJobWithoutGPUsStopsItsLane(t *testing.T) {
	s := workstation(1, Need{CPUs: 16}, Need{CPUs: 1}, whole)
	s.Nodes[0].Tenants = []Tenant{{CPUs: 1}}
	expect(t, s, halfPast, "15 of 16 cores are unclaimed, and it needs 16", "behind job 1 (job1), which has waited too long", "[0]")
}

func rival(user string, since time.Time, needs ...Need) Rival {
	r := Rival{ID: "q-" + user, User: user}
	for i, need := range needs {
		r.Candidates = append(r.Candidates, Job{ID: 100 + i, Name: "theirs", Since: since, Need: need})
	}
	return r
}

func TestRoomGoesToWhoHoldsLeast(t *testing.T) {
	s := workstation(2, whole)
	s.claim(0, Claim{User: "ann", Name: "mine", Own: true, Whole: true})
	s.Waiting[0].Priority = 99
	s.Rivals = []Rival{rival("bob", noon.Add(time.Minute), whole)}
	r := expect(t, s, noon.Add(time.Minute), "theirs (bob) goes first: that user holds less of the GPUs")
	if !slices.Equal(r.Yielded, []Yield{{"q-bob", 100}}) {
		t.Errorf("yielded to %v", r.Yielded)
	}
	s.Rivals = []Rival{rival("bob", noon, Need{GPUs: 2})}
	expect(t, s, noon, "[1]") // never to a rival that does not fit
	s.Rivals = []Rival{rival("bob", noon, whole)}
	s.Waiting[0].GPUs = 2
	if got := Plan(s, noon).Yielded; got != nil {
		t.Errorf("yielded to %v, with no job that could have used the room", got)
	}
}

func TestARivalCannotMakeRoom(t *testing.T) {
	for _, need := range []Need{shared(-99*G, 0), shared(G, -500), {GPUs: 1, Memory: config.Memory{Bytes: G}, RAM: -99 * G, CPUs: -99}} {
		s := workstation(2, shared(30*G, 5), with(shared(G, 60), func(n *Need) { n.On = []string{"GPU-0"} }), Need{GPUs: 1, RAM: 70 * G})
		s.claim(0, Claim{User: "ann", Own: true, Memory: G, Util: 60})
		s.Rivals = []Rival{rival("bob", noon, need)}
		if got := started(Plan(s, noon)); got != nil {
			t.Errorf("beside %+v, started %v", need, got)
		}
	}
}

func TestTheOldestDrainIsInForce(t *testing.T) {
	s := crowded(shared(18*G, 5), shared(G, 5))
	for since, want := range map[time.Time]string{
		noon.Add(-time.Minute): "GPU 0 is kept for theirs (cat), which has waited too long",
		noon.Add(time.Minute):  "GPU 0 is kept for job 1 (job1), which has waited too long",
	} {
		s.Rivals = []Rival{rival("cat", since, whole)}
		s.Rivals[0].Drain = config.Known(Drain{Job: 100, Since: since, GPUs: []string{"GPU-0"}})
		if got := outcome(s, Plan(s, halfPast.Add(time.Minute)))[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCandidates(t *testing.T) {
	ids := func(s State) (ids []int) {
		for _, job := range Plan(s, noon).Candidates {
			ids = append(ids, job.ID)
		}
		return ids
	}
	s := workstation(2, append(slices.Repeat([]Need{whole}, 20), shared(4*G, 5), Need{CPUs: 99})...)
	s.claim(0, Claim{User: "ann", Own: true, Whole: true})
	s.claim(1, Claim{User: "bob", Whole: true})
	if got := ids(s); !slices.Equal(got, []int{1, 2, 3, 4, 5, 6, 7, 21}) {
		t.Errorf("mmu offers %v", got)
	}
	s.Queue.Policy = config.FIFO
	s.Queue.MaxGPUs = 1
	if got := Plan(s, noon).Candidates; len(got) != 1 || !slices.Equal(got[0].On, []string{"GPU-0"}) {
		t.Errorf("fifo at max_gpus offers %+v, want its head on its own GPU", got)
	}
	s.Queue.MaxRunning = 1
	if ids(s) != nil {
		t.Errorf("at max_running it offers %v", ids(s))
	}
}

func clusters(waiting ...Need) State {
	s := workstation(1, waiting...)
	s.Queue.Placement = config.LeastFragmentation
	for _, cluster := range []string{"a", "a", "b", "b"} {
		node := workstation(4).Nodes[0]
		node.Cluster = cluster
		node.Name = "n"
		s.Nodes = append(s.Nodes, node)
	}
	return s
}

func TestClustersAreBalancedAndPacked(t *testing.T) {
	s := clusters(slices.Repeat([]Need{{GPUs: 1, Cluster: AnyCluster}}, 6)...)
	s.History = []Demand{{Need{GPUs: 4, Cluster: AnyCluster}, 1}}
	on := make([]int, len(s.Nodes))
	for _, start := range Plan(s, noon).Starts {
		on[start.Node]++
	}
	if !slices.Equal(on, []int{0, 3, 0, 3, 0}) {
		t.Errorf("jobs on each node: %v, want them split between the clusters and together within each", on)
	}
}

func TestOneClusterDoesNotBlockAnother(t *testing.T) {
	on := func(cluster string) Need { return Need{GPUs: 4, Cluster: cluster} }
	s := clusters(on("a"), on("a"), on("a"), on("a"), on("b"), whole, on("c"))
	s.Queue.Policy = config.FIFO
	s.Nodes = append(s.Nodes, Node{Cluster: "c", NoGPUs: "it does not answer"})
	const all = "[0 1 2 3]"
	expect(t, s, noon, all, all, "cluster a has no node with room: 0 of 8 GPUs are idle", "behind job 3 (job3): the policy is fifo",
		all, "[0]", "cluster c cannot be used: it does not answer")
}

func TestALargeJobGetsANodeDrained(t *testing.T) {
	s := clusters(Need{GPUs: 4, Cluster: "a"}, Need{GPUs: 1, Cluster: "a"}, Need{GPUs: 1, Cluster: AnyCluster})
	for node, taken := range map[int]int{1: 4, 2: 1, 3: 4, 4: 4} {
		for i := range taken {
			s.Nodes[node].GPUs[i].Claims = []Claim{{Whole: true}}
		}
	}
	if got := started(Plan(s, noon)); len(got) != 2 {
		t.Errorf("started %v, want the small jobs to pass at first", got)
	}
	s.Waiting[2].Since = halfPast
	const kept = "node a/n is kept for job 1 (job1), which has waited too long"
	expect(t, s, halfPast, "node a/n is draining for it; cluster a has no node with room: 3 of 8 GPUs are idle", kept, kept)
}
