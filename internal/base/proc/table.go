package proc

import (
	"context"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A Table is the machine's processes, read at about one moment.
type Table struct {
	all      []Process
	children map[int][]Process
	// contained is by container. It is read when first wanted, and once for all claims.
	contained func() map[string][]Process
}

// Scan reads every process that this user can see.
func Scan() Table {
	t := Table{children: map[int][]Process{}}
	t.contained = sync.OnceValue(func() map[string][]Process { return byContainer(t.all) })
	dir, err := os.Open("/proc")
	if err != nil {
		return t
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, found := Find(pid); found {
				t.all = append(t.all, p)
				t.children[p.Parent] = append(t.children[p.Parent], p)
			}
		}
	}
	return t
}

// Walk visits what is below a process, zombies included and parents first. It goes below those for which visit returns true.
func (t Table) Walk(pid int, visit func(Process) (descend bool)) {
	// A table that was read while PIDs were reused could hold a cycle.
	seen := map[int]bool{pid: true}
	for queue := []int{pid}; len(queue) > 0; queue = queue[1:] {
		for _, child := range t.children[queue[0]] {
			if !seen[child.PID] && visit(child) {
				seen[child.PID] = true
				queue = append(queue, child.PID)
			}
		}
	}
}

// Descendants lists the living processes below one, parents first.
func (t Table) Descendants(pid int) (below []Process) {
	t.Walk(pid, func(p Process) bool {
		if !p.Dead {
			below = append(below, p)
		}
		return true
	})
	return below
}

// Trees lists the living processes that match, and all that are below them, parents first.
func (t Table) Trees(matches func(Process) bool) []Process {
	found := map[int]bool{}
	for _, p := range t.Select(matches) {
		if found[p.PID] {
			continue
		}
		found[p.PID] = true
		for _, below := range t.Descendants(p.PID) {
			found[below.PID] = true
		}
	}
	var trees []Process
	for _, root := range t.Select(func(p Process) bool { return found[p.PID] && !found[p.Parent] }) {
		trees = append(trees, root)
		trees = append(trees, t.Descendants(root.PID)...)
	}
	return trees
}

// Select lists the living processes that match.
func (t Table) Select(matches func(Process) bool) []Process {
	return slices.DeleteFunc(slices.Clone(t.all), func(p Process) bool { return p.Dead || !matches(p) })
}

// KillAll kills what find picks, scan after scan, until it picks nothing. It returns all that it found.
// It waits for a process that cannot be killed, because that still holds its memory.
func KillAll(ctx context.Context, find func(Table) []Process) (found []Process, err error) {
	seen := map[ID]bool{}
	var dying []Process
	// One scan can miss a process that is in the middle of a fork or an exec.
	for pause, emptyScans := time.Millisecond, 0; ; pause = min(2*pause, time.Second) {
		for _, p := range find(Scan()) {
			if !seen[p.ID] {
				seen[p.ID] = true
				found = append(found, p)
				dying = append(dying, p)
				_ = p.Signal(syscall.SIGKILL)
				pause = time.Millisecond
				emptyScans = 0
			}
		}
		// A dying process loses its environment, and may lose its parent, before it lets go of its GPU.
		dying = slices.DeleteFunc(dying, func(p Process) bool { return !p.Alive() })
		if len(dying) == 0 {
			emptyScans++
			if emptyScans == 3 {
				return found, nil
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return found, ctx.Err()
		}
	}
}
