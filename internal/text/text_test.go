package text

import (
	"slices"
	"strings"
	"testing"
	"time"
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

func TestTimesPeopleType(t *testing.T) {
	at := func(day, hour int) time.Time { return time.Date(2027, 3, day, hour, 0, 0, 0, time.UTC) }
	now := at(10, 12)
	for typed, want := range map[string][2]time.Time{
		"22:00": {at(10, 22), at(9, 22)}, "3am": {at(11, 3), at(10, 3)}, "2h": {at(10, 14), at(10, 10)},
		"2027-03-31 08:00": {at(31, 8), at(31, 8)}, "2027/3/1": {at(1, 0), at(1, 0)}, "2027-03-11T09:00:00+01:00": {at(11, 8), at(11, 8)},
	} {
		future, errFuture := ParseFuture(typed, now)
		past, errPast := ParsePast(typed, now)
		if !future.Equal(want[0]) || !past.Equal(want[1]) {
			t.Errorf("%q: future %v (%v), past %v (%v)", typed, future, errFuture, past, errPast)
		}
	}
	if _, err := ParseFuture("03/04/2027", now); err == nil {
		t.Error("an ambiguous date was accepted")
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
