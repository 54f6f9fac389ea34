package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
)

const (
	// Averages cover this long, and count only when they have enough samples to be more than a blip.
	recentSpan    = 10 * time.Second
	enoughSamples = 3
	// A process works when it has at least this share of the GPU's time.
	workingUtil = 5
	// A sentence names this many, and counts the rest.
	mostNamed   = 4
	longestName = 40
)

// A device is one GPU over the window: its latest reading, the readings before, and who is on it now.
type device struct {
	*machine.GPU
	place Place
	name  string // "GPU 2"
	now   time.Time
	// all is the whole window, oldest first. recent is its end, since the GPU last stood empty.
	all, recent series
	// tenants are the latest processes, busiest first.
	tenants []*tenant
}

type sample struct {
	at time.Time
	*machine.GPU
}

type series []sample

// A tenant is a process, with its averages over the recent samples.
type tenant struct {
	*machine.Process
	claim                       *machine.Claim // nil without one on this GPU
	util, cpu, childCPU, waitIO average
}

func (w *Window) device(index int) *device {
	latest := w.views[len(w.views)-1]
	gpu := &latest.GPUs[index]
	g := &device{GPU: gpu, place: placeOf(gpu), now: latest.Time, all: make(series, 0, len(w.views))}
	g.name = "GPU " + string(g.place.Label)
	for _, view := range w.views {
		if index >= len(view.GPUs) || view.GPUs[index].UUID != gpu.UUID || view.GPUs[index].Error != "" {
			continue
		}
		// A slow GPU's reading is repeated in later views, and is still only one sample.
		s := sample{view.Time, &view.GPUs[index]}
		if n := len(g.all); n > 0 && !s.ReadAt.IsZero() && s.ReadAt.Equal(g.all[n-1].ReadAt) {
			g.all = g.all[:n-1]
		}
		g.all = append(g.all, s)
	}
	g.recent = g.all.last(recentSpan)
	if stay := g.recent.while(occupied); len(stay) > 0 {
		g.recent = stay
	}
	g.tenants = tenantsOver(gpu, g.recent)
	return g
}

func tenantsOver(gpu *machine.GPU, samples series) []*tenant {
	all, tenants := make([]tenant, len(gpu.Processes)), make([]*tenant, len(gpu.Processes))
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		all[i], tenants[i] = tenant{Process: p, claim: claimOn(gpu, string(p.ClaimID))}, &all[i]
	}
	for _, s := range samples {
		for i := range s.Processes {
			p := &s.Processes[i]
			// A process mostly keeps its place in the list.
			place := i
			if i >= len(tenants) || tenants[i].PID != p.PID {
				place = slices.IndexFunc(tenants, func(t *tenant) bool { return t.PID == p.PID })
			}
			if place >= 0 {
				t := tenants[place]
				t.util.add(p.Util)
				t.cpu.add(p.CPU)
				t.childCPU.add(p.ChildCPU)
				t.waitIO.count(p.WaitsForIO)
			}
		}
	}
	slices.SortStableFunc(tenants, func(a, b *tenant) int { return cmp.Compare(b.util.value(), a.util.value()) })
	return tenants
}

func claimOn(gpu *machine.GPU, id string) *machine.Claim {
	for i := range gpu.Claims {
		if gpu.Claims[i].ID == id {
			return &gpu.Claims[i]
		}
	}
	return nil
}

// computing counts the processes that are not a desktop's.
func computing(gpu *machine.GPU) (n int) {
	for i := range gpu.Processes {
		if !gpu.Processes[i].Graphics {
			n++
		}
	}
	return n
}

// occupied stops at the first computing process, since it is asked of every sample.
func occupied(s sample) bool {
	for i := range s.Processes {
		if !s.Processes[i].Graphics {
			return true
		}
	}
	return false
}

// workers are the tenants that work, or all that compute where the card does not say.
func (g *device) workers() []*tenant {
	return filter(g.tenants, func(t *tenant) bool { return t.util.value() >= workingUtil || t.util.n == 0 && !t.Graphics })
}

func (t *tenant) String() string {
	name := string(t.Name)
	if t.claim != nil && t.claim.Name != "" {
		name = t.claim.Name
	}
	user := string(t.User)
	if t.claim != nil {
		user = cmp.Or(t.claim.User, user)
	}
	switch id, own := t.JobID.Get(); {
	case own:
		return fmt.Sprintf("job %d (%s)", id, tidy(name))
	case t.PID == 0:
		return fmt.Sprintf("%s (%s)", tidy(name), tidy(user))
	case name == "":
		return fmt.Sprintf("PID %d", t.PID)
	case user == "":
		return fmt.Sprintf("%s (PID %d)", tidy(name), t.PID)
	}
	return fmt.Sprintf("%s (%s, PID %d)", tidy(name), tidy(user), t.PID)
}

func tidy[S ~string](untrusted S) string { return text.Shorten(text.Clean(untrusted), longestName) }

// list names the first few items, and counts the rest.
func list[T any](items []T, describe func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), mostNamed)] {
		words = append(words, describe(item))
	}
	if rest := len(items) - len(words); rest > 0 {
		words = append(words, fmt.Sprintf("%d more", rest))
	}
	return text.List(words)
}

// runBy ends a sentence with those who do the work, if they are known.
func runBy(tenants []*tenant) string {
	if len(tenants) == 0 {
		return ""
	}
	return " It runs " + list(tenants, (*tenant).String) + "."
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// while returns the samples at the end for which the condition holds.
func (s series) while(holds func(sample) bool) series {
	start := len(s)
	for start > 0 && holds(s[start-1]) {
		start--
	}
	return s[start:]
}

// last returns the samples of the last span, or enough of them when they come slowly.
func (s series) last(span time.Duration) series {
	within := s.while(func(x sample) bool { return s[len(s)-1].at.Sub(x.at) <= span })
	return s[max(0, len(s)-max(len(within), enoughSamples+1)):]
}

func (s series) span() time.Duration {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].at.Sub(s[0].at)
}

func (s series) average(reading func(sample) config.Maybe[float64]) (a average) {
	for _, x := range s {
		a.add(reading(x))
	}
	return a
}

func util(s sample) config.Maybe[float64] { return s.Util }

// An average is the mean of the readings that were known. Without any it is zero.
type average struct {
	sum float64
	n   int
}

func (a *average) add(reading config.Maybe[float64]) {
	if reading.Known {
		a.sum += reading.Value
		a.n++
	}
}

// count averages to the percentage of times that something was so.
func (a *average) count(so bool) {
	if a.n++; so {
		a.sum += 100
	}
}

func (a average) value() float64 { return a.sum / float64(max(a.n, 1)) }

func (a average) atLeast(limit float64) bool { return a.n >= enoughSamples && a.value() >= limit }
func (a average) under(limit float64) bool   { return a.n >= enoughSamples && a.value() < limit }

func (a average) String() string { return fmt.Sprintf("%.0f%%", a.value()) }
