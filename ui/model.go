package ui

import (
	"context"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
)

const (
	tickPeriod     = time.Second
	fastTickPeriod = tickPeriod / 4
)

type display interface {
	Show(frame *canvas.Canvas, mouse bool)
	Redraw()
	Suspend() error
}

// The model passes messages to the panes, and their drawing to the display. No pane sees it.
type model struct {
	window   *pane.Window
	hosts    hosts.All
	queues   queue.All
	forms    form.Opener
	settings Settings
	views    []view
	options  Options

	clock         func() time.Time
	label         string
	footer        footer
	display       display
	frame         canvas.Canvas
	width, height int
	mouse         bool
}

func newModel(ctx context.Context, options Options, display display) *model {
	m := &model{window: pane.NewWindow(ctx), settings: options.Settings, options: options, clock: time.Now, label: options.Label, display: display, mouse: true}
	for _, machine := range options.Machines {
		m.hosts = append(m.hosts, &hosts.Host{Name: machine.Name})
	}
	m.queues = queuesOf(m.window, options)
	m.forms = form.Opener{Window: m.window, Queues: m.queues, Route: options.Route, Context: options.Context}
	m.views = m.makeViews(options)
	m.window.Show(m.views[0].Pane)
	return m
}

// A tick drives all polling.
type tick struct{}

func (m *model) Init() tea.Cmd { return func() tea.Msg { return tick{} } }

// Update draws before it refreshes, since what a pane fetches may depend on the room that it got.
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	m.window.Begin(m.clock())
	m.handle(msg)
	for _, key := range m.window.TakeKeys() {
		m.press(key)
	}
	if m.window.NeedsFrame() {
		m.draw(m.frame.Clear(m.width, m.height))
		m.display.Show(&m.frame, m.mouse)
	}
	if m.window.NeedsRefresh() {
		m.refresh()
	}
	return m, m.window.End()
}

// View has nothing for Bubble Tea's renderer, since Update has handed the frame to the display.
func (m *model) View() string { return "" }

func (m *model) handle(msg tea.Msg) {
	switch msg := msg.(type) {
	case pane.Outcome:
		msg()
	case tick:
		m.tick()
	case tea.KeyMsg:
		m.press(msg)
		m.window.RefreshNow()
	case tea.MouseMsg:
		m.point(msg)
		m.window.RefreshNow()
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
		m.display.Redraw()
	}
}

func (m *model) tick() {
	period := tickPeriod
	_, live := m.window.Top().(pane.LiveRefresher)
	if live || m.queues.Settling() {
		period = fastTickPeriod
	}
	m.window.Run(tea.Tick(period, func(time.Time) tea.Msg { return tick{} }))
	m.window.RefreshNow()
	// Each view of this machine draws the clock anew, so the tick does that only when none come.
	if m.window.Now().Sub(m.hosts[0].HeardAt) < 2*tickPeriod {
		m.window.SkipFrame()
	}
}

// refresh polls the queue, the page, and the dialog over it.
func (m *model) refresh() {
	m.queues.Refresh()
	page := m.window.Page()
	if refresher, ok := page.(pane.Refresher); ok {
		refresher.Refresh()
	}
	top := m.window.Top()
	if refresher, ok := top.(pane.Refresher); ok && top != page {
		refresher.Refresh()
	}
}

func (m *model) draw(a canvas.Area) {
	m.drawHeader(a.Rows(0, 1))
	body := a.Rows(1, a.Height-2)
	m.window.Page().Draw(body)
	if dialog, floats := m.window.Dialog(); floats {
		m.frame.ForgetClicks()
		dialog.Draw(body)
	}
	m.window.DrawNotice(body, m.window.Now())
	m.footer.draw(a.Below(max(a.Height-1, 1)), m.actions())
}
