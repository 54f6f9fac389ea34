package monitor

import (
	"os"
	"strconv"
	"sync"
	"time"

	"cotenant/internal/base/proc"
)

// New children, such as a data loader's workers, are noticed within this long.
const familyLife = 3 * time.Second

// A family knows every process's children. Not every kernel lists them, so it now and then
// reads the names in /proc, and the parents of only those that are new.
type family struct {
	mu       sync.Mutex
	scanned  time.Time
	parents  map[int]int
	children map[int][]int
}

// descendants reads the processes below pid. For a newcomer it does not trust an earlier scan.
func (f *family) descendants(pid int, newcomer bool, now time.Time) map[int]proc.Process {
	f.mu.Lock()
	age := now.Sub(f.scanned)
	if age >= familyLife || newcomer && age >= gaugeLife {
		f.scan()
		f.scanned = now
	}
	children := f.children
	f.mu.Unlock()

	found := map[int]proc.Process{}
	for parents := []int{pid}; len(parents) > 0; parents = parents[1:] {
		for _, child := range children[parents[0]] {
			_, seen := found[child]
			if seen {
				continue
			}
			s, exists := proc.Find(child)
			if exists && !s.Dead && s.Parent == parents[0] {
				found[child] = s
				parents = append(parents, child)
			}
		}
	}
	return found
}

func (f *family) scan() {
	folder, err := os.Open("/proc")
	if err != nil {
		return
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	parents := make(map[int]int, len(names))
	children := map[int][]int{}
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		pid, _ := strconv.Atoi(name)
		parent, known := f.parents[pid]
		if !known {
			s, _ := proc.Find(pid)
			parent = s.Parent
		}
		parents[pid] = parent
		children[parent] = append(children[parent], pid)
	}
	f.parents = parents
	f.children = children
}
