package scheduler

import (
	"slices"
	"testing"
	"time"

	"cotenant/config"
)

func TestQueueOrdersByUrgencyThenPolicy(t *testing.T) {
	for policy, want := range map[config.Policy][]int{config.PriorityMMU: {3, 2, 1}, config.FIFO: {3, 1, 2}} {
		s := workstation(1, whole, whole, whole)
		s.Queue.Policy = policy
		s.Waiting[1].Priority = 5
		s.Waiting[2].Urgent = true
		var q queue
		q.begin(&s, noon)
		var got []int
		for _, e := range q.entries {
			got = append(got, e.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", policy, got, want)
		}
	}
}

func TestQueueStopsOneLaneForOnePlan(t *testing.T) {
	s := workstation(1, whole, whole, Need{})
	var q queue
	q.begin(&s, noon)
	q.stopLaneAt(0)
	if !q.hasTurn(0) || q.hasTurn(1) || !q.hasTurn(2) {
		t.Error("only the second job should wait behind the first")
	}
	q.begin(&s, noon)
	if !q.hasTurn(1) {
		t.Error("the lane is still stopped in the next plan")
	}
}

func TestPlacerFollowsAChangedNode(t *testing.T) {
	s := clusters(Need{GPUs: 4, Cluster: "a"})
	nodes := loadNodes(&s)
	var q queue
	q.begin(&s, noon)
	p := newPlacer(&s, nodes, &q)
	w := q.waiter(0)
	for _, want := range []*node{&nodes[1], &nodes[2], nil} {
		got, _ := p.place(w, q.classOf(0))
		if got != want {
			t.Fatalf("got node %p, want %p", got, want)
		}
		if got != nil {
			got.take(w.Job, p.gpusOn(got, w), s.User, true)
		}
	}
}

func TestDrainsWidenAsTheWaitDoubles(t *testing.T) {
	s := workstation(4, whole, shared(G, 1))
	for i := range 4 {
		s.claim(i, Claim{User: "bob", Memory: 8 * G})
	}
	for waited, want := range map[time.Duration]int{time.Minute: 0, 30 * time.Minute: 1, time.Hour: 2, 3 * time.Hour: 3} {
		var q queue
		q.begin(&s, noon.Add(waited))
		ds := drains{state: &s, nodes: loadNodes(&s), queue: &q}
		ds.begin()
		got := len(ds.published(time.Time{}).Value.GPUs)
		barred := ds.nodes[0].bars(q.waiter(1))
		if got != want || barred != (want > 0) {
			t.Errorf("after %v: %d GPUs, want %d; a later job is barred: %v", waited, got, want, barred)
		}
	}
}

func TestHoldingsRankUsersByTheirShareOfGPUs(t *testing.T) {
	s := workstation(2)
	s.claim(0, Claim{User: "ann", Whole: true})
	s.claim(1, Claim{User: "bob", Memory: 6 * G})
	s.claim(1, Claim{User: "bob", Memory: 6 * G})
	held := holdingsOn(loadNodes(&s))
	ann := standing{user: "ann", since: noon.Add(-time.Hour)}
	bob := standing{user: "bob", since: noon}
	if held["ann"] != 1000 || held["bob"] != 500 || held.compare(bob, ann) >= 0 {
		t.Errorf("got %v", held)
	}
}

func TestADesktopIsAtMostAThirdOfAGPUAndSixGigabytes(t *testing.T) {
	for _, c := range []struct {
		usable, graphics config.Bytes
		idle             bool
	}{
		{8 * G, 2 * G, true}, {8 * G, 4 * G, false}, {24 * G, 6 * G, true}, {24 * G, 12 * G, false}, {80 * G, 10 * G, false},
	} {
		s := workstation(1, whole)
		s.gpu(0).Usable = c.usable
		s.gpu(0).Free = c.usable
		s.outsider(0, "Xorg", c.graphics, 2)
		s.gpu(0).Outsiders[0].Graphics = true
		if started := len(Plan(s, noon).Starts) > 0; started != c.idle {
			t.Errorf("%s of %s: a job without flags starts: %v", c.graphics, c.usable, started)
		}
	}
}

func TestAReasonNamesAClosedGPUThatCouldServe(t *testing.T) {
	on := func(uuid string) Need { return with(whole, func(n *Need) { n.On = []string{uuid} }) }
	s := workstation(2, whole, on("GPU-0"), on("GPU-1"))
	s.claim(0, Claim{User: "bob", Name: "train", Whole: true})
	s.gpu(1).Closed = true
	s.gpu(1).Unavailable = "is closed"
	expect(t, s, noon, "GPU 0 is taken by train (bob); GPU 1 is closed", "GPU 0 is taken by train (bob)", "GPU 1 is closed")
}
