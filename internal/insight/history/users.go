package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/energy"
)

// A record has this many users by name, so that its size is bounded. The rest are added up as OtherUsers.
const mostUsers = 64

// The names that are no user's.
const (
	UnknownUser = "(unknown)"
	OtherUsers  = "(others)"
)

// Usage is what one user had of the GPUs over a record.
type Usage struct {
	// GPUSeconds is the time on each card, of which those who shared it have parts by the memory that they held.
	GPUSeconds float64 `json:"gpu,omitzero"`
	// These are parts of it: that without a claim, that in which the GPU's utilisation was known, and of that, that without work.
	Outside  float64 `json:"outside,omitzero"`
	Measured float64 `json:"measured,omitzero"`
	Idle     float64 `json:"idle,omitzero"`

	GiBSeconds float64 `json:"memory,omitzero"`
	Joules     float64 `json:"joules,omitzero"`
}

// Plus adds a multiple of another usage.
func (u Usage) Plus(other Usage, times float64) Usage {
	return Usage{
		GPUSeconds: u.GPUSeconds + other.GPUSeconds*times,
		Outside:    u.Outside + other.Outside*times,
		Measured:   u.Measured + other.Measured*times,
		Idle:       u.Idle + other.Idle*times,
		GiBSeconds: u.GiBSeconds + other.GiBSeconds*times,
		Joules:     u.Joules + other.Joules*times,
	}
}

// Users has each user's usage, by name.
type Users map[string]Usage

func (users Users) add(name string, usage Usage) {
	if _, known := users[name]; !known && len(users) >= mostUsers {
		name = OtherUsers
	}
	users[name] = users[name].Plus(usage, 1)
}

// with may change the first, and keeps no reference to the second.
func (users Users) with(more Users) Users {
	if users == nil && len(more) > 0 {
		users = Users{}
	}
	for _, name := range slices.Sorted(maps.Keys(more)) {
		users.add(name, more[name])
	}
	return users
}

func (users Users) roundWith(round func(*float64)) {
	for name, u := range users {
		for _, figure := range []*float64{&u.GPUSeconds, &u.Outside, &u.Measured, &u.Idle, &u.GiBSeconds, &u.Joules} {
			round(figure)
		}
		users[name] = u
	}
}

func userName(untrusted string) string { return cmp.Or(tidy(untrusted), UnknownUser) }

// usersOf takes a view to stand for some time.
func usersOf(view *machine.View, span time.Duration, split energy.Split) Users {
	users := Users{}
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		if !gpu.Partitioned {
			users.addGPU(gpu, span.Seconds(), partOfCard(gpu, view.GPUs))
		}
	}
	for name, joules := range split.Users {
		users.add(userName(name), Usage{Joules: joules})
	}
	return users
}

// partOfCard is 1, or for a MIG slice its part of the memory of all its card's slices.
func partOfCard(gpu *machine.GPU, all []machine.GPU) float64 {
	if !gpu.Slice.Known {
		return 1
	}
	var total config.Bytes
	for i := range all {
		if all[i].Slice.Known && all[i].Index == gpu.Index {
			total += all[i].MemoryTotal.Or(1)
		}
	}
	return float64(gpu.MemoryTotal.Or(1)) / float64(max(total, 1))
}

func (users Users) addGPU(gpu *machine.GPU, seconds, partOfCard float64) {
	holdings := holdingsOf(gpu)
	if len(holdings) == 0 {
		return
	}
	var total float64
	for _, h := range holdings {
		total += h.weight()
	}
	atWork := energy.AtWork(gpu)
	for _, h := range holdings {
		usage := Usage{GPUSeconds: seconds * partOfCard * h.weight() / total, GiBSeconds: seconds * float64(h.memory) / float64(config.GiB)}
		if h.Claim == "" {
			usage.Outside = usage.GPUSeconds
		}
		if gpu.Util.Known {
			usage.Measured = usage.GPUSeconds
		}
		if !atWork(h.Consumer) {
			usage.Idle = usage.Measured
		}
		users.add(userName(h.User), usage)
	}
}

// A holding is a claim, or a computing process that has none on its GPU.
type holding struct {
	energy.Consumer
	memory config.Bytes
}

// weight is equal for processes whose memory the driver does not tell.
func (h holding) weight() float64 { return float64(max(h.memory, config.MiB)) }

func holdingsOf(gpu *machine.GPU) (holdings []holding) {
	for _, claim := range gpu.Claims {
		memory := max(claim.Memory.Or(gpu.MemoryTotal.Value), claim.Use.Value)
		holdings = append(holdings, holding{energy.Consumer{Claim: claim.ID, User: claim.User}, memory})
	}
	unmatched := slices.ContainsFunc(gpu.Claims, func(c machine.Claim) bool { return !c.Use.Known })
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		claimed := slices.ContainsFunc(gpu.Claims, func(c machine.Claim) bool { return c.ID == string(p.ClaimID) })
		// A process in a container is taken for that of a claim which has none.
		if computes(*p) && !claimed && (p.Visible || !unmatched) {
			holdings = append(holdings, holding{energy.ConsumerOf(gpu, p), p.Memory.Value})
		}
	}
	return holdings
}
