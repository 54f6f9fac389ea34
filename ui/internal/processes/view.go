// Package processes is the Processes view, with the page and keys for one process.
package processes

import (
	"slices"
	"strconv"

	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// A View lists everyone's GPU processes, flat or as a tree.
type View struct {
	keys   processKeys
	window *pane.Window
	hosts  hosts.All
	panel  *panel.Panel

	list    widget.List
	tree    bool
	rows    []row
	version int // of the hosts when the rows were made
}

// NewView takes what opens a job's log.
func NewView(window *pane.Window, all hosts.All, gpus *panel.Panel, openLog func(host string, j api.Job)) *View {
	v := &View{keys: processKeys{window, openLog}, window: window, hosts: all, panel: gpus}
	v.list = widget.NewList(&window.Stack, columns, v.arrange, v.open)
	return v
}

// catchUp makes the rows only when they are looked at.
func (v *View) catchUp() {
	if v.version != v.hosts.Version() {
		v.arrange()
	}
}

func (v *View) arrange() {
	was := v.selected()
	rows := slices.DeleteFunc(rowsOf(v.hosts), func(r row) bool { return !r.matches(v.list.Filter) })
	slices.SortStableFunc(rows, func(a, b row) int { return compare(v.list.SortedBy, a, b) })
	if v.list.Reversed {
		slices.Reverse(rows)
	}
	if v.tree {
		rows = asTree(rows)
	}
	v.rows = rows
	v.version = v.hosts.Version()
	v.list.Arranged(len(rows), slices.IndexFunc(rows, was.same))
}

func (v *View) selected() row {
	if v.list.Cursor < len(v.rows) {
		return v.rows[v.list.Cursor]
	}
	return row{}
}

func (v *View) open() {
	v.list.Pin()
	if r := v.selected(); r.onGPU() {
		v.window.Open(&page{keys: v.keys, hosts: v.hosts, row: r})
	}
}

// show goes to the view, with the cursor on a process, which the filter must not hide.
func (v *View) show(r row) {
	if !r.matches(v.list.Filter) {
		v.list.SetFilter(widget.Filter{})
	}
	v.catchUp()
	v.list.MoveTo(slices.IndexFunc(v.rows, r.same))
	v.window.Show(v)
}

func (v *View) toggleTree() {
	v.tree = !v.tree
	v.arrange()
}

// Actions act on the chosen process, or move among the rows.
func (v *View) Actions() []pane.Action {
	v.catchUp()
	otherShape := "tree"
	if v.tree {
		otherShape = "list"
	}
	open := pane.Bind("details and charts", v.open, "enter").HintedIf(len(v.rows) > 0, "details")
	tree := pane.Bind("tree, or flat list", v.toggleTree, "T").HintedIf(len(v.rows) > 0, otherShape)
	return slices.Concat([]pane.Action{open}, v.keys.actions(v.selected()), []pane.Action{tree}, v.list.Actions())
}

// Draw puts the table below the GPUs.
func (v *View) Draw(a canvas.Area) {
	v.catchUp()
	a = v.panel.Draw(a)
	a.Rule(theme.Strong.Text("Processes"), v.list.Note(a.Height-2))
	switch {
	case len(v.rows) > 0:
		v.list.Draw(a.Below(1), func(i int) []canvas.Line { return v.rows[i].cells(v.window.Now()) })
	case v.list.Filter.Empty():
		a.Put(1, 1, theme.Faint, "No process is using a GPU.")
	default:
		a.Put(1, 1, theme.Faint, "No process matches the filter.")
	}
}

// A Preview is the first processes, with no cursor, for another view. The filter and order of the View do not touch it.
type Preview struct {
	view    *View
	rows    []row
	version int
}

// Preview gives one whose rows lead to the view.
func (v *View) Preview() *Preview { return &Preview{view: v} }

// Rows is how many there are to show.
func (p *Preview) Rows() int {
	p.catchUp()
	return len(p.rows)
}

func (p *Preview) catchUp() {
	if version := p.view.hosts.Version(); version != p.version {
		p.rows = rowsOf(p.view.hosts)
		p.version = version
	}
}

// Draw shows those that fit.
func (p *Preview) Draw(a canvas.Area) {
	p.catchUp()
	visible := make([][]canvas.Line, max(min(len(p.rows), a.Height-2), 0))
	for i := range visible {
		r := p.rows[i]
		visible[i] = r.cells(p.view.window.Now())
		a.Rows(i+2, 1).OnClick(func() { p.view.show(r) })
	}
	var note canvas.Line
	if hidden := len(p.rows) - len(visible); hidden > 0 {
		note = theme.Faint.Text(strconv.Itoa(hidden) + " more in the next view")
	}
	a.Rule(theme.Strong.Text("Processes"), note)
	widget.DrawRows(a.Below(1), columns, visible, byPlace)
}
