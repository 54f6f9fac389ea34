package monitor

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
)

const (
	// A process can retitle itself, and its ancestors can end.
	identityLife = 30 * time.Second
	deepestTree  = 64
)

// A processTable remembers what the host knows of one card's processes. It is read by that card's poller, because
// reading the command of a process that is stuck in the driver can block as the driver does.
type processTable struct {
	family *family
	// shortestSpan is the least time over which a rate is taken.
	shortestSpan time.Duration
	known        map[int]*tracked
}

type tracked struct {
	facts      Process // all but the GPU's own figures
	file       config.Maybe[proc.Stat]
	stat       proc.Process // when last measured
	measured   time.Time
	identified time.Time
	children   map[int]proc.Process // nil until they have been looked for
	listed     time.Time
	container  proc.Container
}

// read fails for a process that has ended, even if its parent has yet to collect it.
func (e *tracked) read(pid int) (proc.Process, bool) {
	if !e.file.Known {
		e.file.Value, e.file.Known = proc.OpenStat(pid)
	}
	if !e.file.Known {
		return proc.Process{}, false
	}
	s, found := e.file.Value.Read()
	return s, found && !s.Dead
}

func (e *tracked) close() {
	if e.file.Known {
		e.file.Value.Close()
	}
	containerNames.Forget(e.container)
}

// describe fills in the host's side of each process. Between intervals it reads only the new ones.
func (t *processTable) describe(gpus []GPU, request request, now time.Time) {
	if t.known == nil {
		t.known = map[int]*tracked{}
	}
	lineages := map[int][]Ancestor{}
	for _, gpu := range gpus {
		for i, p := range gpu.Processes {
			entry, known := t.known[p.PID]
			if !known {
				entry = new(tracked)
				t.known[p.PID] = entry
			}
			if !known || request.onInterval {
				t.update(entry, p.PID, request, lineages, now)
			}
			entry.listed = now
			full := entry.facts
			full.PID = p.PID
			full.Graphics = p.Graphics
			full.MPSClient = p.MPSClient
			full.Memory = p.Memory
			full.Util = p.Util
			gpu.Processes[i] = full
		}
	}
	t.forget(now)
}

// forget drops the processes that were not listed at that time.
func (t *processTable) forget(listed time.Time) {
	for pid, entry := range t.known {
		if !entry.listed.Equal(listed) {
			entry.close()
			delete(t.known, pid)
		}
	}
}

func (t *processTable) update(e *tracked, pid int, request request, lineages map[int][]Ancestor, now time.Time) {
	fresh := !e.file.Known
	s, alive := e.read(pid)
	if !alive {
		e.close()
		*e = tracked{}
		return
	}
	if fresh {
		e.stat = s
		e.measured = now
	}
	if s.Name != e.stat.Name || s.Parent != e.stat.Parent || now.Sub(e.identified) >= identityLife {
		identify(&e.facts, s, lineages)
		e.identified = now
		e.container = proc.ContainerOf(pid)
	}
	e.facts.ContainerID = Text(e.container.ID)
	e.facts.ContainerName = containerName(e.container, 0)
	e.facts.ContainerOwner = e.container.UID
	uid, known := e.facts.UID.Get()
	if known && string(e.facts.User) == strconv.Itoa(uid) {
		e.facts.User = userName(uid) // the name may have come since
	}
	e.facts.RAM = config.Known(config.Bytes(s.Resident))
	e.facts.WaitsForIO = s.Blocked
	if request.onInterval && (fresh || now.Sub(e.measured) >= t.shortestSpan) {
		e.measure(s, t.family.descendants(pid, e.children == nil, now), now)
	}
}

// measure takes the use of the processors since the last time.
func (e *tracked) measure(s proc.Process, children map[int]proc.Process, now time.Time) {
	var childCPU time.Duration
	for pid, child := range children {
		before, known := e.children[pid]
		if known && before.ID == child.ID {
			childCPU += child.CPU - before.CPU
		}
		e.facts.WaitsForIO = e.facts.WaitsForIO || child.Blocked
	}
	span := now.Sub(e.measured)
	if span > 0 {
		e.facts.CPU = percentOfACore(s.CPU-e.stat.CPU, span)
	}
	if span > 0 && e.children != nil {
		e.facts.ChildCPU = percentOfACore(childCPU, span)
	}
	e.stat = s
	e.children = children
	e.measured = now
}

func percentOfACore(cpu, span time.Duration) config.Maybe[float64] {
	return config.Known(tenths(100 * max(cpu, 0).Seconds() / span.Seconds()))
}

func identify(p *Process, s proc.Process, lineages map[int][]Ancestor) {
	arguments := readArguments(s.PID)
	p.Visible = true
	p.Name = Text(shortName(s.Name, arguments))
	p.Command = Text(strings.Join(arguments, " "))
	p.MPSServer = p.Name == "nvidia-cuda-mps-server"
	p.Started = config.Known(s.Started())
	p.Ancestors = lineage(s.Parent, lineages, deepestTree)
	p.UID = readUID(s.PID)
	if p.UID.Known {
		p.User = userName(p.UID.Value)
	}
}

// lineage gives pid and the processes above it. Siblings share the work through found.
func lineage(pid int, found map[int][]Ancestor, depth int) []Ancestor {
	line, known := found[pid]
	if known || pid <= 0 || depth == 0 {
		return line
	}
	s, _ := proc.Find(pid) // one that is hidden or has just ended still has its PID, and ends the line
	found[pid] = slices.Concat([]Ancestor{{pid, s.Name}}, lineage(s.Parent, found, depth-1))
	return found[pid]
}

// shortName is the script or module that an interpreter runs, and otherwise the program.
func shortName(kernelName string, arguments []string) string {
	if len(arguments) == 0 {
		return kernelName
	}
	program := filepath.Base(arguments[0])
	if len(arguments) == 1 && strings.Contains(arguments[0], " ") {
		// It has retitled itself, as browsers and Ray's workers do.
		first, _, _ := strings.Cut(arguments[0], " ")
		return filepath.Base(first)
	}
	if !strings.HasPrefix(program, "python") && program != "julia" {
		return program
	}
	for rest := arguments[1:]; len(rest) > 0; rest = rest[1:] {
		switch argument := rest[0]; {
		case argument == "-c" || argument == "-e":
			return program
		case argument == "-m" && len(rest) > 1:
			return rest[1]
		case argument == "-W" || argument == "-X" || argument == "-t" || argument == "-p":
			rest = rest[min(1, len(rest)-1):] // its value
		case argument != "" && !strings.HasPrefix(argument, "-"):
			return filepath.Base(argument)
		}
	}
	return program
}

// Inspect gives the host's side of one process, for sources other than NVML. Rates are unknown.
func Inspect(pid int) Process {
	var entry tracked
	new(processTable).update(&entry, pid, request{}, map[int][]Ancestor{}, time.Now())
	entry.close()
	entry.facts.PID = pid
	return entry.facts
}
