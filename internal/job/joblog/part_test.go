package joblog

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"cotenant/config"
)

func TestALogInPartsIsTheSameLog(t *testing.T) {
	t.Parallel()
	var output strings.Builder
	for n := 0; output.Len() < 3*largestPart; n++ {
		fmt.Fprintln(&output, n, strings.Repeat("x", n%2000))
	}
	for name, limit := range map[string]config.Bytes{"whole": 8 * largestPart, "with a gap": 2 * largestPart} {
		path := write(t, limit, output.String())
		for _, tail := range []config.Maybe[int]{{}, config.Known(0), config.Known(3), config.Known(5000)} {
			parts := 0
			fetch := func(_ context.Context, query PartQuery) (Part, error) {
				parts++
				return ReadPart(query)
			}
			want := read(t, path, Options{Raw: true, Tail: tail})
			got := read(t, path, Options{Raw: true, Tail: tail, Fetch: fetch})
			if got != want || parts*largestPart < len(want) {
				t.Errorf("%s, tail %v: %d bytes in %d parts, want %d", name, tail, len(got), parts, len(want))
			}
		}
	}
}
