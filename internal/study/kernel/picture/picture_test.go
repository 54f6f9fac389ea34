package picture

import (
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"cotenant/internal/study/kernel"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Colour adds nothing that is needed, ASCII is ASCII, and no line is wider than the terminal.
func checkStyles(t *testing.T, draw func(Style) []string) {
	t.Helper()
	for _, width := range []int{40, 57, 70, 80, 200} {
		plain := draw(Style{Width: width, Unicode: true})
		coloured := draw(Style{Width: width, Unicode: true, Colour: true})
		ascii := draw(Style{Width: width})
		for i, line := range plain {
			if ansi.StringWidth(line) > width || strings.TrimRight(ansi.Strip(coloured[i]), " ") != strings.TrimRight(line, " ") ||
				strings.ContainsFunc(ascii[i], func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Fatalf("%d columns, line %d:\n%s\n%s\n%s", width, i, line, coloured[i], ascii[i])
			}
		}
	}
}

func TestPicturesFitEveryTerminal(t *testing.T) {
	t.Parallel()
	for _, name := range kernel.ArchNames() {
		arch := must(kernel.ParseArch(name))
		for _, block := range []kernel.Block{
			{Threads: 1}, {Threads: 1024, Regs: 64, DynamicMemory: arch.MaxBlockMemory - 1}, {Threads: 33, Regs: 255}, {Threads: 5000, Regs: 8}, {Threads: 32, StaticMemory: 1 << 24},
		} {
			checkStyles(t, func(s Style) []string { return Occupancy(arch, block, s) })
		}
	}
	for _, sms := range []int{1, 5, 24, 68, 74, 75, 170, kernel.MaxSMs} {
		launch := kernel.Launch{Arch: must(kernel.ParseArch("sm_90")), SMs: sms, Grids: slices.Repeat([]kernel.Grid{must(kernel.ParseGrid("70x96"))}, 12)}
		scene := must(NewScene(launch, true))
		checkStyles(t, func(s Style) []string { return scene.Draw(1, TallestSM, s) })
	}
}

func TestAPlotsBarsAreTheOccupancy(t *testing.T) {
	t.Parallel()
	registers := curves(must(kernel.ParseArch("sm_80")), kernel.Block{Threads: 256, Regs: 60}, 32)[1]
	want := []string{
		"Registers per thread",
		"100% |####",
		" 75% |#####=",
		" 50% |########==",
		" 25% |################================",
		"      8      ^60     128     192",
	}
	if got := registers.draw(Style{Width: 38}); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestASmallKernelIsSeenOnAFullSM(t *testing.T) {
	t.Parallel()
	if got, want := stack([]int{62, 0, 1, 1}, 64, 4), []int{0, 0, 2, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
