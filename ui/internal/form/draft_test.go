package form

import (
	"slices"
	"testing"

	"cotenant/internal/job"
)

func FuzzParseFlags(f *testing.F) {
	for _, seed := range []string{"", "--hold", "--after 4,7-9 --name='a b'", "--after", "x", "--mem $X", "'", "; --hold", "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		options, _ := parseFlags(typed)
		for name := range options {
			if !slices.ContainsFunc(job.Options, func(o job.Option) bool { return o.Name == name }) {
				t.Errorf("%q gave the flag %q", typed, name)
			}
		}
	})
}
