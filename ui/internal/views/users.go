package views

import (
	"os"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/status"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// users says who has what: totals, who is waiting, and everyone's claims.
type users struct {
	hosts    hosts.All
	panel    *panel.Panel
	now      func() time.Time
	scroller widget.Scroller
}

// NewUsers gives the Users view.
func NewUsers(all hosts.All, gpus *panel.Panel, now func() time.Time) pane.Pane {
	return &users{hosts: all, panel: gpus, now: now}
}

func (v *users) Actions() []pane.Action { return v.scroller.Actions() }

func (v *users) Draw(a canvas.Area) {
	var machines []status.Machine
	for _, h := range v.hosts {
		machines = append(machines, status.Machine{Host: h.Name, View: &h.View})
	}
	a = v.panel.Draw(a)
	v.scroller.Show(a, func(s *widget.Sheet) {
		section := func(title, none string, columns []canvas.Column, rows [][]canvas.Line) {
			if s.Used > 0 && a.Height > 16 {
				s.Gap()
			}
			s.Heading(theme.Strong.Text(title), nil)
			if len(rows) == 0 {
				s.Line(theme.Faint.Text(none))
				return
			}
			s.Table(columns, rows)
		}
		section("Users", "Nobody is using a GPU.", userColumns, userRows(machines))
		section("Waiting", "Nobody is waiting for a GPU.", waiterColumns, waiterRows(machines))
		section("Claims", "No job holds a claim.", claimColumns, claimRows(machines, v.now()))
	})
}

var userColumns = []canvas.Column{
	{Title: "USER", Least: 8, Most: 16},
	{Title: "PROCESSES", Right: true, Needs: 70},
	{Title: "MEMORY", Right: true},
	{Title: "CLAIMS", Right: true},
	{Title: "UTIL", Right: true},
	{Title: "CPU", Right: true, Needs: 50},
	{Title: "RAM", Right: true, Needs: 56},
	{Title: "WAITING", Right: true, Needs: 66},
	{Title: "GPUS"},
}

func userRows(machines []status.Machine) (rows [][]canvas.Line) {
	for _, user := range status.Users(os.Getuid(), machines...) {
		var waiting canvas.Line
		if user.Waiting > 0 {
			waiting = theme.Plain.Text(strconv.Itoa(user.Waiting))
		}
		rows = append(rows, []canvas.Line{
			theme.Owner(user.Own).Text(user.Name),
			theme.Plain.Text(strconv.Itoa(user.Processes)),
			theme.Value(user.Memory.Spell(spell.Size)),
			theme.Value(user.Claims.Spell(spell.Size)),
			theme.Value(user.Util.Spell(spell.Share)),
			theme.Value(user.CPU.Spell(spell.Share)),
			theme.Value(user.RAM.Spell(spell.Size)),
			waiting,
			theme.Plain.Text(strings.Join(user.GPUs, ",")),
		})
	}
	return rows
}

var waiterColumns = []canvas.Column{
	{Title: "USER", Least: 8, Most: 16},
	{Title: "JOB", Right: true},
	{Title: "NAME", Most: 24},
	{Title: "FOR", Right: true},
	{Title: "NEEDS"},
}

func waiterRows(machines []status.Machine) (rows [][]canvas.Line) {
	for _, waiter := range status.Waiters(machines...) {
		rows = append(rows, []canvas.Line{
			theme.Owner(waiter.JobID.Known).Text(waiter.User),
			theme.Plain.Text(waiter.Job),
			theme.Plain.Text(waiter.Name),
			theme.Faint.Text(spell.Duration(waiter.Waited)),
			theme.Plain.Text(waiter.Needs),
		})
	}
	return rows
}

var claimColumns = []canvas.Column{
	{Title: "USER", Least: 8, Most: 16},
	{Title: "JOB", Right: true},
	{Title: "NAME", Most: 24},
	{Title: "GPU", Most: 16},
	{Title: "MEMORY", Right: true},
	{Title: "UTIL", Right: true},
	{Title: "FOR", Right: true},
	{Title: "UNTIL"},
}

func claimRows(machines []status.Machine, now time.Time) (rows [][]canvas.Line) {
	for _, claim := range status.Claims(machines...) {
		rows = append(rows, []canvas.Line{
			theme.Owner(claim.JobID.Known).Text(claim.User),
			theme.Plain.Text(claim.Job),
			theme.Plain.Text(claim.Name),
			theme.Plain.Text(claim.GPU),
			theme.Plain.Text(spell.OutOf(claim.Use, spell.Claim(claim.Memory))),
			theme.Plain.Text(spell.Percent(claim.Util)),
			theme.Faint.Text(spell.Duration(claim.Held)),
			theme.Plain.Text(text.IfKnown(claim.Deadline, func(t time.Time) string { return text.Moment(t, now) })),
		})
	}
	return rows
}
