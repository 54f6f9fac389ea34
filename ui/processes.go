package ui

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
)

// processesTab lists everyone's GPU processes, flat or as a tree.
type processesTab struct {
	list
	tree  bool
	rows  []processRow
	stale bool // a view has come since the rows were made
}

// A processRow is a process on one GPU, or in the tree one of its ancestors.
type processRow struct {
	gpu device
	*machine.Process
	ancestor bool
	depth    int
}

// The columns of the processes, by which they sort too.
const (
	byPlace = iota
	byDevice
	byPID
	byUser
	byJob
	byGPUMemory
	byShare
	byCPU
	byRAM
	byAge
)

var processColumns = []canvas.Column{
	byPlace: {Title: "place"}, byDevice: {Title: "GPU", Most: 16}, byPID: {Title: "PID", Right: true}, byUser: {Title: "USER", Most: 10},
	byJob: {Title: "JOB", Right: true, Needs: 70}, byGPUMemory: {Title: "MEMORY", Right: true}, byShare: {Title: "UTIL", Right: true, Needs: 46},
	byCPU: {Title: "CPU", Least: 4, Right: true, Needs: 60}, byRAM: {Title: "RAM", Least: 5, Right: true, Needs: 76},
	byAge: {Title: "AGE", Least: 5, Right: true, Needs: 66}, {Title: "COMMAND"},
}

func processName(p *machine.Process) string {
	return cmp.Or(string(p.Name), "PID "+strconv.Itoa(p.PID))
}

// current makes the rows only when they are looked at.
func (t *processesTab) current(m *model) []processRow {
	if t.stale {
		t.arrange(m)
	}
	return t.rows
}

func (t *processesTab) arrange(m *model) {
	was, words := t.selected(), filterWords(t.filter)
	rows := make([]processRow, 0, len(t.rows))
	for _, d := range m.devices() {
		first := len(rows)
		for i := range d.Processes {
			if p := &d.Processes[i]; len(words) == 0 || matches(words, string(p.User), string(p.Command), string(p.Name), strconv.Itoa(p.PID)) {
				rows = append(rows, processRow{gpu: d, Process: p})
			}
		}
		slices.SortFunc(rows[first:], func(a, b processRow) int { return cmp.Or(cmp.Compare(b.Memory.Value, a.Memory.Value), a.PID-b.PID) })
	}
	slices.SortStableFunc(rows, func(a, b processRow) int { return compareProcesses(t.sortedBy, a, b) })
	if t.reversed {
		slices.Reverse(rows)
	}
	if t.tree {
		rows = asTree(rows)
	}
	t.rows, t.stale = rows, false
	t.follow(slices.IndexFunc(rows, was.same), len(rows))
}

func (r processRow) same(other processRow) bool {
	return r.Process != nil && r.PID == other.PID && r.gpu.host == other.gpu.host && r.gpu.Label() == other.gpu.Label()
}

// compareProcesses puts the largest of any amount first.
func compareProcesses(column int, a, b processRow) int {
	switch column {
	case byPID:
		return a.PID - b.PID
	case byUser:
		return cmp.Compare(a.User, b.User)
	case byJob:
		return b.JobID.Value - a.JobID.Value
	case byGPUMemory:
		return cmp.Compare(b.Memory.Value, a.Memory.Value)
	case byShare:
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

// asTree puts each process below its ancestors. Siblings keep their order.
func asTree(rows []processRow) (tree []processRow) {
	type place struct {
		host *host
		pid  int
	}
	type node struct {
		rows     []processRow // one for each GPU that it uses
		children []*node
	}
	root, nodes := &node{}, map[place]*node{}
	below := func(parent *node, row processRow) *node {
		key := place{row.gpu.host, row.PID}
		if nodes[key] == nil {
			nodes[key] = &node{rows: []processRow{{gpu: row.gpu, Process: row.Process, ancestor: true}}}
			parent.children = append(parent.children, nodes[key])
		}
		return nodes[key]
	}
	for _, row := range rows {
		parent := root
		for _, a := range slices.Backward(row.Ancestors) {
			if a.PID > 1 {
				parent = below(parent, processRow{gpu: row.gpu, Process: &machine.Process{Process: monitor.Process{PID: a.PID, Name: monitor.Text(a.Name)}}})
			}
		}
		n := below(parent, row)
		n.rows = append(slices.DeleteFunc(n.rows, func(r processRow) bool { return r.ancestor }), row)
	}
	var walk func(n *node, depth int)
	walk = func(n *node, depth int) {
		for _, row := range n.rows {
			row.depth = depth
			tree = append(tree, row)
		}
		for _, child := range n.children {
			walk(child, depth+1)
		}
	}
	walk(root, -1)
	return tree
}

func (r processRow) cells(now time.Time) []line {
	var command line
	if r.depth > 0 {
		command = faint.Text(strings.Repeat(" ", r.depth-1) + "└ ")
	}
	pid := strconv.Itoa(r.PID)
	if r.ancestor {
		return []line{nil, faint.Text(pid), nil, nil, nil, nil, nil, nil, nil, command.Add(faint, string(r.Name))}
	}
	if r.Graphics {
		command = command.Add(faint, "graphics ")
	}
	if r.Visible {
		command = command.Add(plain, withoutFolder(string(cmp.Or(r.Command, r.Name))))
	} else {
		command = command.Add(faint, "not visible from here")
	}
	return []line{
		plain.Text(r.gpu.place()), faint.Text(pid), choose(r.gpu.host.owns(r.Process), yours, others).Text(cmp.Or(string(r.User), unknown)),
		plain.Text(text.IfKnown(r.JobID, strconv.Itoa)), value(size(r.Memory)), value(percent(r.Util)), value(percent(r.CPU)),
		value(size(r.RAM)), faint.Text(age(r.Started, now)), command,
	}
}

// withoutFolder leaves out the program's folder, which for an environment's python would fill the column.
func withoutFolder(command string) string {
	program, _, _ := strings.Cut(command, " ")
	return command[strings.LastIndexByte(program, '/')+1:]
}

func (t *processesTab) selected() processRow {
	if t.cursor < len(t.rows) {
		return t.rows[t.cursor]
	}
	return processRow{}
}

func (t *processesTab) open(m *model) tea.Cmd {
	row := t.selected()
	if t.pinned = true; row.Process == nil || row.ancestor {
		return nil
	}
	return m.open(&processPage{row: row})
}

func (t *processesTab) actions(m *model) []action {
	rows := len(t.current(m))
	actions := []action{bind("details and charts", func() tea.Cmd { return t.open(m) }, "enter").hinted("details", rows > 0)}
	actions = append(actions, processActions(m, t.selected())...)
	actions = append(actions, bind("tree, or flat list", just(func() { t.tree = !t.tree; t.arrange(m) }), "T").hinted(choose(t.tree, "list", "tree"), rows > 0))
	return append(actions, t.list.actions(m, rows, processColumns, func() { t.arrange(m) })...)
}

func (t *processesTab) draw(m *model, a canvas.Area) {
	a = m.drawPanel(a)
	rows := t.current(m)
	a.Rule(strong.Text("Processes"), t.note(len(rows), a.Height-2, processColumns))
	if len(rows) == 0 {
		a.Put(1, 1, faint, choose(t.filter == "", "No process is using a GPU.", "No process matches the filter."))
		return
	}
	t.list.draw(m, a.Below(1), table{
		columns: processColumns, rows: len(rows), cells: func(row int) []line { return rows[row].cells(m.now) },
		arrange: func() { t.arrange(m) }, open: func() tea.Cmd { return t.open(m) },
	})
}

// drawGlance shows the first processes, with no cursor, beneath another pane.
func (t *processesTab) drawGlance(m *model, a canvas.Area) {
	rows := t.current(m)
	visible := make([][]line, max(min(len(rows), a.Height-2), 0))
	for i := range visible {
		visible[i] = rows[i].cells(m.now)
		m.onClick(a.Rows(i+2, 1), just(func() { m.showTab(t); t.moveTo(i, len(rows)) }))
	}
	note := t.note(0, 0, processColumns)
	if hidden := len(rows) - len(visible); hidden > 0 {
		note = note.Then("  ", faint.Text(strconv.Itoa(hidden)+" more in the next tab"))
	}
	a.Rule(strong.Text("Processes"), note)
	drawTable(a.Below(1), processColumns, visible, -1)
}
