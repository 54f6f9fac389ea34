package status

import (
	"cmp"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit/machine"
)

// unknownUser has the processes that cannot be seen from here, and that no claim accounts for.
const unknownUser = "unknown"

// A User is all that one user has, and waits for, on some machines.
type User struct {
	Name string
	// Own is set for the viewer.
	Own                bool
	Processes, Waiting int
	GPUs               []string // such as "0" and "lab-02/1"
	// Memory is what their processes hold. Claims adds up their claims, used or not, with a whole GPU at its size.
	Memory, Claims, RAM Total[config.Bytes]
	Util, CPU           Total[float64]
}

// A Total is the sum of readings, of which some may be unknown.
type Total[T config.Bytes | float64] struct {
	// Sum is unknown until some part of it is known.
	Sum config.Maybe[T]
	// Partial is set when some part is unknown, so that the truth may be more.
	Partial bool
}

func (t *Total[T]) add(part config.Maybe[T]) {
	if !part.Known {
		t.Partial = true
		return
	}
	t.Sum = config.Known(t.Sum.Value + part.Value)
}

// Spell gives the sum in the caller's words, after ">" when it lacks a part. It is empty for a total of nothing.
func (t Total[T]) Spell(spell func(config.Maybe[T]) string) string {
	switch {
	case !t.Sum.Known && !t.Partial:
		return ""
	case t.Sum.Known && t.Partial:
		return ">" + spell(t.Sum)
	}
	return spell(t.Sum)
}

// Users adds up everyone who has a process or a claim, or waits. Those who hold most memory come first.
// A process counts for the user of its claim, since a container's processes run as root or cannot be seen.
func Users(viewerUID int, machines ...Machine) []User {
	byName := users{}
	for _, m := range machines {
		byName.addProcesses(m, viewerUID)
		byName.addClaims(m)
		byName.addWaiters(m)
	}
	all := make([]User, 0, len(byName))
	for _, user := range byName {
		all = append(all, *user)
	}
	slices.SortFunc(all, func(a, b User) int {
		return cmp.Or(cmp.Compare(b.Memory.Sum.Value, a.Memory.Sum.Value), cmp.Compare(a.Name, b.Name))
	})
	return all
}

type users map[string]*User

func (us users) named(name string) *User {
	name = cmp.Or(name, unknownUser)
	if us[name] == nil {
		us[name] = &User{Name: name}
	}
	return us[name]
}

func (us users) addProcesses(m Machine, viewerUID int) {
	counted := map[int]bool{} // a process on several GPUs has one CPU and RAM
	for g := range m.View.GPUs {
		gpu := &m.View.GPUs[g]
		for i := range gpu.Processes {
			p := &gpu.Processes[i]
			user := us.named(ownerOf(p, gpu))
			// Another machine's user ids say nothing of who is who.
			if p.JobID.Known || m.Host == "" && p.UID == config.Known(viewerUID) && string(p.User) == user.Name {
				user.Own = true
			}
			user.uses(m.place(gpu))
			user.Memory.add(p.Memory)
			user.Util.add(p.Util)
			if !counted[p.PID] {
				counted[p.PID] = true
				user.Processes++
				user.CPU.add(p.CPU)
				user.RAM.add(p.RAM)
			}
		}
	}
}

func (us users) addClaims(m Machine) {
	for g := range m.View.GPUs {
		gpu := &m.View.GPUs[g]
		for _, claim := range gpu.Claims {
			user := us.named(claim.User)
			user.Own = user.Own || claim.JobID.Known
			user.uses(m.place(gpu))
			if claim.Memory.Known {
				user.Claims.add(claim.Memory)
			} else {
				user.Claims.add(gpu.MemoryTotal)
			}
		}
	}
}

func (us users) addWaiters(m Machine) {
	for _, waiter := range m.View.Waiters {
		user := us.named(waiter.User)
		user.Own = user.Own || waiter.JobID.Known
		user.Waiting += 1 + max(waiter.More, 0)
	}
}

func (u *User) uses(gpu string) {
	if !slices.Contains(u.GPUs, gpu) {
		u.GPUs = append(u.GPUs, gpu)
	}
}

func ownerOf(p *machine.Process, gpu *machine.GPU) string {
	for i := range gpu.Claims {
		if gpu.Claims[i].ID == string(p.ClaimID) {
			return gpu.Claims[i].User
		}
	}
	return string(p.User)
}
