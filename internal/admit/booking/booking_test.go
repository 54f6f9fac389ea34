package booking

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
)

var (
	noon  = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	gpus  = []string{"a", "b", "c", "d"}
	rules = config.Booking{MaxLength: 8 * time.Hour, MaxLead: 24 * time.Hour, MaxGPUHours: 20, LapseAfter: 2 * time.Hour}
)

func hours(n int) time.Duration { return time.Duration(n) * time.Hour }

// A world is a ledger in which three users book by the rules, and a fourth writes whatever it likes.
type world struct {
	*testing.T
	random    *rand.Rand
	now       time.Time
	published []ledger.Booking
	count     int
	seen      map[Flaw]int
}

const forger = 3

func (w *world) publish(b ledger.Booking) {
	w.count++
	b.Key = strconv.Itoa(w.count)
	b.Published = w.now
	w.published = append(w.published, b)
}

func (w *world) readAs(user int) []Judged {
	for i := range w.published {
		w.published[i].Mine = w.published[i].UID == user
	}
	return Judge(w.published, rules, w.now)
}

func (w *world) book() {
	wish := Wish{Among: gpus, GPUs: 1 + w.random.IntN(3), From: w.now.Add(hours(w.random.IntN(20))), Length: hours(1 + w.random.IntN(6))}
	user := w.random.IntN(forger)
	judged := w.readAs(user)
	if Choose(wish, judged) == nil {
		next := NextFree(wish, judged)
		for wish.From.Before(next) {
			if Choose(wish, judged) != nil {
				w.Fatalf("%+v is free before the next free time, %v", wish, next)
			}
			wish.From = wish.From.Add(time.Hour)
		}
		wish.From = next
	}
	b := ledger.Booking{GPUs: Choose(wish, judged), From: wish.From, Until: wish.From.Add(wish.Length)}
	b.UID = user
	switch flaw := Check(b, judged, rules, w.now); flaw {
	case None:
		w.publish(b)
	case Overlaps, Empty:
		w.Fatalf("the next free time is not: %+v", wish)
	}
}

func (w *world) forge() {
	times := []time.Time{{}, w.now, w.now.AddDate(5000, 0, 0), w.now.Add(hours(w.random.IntN(30))), w.now.Add(hours(w.random.IntN(8)))}
	b := ledger.Booking{GPUs: gpus[w.random.IntN(len(gpus)+1):], From: times[w.random.IntN(len(times))], Until: times[w.random.IntN(len(times))]}
	if w.random.IntN(2) == 0 {
		b.Until = b.From.Add(hours(1 + w.random.IntN(9)))
	}
	b.UID = forger
	w.publish(b)
}

func (w *world) step() {
	some := w.random.IntN(max(len(w.published), 1))
	switch action := w.random.IntN(10); {
	case action < 3:
		w.book()
	case action < 6:
		w.forge()
	case action < 8 || len(w.published) == 0:
		w.now = w.now.Add(time.Hour)
		for user := range forger + 1 {
			w.useSome(user)
		}
	default:
		w.published = slices.Delete(w.published, some, some+1)
	}
}

// useSome lets the forger also revive what has lapsed.
func (w *world) useSome(user int) {
	for _, j := range w.readAs(user) {
		if j.Mine && (j.InForce(w.now) || user == forger) && w.random.IntN(2) == 0 {
			i := slices.IndexFunc(w.published, func(b ledger.Booking) bool { return b.Key == j.Key })
			w.published[i].Used = w.now
		}
	}
}

// check goes hour by hour, and uses none of the package's own sums.
func (w *world) check(reader int) {
	type place struct {
		gpu  string
		hour time.Time
	}
	taken := map[place]bool{}
	held := map[int]float64{}
	for _, j := range w.readAs(reader) {
		w.seen[j.Flaw]++
		honoured := j.Flaw == None || !j.Mine && j.KeepsOff()
		switch {
		case !honoured && j.Flaw != Lapsed && j.UID != forger:
			w.Fatalf("a booking that was granted no longer counts: %+v", j)
		case j.Flaw != None && j.Flaw.Explain(rules) == "":
			w.Fatalf("flaw %d has no words", j.Flaw)
		case !j.KeepsOff():
			continue
		case j.Until.Sub(j.From) > rules.MaxLength || j.From.Sub(w.now) > rules.MaxLead:
			w.Fatalf("it is past the limits, and counts: %+v", j)
		}
		for hour := j.From; hour.Before(j.Until); hour = hour.Add(time.Hour) {
			for _, gpu := range j.GPUs {
				held[j.UID]++
				inForce := j.Flaw == None
				if inForce && taken[place{gpu, hour}] || held[j.UID] > rules.MaxGPUHours {
					w.Fatalf("GPU %s is booked twice at %v, or user %d holds too much (%v)", gpu, hour, j.UID, held[j.UID])
				}
				taken[place{gpu, hour}] = taken[place{gpu, hour}] || inForce
			}
		}
	}
}

func TestNoTwoAreInForceAndForgeriesAreBounded(t *testing.T) {
	t.Parallel()
	seen := map[Flaw]int{}
	for seed := range uint64(20) {
		w := world{T: t, random: rand.New(rand.NewPCG(seed, 0)), now: noon, seen: seen}
		for range 200 {
			w.step()
			for reader := range forger {
				w.check(reader)
			}
		}
	}
	for _, flaw := range []Flaw{None, Empty, TooLong, TooFarAhead, Lapsed, OverTotal, Overlaps, Disputed} {
		if seen[flaw] == 0 {
			t.Errorf("no booking had flaw %d", flaw)
		}
	}
}

func TestABookingThatWasIgnoredDisplacesNoneThatWasGranted(t *testing.T) {
	t.Parallel()
	w := world{T: t, now: noon, seen: map[Flaw]int{}}
	for i, user := range []int{forger, forger, 0} {
		from := noon.Add(hours(1 + 5*min(i, 1)))
		w.publish(ledger.Booking{Owner: ledger.Owner{UID: user}, GPUs: gpus, From: from, Until: from.Add(hours(5))})
	}
	w.check(0)
	w.published = w.published[1:]
	w.check(0)
	w.check(1)
	if w.seen[OverTotal] != 1 || w.seen[Overlaps] != 1 || w.seen[Disputed] != 1 {
		t.Errorf("the flaws were %v", w.seen)
	}
}

func TestManyShortBookingsAreBoundedToo(t *testing.T) {
	t.Parallel()
	var published []ledger.Booking
	for i := range 2 * MostPerUser {
		from := noon.Add(time.Duration(i) * time.Minute)
		published = append(published, ledger.Booking{GPUs: gpus, From: from, Until: from.Add(time.Second), Published: noon})
	}
	for i, j := range Judge(published, rules, noon) {
		if (j.Flaw == TooMany) != (i >= MostPerUser) {
			t.Errorf("booking %d has flaw %d", i, j.Flaw)
		}
	}
}
