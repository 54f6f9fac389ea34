package joblog

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"cotenant/config"
)

func TestAPipeGetsTextAndColours(t *testing.T) {
	const output = "\x1b]0;title\a\x1b]52;c;aGk=\x1b\\a\t\x1b[31mcaf\xe9 é\x1b[0m\x1b[21t\n"
	path := write(t, config.MiB, output)
	if got, want := read(t, path, Options{}), "a\t\x1b[31mcaf\xe9 é\x1b[0m\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := read(t, path, Options{Raw: true}); got != output {
		t.Errorf("raw, got %q", got)
	}
}

func TestACutEscapeIsNotPassedOn(t *testing.T) {
	path := write(t, config.MiB, "a\x1b[3")
	if got := read(t, path, Options{}); got != "a[3" {
		t.Errorf("got %q", got)
	}
}

func TestNoEscapeButAColourPasses(t *testing.T) {
	pieces := []string{
		"\x1b", "\x1b]", "\x1b[", "\x1bP", "\x1bk", "\x1b_", "\x1b\\", "\x1b[31m", "\u009d", "\u009b", "\x9d", "\xc2",
		"]", "0;t", "52;c;aGk=", "m", "\a", "\r", "\b", "\n", "x", strings.Repeat("A", longestEscape),
	}
	colour := regexp.MustCompile("\x1b\\[[0-9;:]*m")
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 2000 {
		var output, shown strings.Builder
		for range 10 {
			output.WriteString(pieces[random.IntN(len(pieces))])
		}
		p := newPrinter(&shown, Options{Width: i % 2 * 80})
		_, _ = p.Write([]byte(output.String()))
		_ = p.finish()
		for _, control := range []string{"\x1b", "\a", "\x9b", "\x9d"} {
			if strings.Contains(colour.ReplaceAllString(shown.String(), ""), control) {
				t.Fatalf("%q gave %q", output.String(), shown.String())
			}
		}
	}
}
