package ui

import (
	"context"
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// A pane is a tab, a page on top of one, or a dialog.
type pane interface {
	draw(m *model, a canvas.Area)
	// actions are its keys. The footer and the help are made from them.
	actions(m *model) []action
}

// A dialog floats over what is beneath, and gets every key that is none of its actions.
type dialog interface {
	pane
	typed(m *model, key tea.KeyMsg)
}

// A refresher fetches what it shows. It is asked after each key and each beat while it is shown.
type refresher interface {
	refresh(m *model) tea.Cmd
}

type display interface {
	Show(frame *canvas.Canvas, mouse bool)
	Redraw()
	Suspend() error
}

type tab struct {
	title string
	pane
}

type model struct {
	ctx     context.Context
	options Options
	display display

	now     time.Time
	hosts   []*host
	queue   queueState
	commits commits

	jobs      *jobsTab
	processes *processesTab
	gpu       *gpuTab
	tabs      []tab
	tab       int
	stack     []pane // over the tab
	notice    notice
	mouse     bool

	width, height int
	frame         canvas.Canvas
	targets       []target // for the mouse, as last drawn
	unchanged     bool     // the last message altered nothing on the screen
}

func newModel(ctx context.Context, options Options, display display) *model {
	m := &model{
		ctx: ctx, options: options, display: display, now: time.Now(), mouse: true,
		jobs: &jobsTab{}, processes: &processesTab{}, gpu: &gpuTab{},
	}
	for _, source := range options.Machines {
		m.hosts = append(m.hosts, &host{name: source.Name})
	}
	m.tabs = []tab{
		{"Jobs", m.jobs}, {"Processes", m.processes}, {"GPU", m.gpu}, {"Users", &usersTab{}},
		{"Why", &whyTab{}}, {"History", &historyTab{span: 1}}, {"Report", &reportTab{span: 2}},
	}
	return m
}

// An outcome is the result of work done off the update loop, as the step that applies it.
type outcome func(m *model) tea.Cmd

// A beat drives all polling.
type beat struct{}

func (m *model) Init() tea.Cmd { return func() tea.Msg { return beat{} } }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	m.now, m.unchanged = time.Now(), false
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case outcome:
		cmd = msg(m)
	case beat:
		cmd = m.beat()
	case tea.KeyMsg:
		cmd = tea.Batch(m.pressed(msg), m.refreshTop())
	case tea.MouseMsg:
		cmd = tea.Batch(m.pointed(msg), m.refreshTop())
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
		m.display.Redraw()
	}
	return m, cmd
}

func (m *model) beat() tea.Cmd {
	period := time.Second
	if _, following := m.top().(*logPage); following || m.now.Before(m.queue.eagerUntil) {
		period /= 4
	}
	// Each view of this machine draws the clock anew, so the beat does that only when none come.
	m.unchanged = m.now.Sub(m.hosts[0].heardAt) < 2*time.Second
	return tea.Batch(m.pollQueue(), m.refreshTop(), tea.Tick(period, func(time.Time) tea.Msg { return beat{} }))
}

// refreshTop refreshes the page, and the dialog over it.
func (m *model) refreshTop() tea.Cmd {
	var cmds []tea.Cmd
	for _, p := range slices.Compact([]pane{m.page(), m.top()}) {
		if r, ok := p.(refresher); ok {
			cmds = append(cmds, r.refresh(m))
		}
	}
	return tea.Batch(cmds...)
}

// page is the topmost pane that is no dialog.
func (m *model) page() pane {
	for _, p := range slices.Backward(m.stack) {
		if _, floats := p.(dialog); !floats {
			return p
		}
	}
	return m.tabs[m.tab].pane
}

func (m *model) top() pane {
	if len(m.stack) > 0 {
		return m.stack[len(m.stack)-1]
	}
	return m.tabs[m.tab].pane
}

func (m *model) open(p pane) tea.Cmd {
	m.stack = append(m.stack, p)
	return m.refreshTop()
}

func (m *model) close(p pane) {
	m.stack = slices.DeleteFunc(m.stack, func(open pane) bool { return open == p })
}

func (m *model) showTab(p pane) {
	m.tab, m.stack = slices.IndexFunc(m.tabs, func(t tab) bool { return t.pane == p }), nil
}

// View hands the frame to the display, and so has nothing for Bubble Tea's renderer.
func (m *model) View() string {
	if !m.unchanged {
		m.draw(m.frame.Clear(m.width, m.height))
		m.display.Show(&m.frame, m.mouse)
	}
	return ""
}

func (m *model) draw(a canvas.Area) {
	m.targets = m.targets[:0]
	m.drawHeader(a.Rows(0, 1))
	body := a.Rows(1, a.Height-2)
	m.page().draw(m, body)
	if d, floats := m.top().(dialog); floats {
		m.targets = m.targets[:0]
		d.draw(m, body)
	}
	m.notice.draw(m.now, body)
	m.drawFooter(a.Below(max(a.Height-1, 1)))
}
