package growth

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/scheduler"
)

const G = config.GiB

var rules = config.Admission{Headroom: G, IdleMemory: G}

// beside is a GPU of 25G, so of 24G to share.
func beside(claims ...scheduler.Claim) GPU {
	gpu := GPU{GPU: scheduler.GPU{Usable: 25 * G, Free: 25 * G, Claims: claims}, Size: 25 * G}
	for _, claim := range claims {
		gpu.Free -= claim.Use
	}
	return gpu
}

func holding(id string, memory config.Bytes) scheduler.Claim {
	return scheduler.Claim{ID: id, Own: true, Memory: memory, Use: memory / 2}
}

func TestDecide(t *testing.T) {
	t.Parallel()
	lender := holding("a", 8*G)
	lender.Lent = 4 * G
	stranger := lender
	stranger.Own = false
	overrunning := scheduler.Claim{ID: "a", Memory: 2 * G, Use: 20 * G}
	ending := beside(holding("a", 4*G))
	ending.Ending = 12 * G
	outside := beside()
	outside.Outsiders = []scheduler.Outsider{{Peak: 6 * G}}
	leavers := []Leaver{{"a", 2 * time.Second}, {"b", time.Minute}}

	for _, c := range []struct {
		name string
		call Call
		want Decision
	}{
		{"a step more", Call{Need: 10 * G, GPUs: []GPU{beside(holding("a", 12*G))}, Leavers: leavers}, Decision{Verdict: Grant, Claim: 11 * G}},
		{"all the room", Call{Need: 12 * G, GPUs: []GPU{beside(holding("a", 12*G))}}, Decision{Verdict: Grant, Claim: 12 * G}},
		{"a byte too much", Call{Need: 12*G + 1, GPUs: []GPU{beside(holding("a", 12*G))}}, Decision{}},
		{"the fullest GPU", Call{Need: 13 * G, GPUs: []GPU{beside(), beside(holding("a", 12*G))}}, Decision{}},
		{"a reserve", Call{Need: 16 * G, GPUs: []GPU{beside(lender)}}, Decision{}},
		{"a reserve that is lent", Call{Need: 16 * G, GPUs: []GPU{beside(lender)}, Borrows: true}, Decision{Verdict: Grant, Claim: 16 * G}},
		{"another queue's reserve", Call{Need: 16 * G, GPUs: []GPU{beside(stranger)}, Borrows: true}, Decision{}},
		{"alone, with the headroom", Call{Need: 25 * G, GPUs: []GPU{beside()}}, Decision{Verdict: Grant}},
		{"an outsider's peak", Call{Need: 20 * G, GPUs: []GPU{outside}}, Decision{}},
		{"more than the GPU", Call{Need: 99 * G, GPUs: []GPU{beside(holding("a", 4*G))}, Leavers: leavers}, Decision{}},
		{"a job that is ending", Call{Need: 10 * G, GPUs: []GPU{ending}, Leavers: leavers}, Decision{Verdict: Wait, Claim: 11 * G, Within: WaitMargin}},
		{
			"one past its claim", Call{Need: 10 * G, GPUs: []GPU{beside(overrunning)}, Leavers: leavers},
			Decision{Wait, 11 * G, []string{"a"}, 2*time.Second + WaitMargin},
		},
		{
			"the first that is enough", Call{Need: 10 * G, GPUs: []GPU{beside(holding("a", 9*G), holding("b", 9*G))}, Leavers: leavers},
			Decision{Wait, 11 * G, []string{"a"}, 2*time.Second + WaitMargin},
		},
		{
			"none that makes no difference", Call{Need: 10 * G, GPUs: []GPU{beside(holding("a", G), holding("b", 20*G))}, Leavers: leavers},
			Decision{Wait, 11 * G, []string{"b"}, time.Minute + WaitMargin},
		},
		{"none in vain", Call{Need: 20 * G, GPUs: []GPU{beside(holding("a", 9*G), holding("c", 9*G))}, Leavers: leavers}, Decision{}},
	} {
		got := Decide(c.call, rules)
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestNoCallTakesTheRoomOfAJobThatStays(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	seen := map[Verdict]int{}
	for range 2000 {
		call := Call{Need: G + config.Bytes(random.Int64N(int64(22*G)))}
		var claims []scheduler.Claim
		for i := range 1 + random.IntN(4) {
			claim := holding(strconv.Itoa(i), config.Bytes(1+random.IntN(5))*G)
			claims = append(claims, claim)
			if random.IntN(2) == 0 {
				call.Leavers = append(call.Leavers, Leaver{ClaimID: claim.ID})
			}
		}
		call.GPUs = []GPU{beside(claims...)}
		decision := Decide(call, rules)
		seen[decision.Verdict]++

		room := 24 * G
		most := 24 * G
		smallestStop := 24 * G
		for _, claim := range claims {
			if slices.Contains(decision.Stops, claim.ID) {
				smallestStop = min(smallestStop, claim.Memory)
			} else {
				room -= claim.Memory
			}
			if !slices.Contains(call.Leavers, Leaver{ClaimID: claim.ID}) {
				most -= claim.Memory
			}
		}
		switch {
		case (decision.Verdict == Refuse) != (call.Need > most):
			t.Fatalf("%+v: %+v, where %s could be had", call, decision, most)
		case decision.Verdict == Refuse:
		case decision.Claim < call.Need || decision.Claim > room || call.Need <= room-smallestStop:
			t.Fatalf("%+v: %+v, which leaves %s", call, decision, room)
		}
	}
	if len(seen) != 3 {
		t.Errorf("the verdicts were %v", seen)
	}
}
