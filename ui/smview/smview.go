// Package smview is the interactive view of block placement: keys change a kernel, and the picture of the SMs follows.
package smview

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"

	"cotenant/internal/study/kernel"
	"cotenant/internal/study/kernel/picture"
)

// Run takes over the terminal to show a scene, and returns the scene as the user left it.
func Run(scene picture.Scene, style picture.Style) (picture.Scene, error) {
	v := &view{scene: scene, style: style, height: 24, selected: len(scene.Placements[0].Grids) - 1}
	_, err := tea.NewProgram(v, tea.WithAltScreen()).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		err = nil
	}
	return v.scene, err
}

type view struct {
	scene    picture.Scene
	style    picture.Style
	height   int
	selected int
	// refusal says why the last key changed nothing.
	refusal string
	helping bool
}

func (v *view) Init() tea.Cmd { return nil }

func (v *view) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		if msg.Height > 0 { // a serial console does not know its size
			v.style.Width = msg.Width
			v.height = msg.Height
		}
	case tea.KeyMsg:
		keys := []string{msg.String()}
		if msg.Type == tea.KeyRunes && !msg.Alt && !msg.Paste {
			keys = strings.Split(msg.String(), "") // letters typed quickly arrive together
		}
		for _, key := range keys {
			switch {
			case key == "ctrl+z":
				return v, tea.Suspend
			case key == "ctrl+c", key == "q", key == "esc" && !v.helping:
				return v, tea.Quit
			}
			v.press(key)
		}
	}
	return v, nil
}

func (v *view) press(key string) {
	v.refusal = ""
	if v.helping {
		v.helping = false
		return
	}
	for _, b := range bindings() {
		switch {
		case key == b.more:
			b.act(v, more)
		case key == b.less && b.less != "":
			b.act(v, less)
		}
	}
}

// change shows other kernels, if they can be launched.
func (v *view) change(grids []kernel.Grid, roundRobin bool) {
	launch := v.scene.Placements[0].Launch
	launch.Grids = grids
	scene, err := picture.NewScene(launch, roundRobin)
	if err != nil {
		v.refusal = err.Error()
		return
	}
	scene.Wave = min(v.scene.Wave, scene.Placements[0].Waves)
	v.scene = scene
	v.selected = min(v.selected, len(launch.Grids)-1)
}

func (v *view) View() string {
	footer := v.footer()
	room := max(v.height-len(footer), 1)
	body := v.body(room)
	if len(body) > room {
		body = append(body[:room-1], "(the window is too small for the rest)")
	}
	lines := slices.Concat(body, make([]string, room-len(body)), footer)
	for i, line := range lines {
		if v.style.Width > 0 {
			lines[i] = ansi.Truncate(line, v.style.Width, "")
		}
	}
	return strings.Join(lines, "\n")
}

// body draws the SMs as tall as fits.
func (v *view) body(room int) (lines []string) {
	if v.helping {
		return v.help()
	}
	for rows := picture.TallestSM; rows >= 2; rows-- {
		lines = v.scene.Draw(v.selected, rows, v.style)
		if len(lines) <= room {
			break
		}
	}
	return lines
}

func (v *view) help() (lines []string) {
	for _, b := range bindings() {
		label := fmt.Sprintf("%-12s", b.label)
		lines = append(lines, v.style.Paragraph(label, b.help)...)
	}
	lines = append(lines, "")
	coverage := v.scene.Placements[0].Arch.Coverage()
	return append(lines, v.style.Paragraph("", coverage)...)
}

func (v *view) footer() []string {
	switch {
	case v.helping:
		return []string{"Any key goes back, and q quits."}
	case v.refusal != "":
		return v.style.Paragraph("Not changed: ", v.refusal+".")
	}
	const shortest = "? help  q quit"
	var hints []string
	for _, b := range bindings() {
		if b.hint != "" {
			hints = append(hints, b.hint)
		}
	}
	line := strings.Join(append(hints, shortest), "  ")
	if v.style.Width > 0 && len(line) > v.style.Width {
		return []string{shortest}
	}
	return []string{line}
}
