package text

import (
	"strings"
	"testing"
)

func TestWrap(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		s     string
		width int
		want  string
	}{
		{"queue them with --max-util", 0, "> queue them with --max-util"},
		{"queue them with --max-util", 24, "> queue them with|  --max-util"},
		{"in /a/very/long/path", 10, "> in|  /a/very/|  long/pat|  h"},
		{"一二三四五", 7, "> 一二|  三四|  五"},
	} {
		if got := strings.Join(Wrap(c.s, "> ", "  ", c.width), "|"); got != c.want {
			t.Errorf("%q in %d cells is %q, want %q", c.s, c.width, got, c.want)
		}
	}
}
