package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/config"
)

// lend starts a preemptible job of bob's some minutes ago. Its memory is zero for the whole GPU.
func (s *State) lend(gpu int, id string, memory config.Bytes, minutes int) {
	s.claim(gpu, Claim{User: "bob", Name: id, ID: id, Preemptible: true, Whole: memory == 0, Memory: memory, Use: memory, Util: 5})
	tenants := s.Nodes[0].Tenants
	since := noon.Add(-time.Duration(minutes) * time.Minute)
	tenants[len(tenants)-1] = Tenant{Stoppable: true, ID: id, Name: id, User: "bob", Since: since, Grace: 10 * time.Second}
}

// end takes preemptible jobs away, by rules written apart from the planner's.
func (s State) end(ids ...string) State {
	node := s.Nodes[0]
	node.Tenants = slices.DeleteFunc(slices.Clone(node.Tenants), func(t Tenant) bool { return slices.Contains(ids, t.ID) })
	node.GPUs = slices.Clone(node.GPUs)
	for i := range node.GPUs {
		g := &node.GPUs[i]
		g.Claims = slices.DeleteFunc(slices.Clone(g.Claims), func(c Claim) bool {
			ends := slices.Contains(ids, c.ID)
			if ends {
				g.Free += c.Use
			}
			return ends
		})
	}
	s.Nodes = []Node{node}
	return s
}

func stopsOf(r Result) (ids []string) {
	for _, c := range r.Clearings {
		ids = append(ids, c.Stops...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func expectStops(t *testing.T, s State, want ...string) Result {
	t.Helper()
	r := Plan(s, noon)
	if got := stopsOf(r); !slices.Equal(got, want) {
		t.Errorf("it stops %q, want %q", got, want)
	}
	return r
}

func TestTheFewestAndYoungestMakeWay(t *testing.T) {
	s := workstation(3, Need{GPUs: 1})
	s.lend(0, "small", 4*G, 1)
	s.lend(0, "other", 4*G, 2)
	s.lend(1, "old", 0, 60)
	s.lend(2, "young", 0, 30)
	expectStops(t, s, "young")
	expect(t, s, noon, "waits for preemptible young (bob) to make way")

	s.Nodes[0].Tenants[3].Sheltered = true
	expectStops(t, s, "old")
	s.Waiting[0].GivesUpAt = noon.Add(5 * time.Second)
	expectStops(t, s)
}

func TestAmongManyTheLeastCrowdedGPUIsCleared(t *testing.T) {
	s := workstation(8, Need{GPUs: 1})
	for i := range 8 * 5 {
		if i != 3 {
			s.lend(i%8, fmt.Sprint("job", i), G, i)
		}
	}
	expectStops(t, s, "job11", "job19", "job27", "job35")
}

func TestOneStopServesAllThatFitItsRoom(t *testing.T) {
	s := workstation(2, shared(8*G, 10), shared(8*G, 10))
	s.lend(0, "old", 0, 60)
	s.lend(1, "young", 0, 30)
	s.Clearings = expectStops(t, s, "young").Clearings
	expect(t, s.end("young"), noon, "[1]", "[1]")
}

func TestALaterJobDoesNotTakeRoomThatAStopWouldComplete(t *testing.T) {
	s := workstation(2, Need{GPUs: 2}, Need{GPUs: 1})
	s.lend(0, "filler", 0, 1)
	if r := expectStops(t, s, "filler"); len(r.Starts) > 0 || r.Clearings[0].For.ID != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestADrainTakesLentGPUsBeforeBusyOnes(t *testing.T) {
	s := workstation(3, Need{GPUs: 2})
	s.claim(0, Claim{Whole: true})
	s.claim(1, Claim{Whole: true})
	s.lend(2, "filler", 0, 1)
	if got := Plan(s, halfPast).Drain.Value.GPUs; !slices.Contains(got, "GPU-2") {
		t.Errorf("it drains %v", got)
	}
}

func TestNothingIsStoppedForAJobThatABookingWouldBarByThen(t *testing.T) {
	s := workstation(1, Need{GPUs: 1, TimeLimit: time.Hour})
	s.lend(0, "filler", 0, 1)
	s.gpu(0).Bookings = []Booking{{User: "cat", BeginsIn: time.Hour + 5*time.Second, Lasts: time.Hour}}
	expectStops(t, s)
	s.gpu(0).Bookings[0].BeginsIn = time.Hour + time.Minute
	expectStops(t, s, "filler")
}

func TestAJobThatNeverLeavesIsPassedOver(t *testing.T) {
	s := workstation(2, Need{GPUs: 1})
	s.lend(0, "old", 0, 60)
	s.lend(1, "suspended", 0, 30)
	s.Clearings = expectStops(t, s, "suspended").Clearings
	if got := stopsOf(Plan(s, noon.Add(longestClearing+time.Second))); !slices.Equal(got, []string{"old"}) {
		t.Errorf("it stops %q", got)
	}
}

func TestTheRoomIsKeptForTheWaiter(t *testing.T) {
	ann := workstation(2, Need{GPUs: 2})
	ann.lend(0, "quick", 0, 1)
	ann.lend(1, "slow", 0, 2)
	asked := expectStops(t, ann, "quick", "slow")

	bob := ann.end("quick")
	bob.ID = "q-bob"
	bob.User = "bob"
	bob.Waiting = []Job{{ID: 1, Need: Need{GPUs: 1, Preemptible: true}}, {ID: 2, Since: noon, Need: Need{GPUs: 1}}}
	bob.Rivals = []Rival{{ID: "q-ann", User: "ann", Preempts: true, Candidates: asked.Candidates, Clearings: asked.Clearings}}
	expect(t, bob, noon, "room is being made for job1 (ann)", "room is being made for job1 (ann)")
}

func TestTwoWaitersThatChoseTheSameJobPart(t *testing.T) {
	s := workstation(2, Need{GPUs: 1})
	s.lend(0, "old", 0, 60)
	s.lend(1, "young", 0, 30)
	s.Clearings = Plan(s, noon).Clearings
	s.Rivals = []Rival{{ID: "q-cat", User: "cat", Preempts: true, Clearings: s.Clearings}}
	expectStops(t, s, "young")
	s.ID = "q-dan"
	expectStops(t, s, "old")
}

func TestNoSecondJobIsStoppedWhileTheReadingsSettle(t *testing.T) {
	s := workstation(2, Need{GPUs: 1})
	s.lend(0, "old", 0, 60)
	s.lend(1, "young", 0, 30)
	s.Clearings = Plan(s, noon).Clearings
	s = s.end("young")
	s.outsider(1, "a job that is ending", 20*G, 0)
	s.Clearings = expectStops(t, s, "young").Clearings
	if later := stopsOf(Plan(s, noon.Add(time.Minute))); !slices.Equal(later, []string{"old"}) {
		t.Errorf("when the memory stays, it stops %q", later)
	}
}

func TestPreemptibleJobsUseWhatKeepFreeHoldsBack(t *testing.T) {
	s := workstation(2, Need{GPUs: 1, Preemptible: true}, Need{GPUs: 1}, Need{GPUs: 1})
	s.Queue.KeepFree = 1
	expect(t, s, noon, "[1]", "[0]", "both GPUs are taken by job2 (ann) and job1 (ann)")

	// A GPU that is only lent counts as left to others, and the last one is not cleared.
	s = workstation(2, Need{GPUs: 1}, Need{GPUs: 1})
	s.Queue.KeepFree = 1
	s.lend(0, "old", 0, 60)
	s.lend(1, "young", 0, 30)
	expectStops(t, s, "young")
}

func TestNoUnmarkedJobIsStoppedAndNoStopIsInVain(t *testing.T) {
	stopping := 0
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		s := d.state()
		s.Queue.StarveAfter = 0
		var marked []string
		for i := range s.Nodes[0].GPUs {
			if d.upTo(2) > 0 {
				s.gpu(i).Claims = nil
			}
			for range d.upTo(2) {
				id := fmt.Sprint("lent", len(marked))
				marked = append(marked, id)
				s.lend(i, id, min(s.gpu(i).Free, d.gib(12)), d.upTo(99))
			}
		}
		s.Waiting = []Job{{ID: 1, Since: noon, Need: d.need()}}
		s.Waiting[0].Preemptible = d.rarely()
		startsWithout := func(ids ...string) bool { return len(Plan(s.end(ids...), noon).Starts) == 1 }

		r := Plan(s, noon)
		stops := stopsOf(r)
		helps := !s.Waiting[0].Preemptible && !startsWithout() && startsWithout(marked...)
		if helps != (len(stops) > 0) {
			t.Fatalf("it stops %q, though that stops would help is %t", stops, helps)
		}
		if !helps {
			return
		}
		stopping++
		for _, id := range stops {
			if !slices.Contains(marked, id) {
				t.Fatalf("it stops %q, which is not preemptible", id)
			}
		}
		eachSet(marked, len(stops)-1, nil, func(fewer []string) bool {
			if startsWithout(fewer...) {
				t.Fatalf("it stops %q, where %q would do", stops, fewer)
			}
			return true
		})
		// A preemptible job that was there first must not take the room.
		s.Clearings = r.Clearings
		s.Waiting = slices.Insert(s.Waiting, 0, Job{ID: 2, Priority: 9, Need: Need{GPUs: 1, Preemptible: true}})
		if starts := Plan(s.end(stops...), noon).Starts; len(starts) == 0 || starts[0].Job != 1 {
			t.Fatalf("after %q have gone, the starts are %+v", stops, starts)
		}
	})
	if stopping < 10 {
		t.Errorf("only %d cases had a stop", stopping)
	}
}
