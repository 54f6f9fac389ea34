package widget

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmbracelet/bubbles/viewport"
	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/lipgloss/table"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// These compare our own drawing with the libraries', for one screen of 200×50.
const (
	screenWidth  = 200
	screenHeight = 50
)

func BenchmarkTable(b *testing.B) {
	cells := strings.Fields("0 412345 ann 17 6.1G 41% 102% 3.2G 1h12m python_train.py_--lr_3e-4")
	b.Run("canvas", func(b *testing.B) {
		var frame canvas.Canvas
		for b.Loop() {
			rows := make([][]canvas.Line, screenHeight)
			for y := range rows {
				for _, cell := range cells {
					rows[y] = append(rows[y], theme.Faint.Text(cell))
				}
			}
			frame.Clear(screenWidth, screenHeight).Table(make([]canvas.Column, len(cells)), rows, -1)
		}
	})
	b.Run("lipgloss", func(b *testing.B) {
		look := theme.Faint.Look()
		for b.Loop() {
			t := table.New().Width(screenWidth).StyleFunc(func(int, int) lipgloss.Style { return look })
			for range screenHeight {
				t.Row(cells...)
			}
			t.Render()
		}
	})
}

func BenchmarkScroll(b *testing.B) {
	lines := make([]string, 200)
	for i := range lines {
		lines[i] = fmt.Sprintf("epoch %d/200: loss 0.4172, top-1 71.3%%, 1843 images a second, learning rate 3e-4", i)
	}
	b.Run("canvas", func(b *testing.B) {
		var frame canvas.Canvas
		var scroller Scroller
		for b.Loop() {
			scroller.Show(frame.Clear(screenWidth, screenHeight), func(s *Sheet) {
				for _, line := range lines {
					s.Line(theme.Plain.Text(line))
				}
			})
		}
	})
	b.Run("viewport", func(b *testing.B) {
		view := viewport.New(screenWidth, screenHeight)
		for b.Loop() {
			view.SetContent(strings.Join(lines, "\n"))
			view.View()
		}
	})
}
