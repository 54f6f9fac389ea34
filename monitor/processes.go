package monitor

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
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
	facts      Process  // all but the GPU's own figures
	file       procFile // its stat, kept open because opening costs more than reading
	stat       stat     // when last measured
	measured   time.Time
	identified time.Time
	children   map[int]stat // nil until they have been looked for
	listed     time.Time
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
			entry.file.close()
			delete(t.known, pid)
		}
	}
}

func (t *processTable) update(e *tracked, pid int, request request, lineages map[int][]Ancestor, now time.Time) {
	fresh := !e.file.open
	if fresh {
		e.file = openProc(pid, "stat")
	}
	s, alive := e.file.stat()
	if !alive {
		e.file.close()
		*e = tracked{}
		return
	}
	if fresh {
		e.stat, e.measured = s, now
	}
	if s.name != e.stat.name || s.parent != e.stat.parent || now.Sub(e.identified) >= identityLife {
		identify(&e.facts, pid, s, lineages)
		e.identified = now
	}
	if uid, ok := e.facts.UID.Get(); ok && string(e.facts.User) == strconv.Itoa(uid) {
		e.facts.User = userName(uid) // the name may have come since
	}
	e.facts.RAM, e.facts.WaitsForIO = config.Known(s.resident), s.state == 'D'
	span := now.Sub(e.measured)
	if !request.onInterval || !fresh && span < t.shortestSpan {
		return
	}
	rate := func(cpu time.Duration) config.Maybe[float64] {
		return config.Known(tenths(100 * max(cpu, 0).Seconds() / span.Seconds()))
	}
	children := t.family.descendants(pid, e.children == nil, now)
	var childCPU time.Duration
	for child, now := range children {
		if before, ok := e.children[child]; ok && before.started == now.started {
			childCPU += now.cpu - before.cpu
		}
		e.facts.WaitsForIO = e.facts.WaitsForIO || now.state == 'D'
	}
	if !fresh {
		e.facts.CPU = rate(s.cpu - e.stat.cpu)
		if e.children != nil {
			e.facts.ChildCPU = rate(childCPU)
		}
	}
	e.stat, e.children, e.measured = s, children, now
}

func identify(p *Process, pid int, s stat, lineages map[int][]Ancestor) {
	arguments := readArguments(pid)
	p.Visible = true
	p.Name = Text(shortName(s.name, arguments))
	p.Command = Text(strings.Join(arguments, " "))
	p.MPSServer = p.Name == "nvidia-cuda-mps-server"
	p.Started = config.Known(bootTime().Add(s.started))
	p.Ancestors = lineage(s.parent, lineages, deepestTree)
	if p.UID = readUID(pid); p.UID.Known {
		p.User = userName(p.UID.Value)
	}
}

// lineage gives pid and the processes above it. Siblings share the work through found.
func lineage(pid int, found map[int][]Ancestor, depth int) []Ancestor {
	if line, ok := found[pid]; ok || pid <= 0 || depth == 0 {
		return line
	}
	s, _ := readStat(pid) // one that is hidden or has just ended still has its PID, and ends the line
	found[pid] = slices.Concat([]Ancestor{{pid, s.name}}, lineage(s.parent, found, depth-1))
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
	entry.file.close()
	entry.facts.PID = pid
	return entry.facts
}
