package screen

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/charmbracelet/x/vt"
	"pgregory.net/rapid"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a -rapid.seed flag still wins
		panic(err)
	}
	m.Run()
}

func painterFor(env map[string]string) *painter {
	return newPainter(func(name string) string { return env[name] })
}

func TestTheTerminalEndsUpShowingEachFrame(t *testing.T) {
	t.Parallel()
	const width, height = 12, 3
	terminal := vt.NewEmulator(width, height)
	rapid.Check(t, func(t *rapid.T) {
		p := painterFor(map[string]string{"LANG": "C.UTF-8"})
		var frame canvas.Canvas
		area := frame.Clear(width, height)
		for range 12 {
			area.Columns(rapid.IntRange(0, 4).Draw(t, "left"), rapid.IntRange(0, width).Draw(t, "width")).Put(
				rapid.IntRange(0, width).Draw(t, "x"), rapid.IntRange(0, height).Draw(t, "y"),
				rapid.SampledFrom([]canvas.Style{canvas.Plain, theme.Bad.Bold()}).Draw(t, "style"),
				rapid.StringOf(rapid.RuneFrom([]rune("ab 日█\x1b\n"))).Draw(t, "text"))
			_, _ = terminal.Write(p.update(nil, &frame, false))
			if got, want := strings.TrimRight(terminal.String(), "\n"), strings.TrimRight(frame.String(), "\n"); got != want {
				t.Fatalf("the terminal shows\n%q, not\n%q", got, want)
			}
		}
	})
}

func TestOnlyChangesAreSent(t *testing.T) {
	t.Parallel()
	p := painterFor(nil)
	var frame canvas.Canvas
	area := frame.Clear(80, 24)
	area.Put(0, 5, canvas.Plain, "GPU 0 is 41% busy")
	p.update(nil, &frame, false)
	area.Put(0, 5, canvas.Plain, "GPU 0 is 47% busy")
	if changed, same := p.update(nil, &frame, false), p.update(nil, &frame, false); string(changed) != "\x1b[6;11H7" || len(same) > 0 {
		t.Errorf("sent %q, and then %q", changed, same)
	}
}

func TestNoColourKeepsTheAttributes(t *testing.T) {
	t.Parallel()
	for noColour, want := range map[string]string{"": "\x1b[m\x1b[7;36m", "1": "\x1b[m\x1b[7m"} {
		if got := painterFor(map[string]string{"NO_COLOR": noColour}).sequence(theme.Chosen); got != want {
			t.Errorf("NO_COLOR=%s: got %q, want %q", noColour, got, want)
		}
	}
}

func TestEveryGlyphHasOneInASCII(t *testing.T) {
	t.Parallel()
	if utf8.RuneCountInString(glyphs) != len(asASCII) || !regexp.MustCompile(`^[ -~]*$`).MatchString(asASCII) {
		t.Errorf("%q does not pair with %q", asASCII, glyphs)
	}
}
