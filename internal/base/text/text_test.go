package text

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/shell"
)

func FuzzCleanLeavesNoControl(f *testing.F) {
	for _, seed := range []string{"\x1b]0;title\x07x", "\x1b[2Jx", "a\r\nb", "\x9b31m", "\u009b31m", "\u202eevil", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if got := Clean(s); !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || strings.Contains(got, "\u202e") {
			t.Errorf("Clean(%q) = %q", s, got)
		}
	})
}

func TestCleanKeepsTheWords(t *testing.T) {
	if got := Clean("\x1b[31m损失\x1b[0m\t0.3"); got != "损失 0.3" {
		t.Errorf("got %q", got)
	}
}

func TestCommandReadsBackInAShell(t *testing.T) {
	args := []string{"python", "--lr=1e-3", "a b", "", "$(touch x)", "it's", "*", "~", "new\nline"}
	got, err := shell.Fields(Command(args), nil)
	if err != nil || !slices.Equal(got, args) {
		t.Errorf("%s reads back as %q, %v", Command(args), got, err)
	}
}

func TestTableAlignsWideCharacters(t *testing.T) {
	var out strings.Builder
	if err := Table(&out, [][]string{{"NAME", "X"}, {"损失损", "a very long note"}}, 16); err != nil {
		t.Fatal(err)
	}
	if want := "NAME    X\n损失损  a ver...\n"; out.String() != want {
		t.Errorf("got:\n%swant:\n%s", out.String(), want)
	}
}

func TestRanges(t *testing.T) {
	for want, numbers := range map[string][]int{"": nil, "4": {4}, "4-5": {4, 5}, "0-2 5 7-8": {0, 1, 2, 5, 7, 8}} {
		if got := strings.Join(Ranges(numbers), " "); got != want {
			t.Errorf("%v: got %q, want %q", numbers, got, want)
		}
	}
}
