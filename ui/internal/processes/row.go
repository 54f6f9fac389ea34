package processes

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// A row is a process on one GPU, or in the tree one of its ancestors. The zero row is no process at all.
type row struct {
	gpu hosts.GPU
	*machine.Process
	ancestor bool
	depth    int
}

// The columns of the processes, by which they sort too.
const (
	byPlace = iota
	byGPU
	byPID
	byUser
	byJob
	byMemory
	byUtil
	byCPU
	byRAM
	byAge
	commandColumn
)

var columns = []canvas.Column{
	byPlace:       {Title: "place"},
	byGPU:         {Title: "GPU", Most: 16},
	byPID:         {Title: "PID", Right: true},
	byUser:        {Title: "USER", Most: 10},
	byJob:         {Title: "JOB", Right: true, Needs: 70},
	byMemory:      {Title: "MEMORY", Right: true},
	byUtil:        {Title: "UTIL", Right: true, Needs: 46},
	byCPU:         {Title: "CPU", Least: 4, Right: true, Needs: 60},
	byRAM:         {Title: "RAM", Least: 5, Right: true, Needs: 76},
	byAge:         {Title: "AGE", Least: 5, Right: true, Needs: 66},
	commandColumn: {Title: "COMMAND"},
}

// rowsOf goes by GPU, and on each by memory.
func rowsOf(all hosts.All) (rows []row) {
	for _, gpu := range all.GPUs() {
		first := len(rows)
		for i := range gpu.Processes {
			rows = append(rows, row{gpu: gpu, Process: &gpu.Processes[i]})
		}
		slices.SortFunc(rows[first:], func(a, b row) int { return cmp.Or(compare(byMemory, a, b), a.PID-b.PID) })
	}
	return rows
}

func (r row) same(other row) bool {
	return r.Process != nil && r.PID == other.PID && r.gpu.Host == other.gpu.Host && r.gpu.Label() == other.gpu.Label()
}

// onGPU is whether it is a process that uses a GPU.
func (r row) onGPU() bool { return r.Process != nil && !r.ancestor }

func (r row) matches(filter widget.Filter) bool {
	return filter.Matches(string(r.User), string(r.Command), string(r.Name), r.Container(), strconv.Itoa(r.PID))
}

// compare puts the largest of any amount first.
func compare(column int, a, b row) int {
	switch column {
	case byPID:
		return a.PID - b.PID
	case byUser:
		return cmp.Compare(a.User, b.User)
	case byJob:
		return b.JobID.Value - a.JobID.Value
	case byMemory:
		return cmp.Compare(b.Memory.Value, a.Memory.Value)
	case byUtil:
		return cmp.Compare(b.Util.Value, a.Util.Value)
	case byCPU:
		return cmp.Compare(b.CPU.Value, a.CPU.Value)
	case byRAM:
		return cmp.Compare(b.RAM.Value, a.RAM.Value)
	case byAge:
		return a.Started.Value.Compare(b.Started.Value)
	}
	return 0
}

func (r row) cells(now time.Time) []canvas.Line {
	pid := theme.Faint.Text(strconv.Itoa(r.PID))
	if r.ancestor {
		return []canvas.Line{byPID - 1: pid, commandColumn - 1: r.command()}
	}
	return []canvas.Line{
		theme.Plain.Text(r.gpu.Place()),
		pid,
		theme.Owner(r.gpu.Host.Owns(r.Process)).Text(cmp.Or(string(r.User), spell.Unknown)),
		theme.Plain.Text(r.gpu.Host.Job(r.JobID)),
		theme.Value(spell.Size(r.Memory)),
		theme.Value(spell.Share(r.Util)),
		theme.Value(spell.Share(r.CPU)),
		theme.Value(spell.Size(r.RAM)),
		theme.Faint.Text(spell.Age(r.Started, now)),
		r.command(),
	}
}

func (r row) command() (line canvas.Line) {
	if r.depth > 0 {
		line = theme.Faint.Text(strings.Repeat(" ", r.depth-1) + "└ ")
	}
	if r.ancestor {
		return line.Add(theme.Faint, string(r.Name))
	}
	if r.Graphics {
		line = line.Add(theme.Faint, "graphics ")
	}
	if !r.Visible {
		return line.Add(theme.Faint, "not visible from here")
	}
	if r.ContainerID != "" {
		line = line.Add(theme.Faint, "["+r.Container()+"] ")
	}
	return line.Add(theme.Plain, withoutFolder(string(cmp.Or(r.Command, r.Name))))
}

// withoutFolder leaves out the program's folder, which for an environment's python would fill the column.
func withoutFolder(command string) string {
	program, _, _ := strings.Cut(command, " ")
	return command[strings.LastIndexByte(program, '/')+1:]
}
