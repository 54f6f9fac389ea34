package scheduler

import (
	"fmt"
	"strings"
	"testing"

	"cotenant/config"
)

func TestTakenSaysWhichGPUsAndByWhom(t *testing.T) {
	for _, c := range []struct {
		takers string // a name and a user for each GPU
		on     []string
		want   string
	}{
		{"a/ann", nil, "GPU 0 is taken by a (ann)"},
		{"a/ann b/bob", nil, "both GPUs are taken by a (ann) and b (bob)"},
		{"a/ann a/ann b/bob", nil, "all 3 GPUs are taken by a (ann) and b (bob)"},
		{"a/ann b/bob c/cy", []string{"0", "2"}, "GPUs 0 and 2 are taken by a (ann) and c (cy)"},
		{"a/ann b/ann c/ann d/bob", nil, "all 4 GPUs are taken by jobs of ann and bob"},
		{"a/ann b/bob c/cy d/di e/ed", nil, "all 5 GPUs are taken by jobs of ann, bob, cy and 2 more users"},
	} {
		var node Node
		for i, taker := range strings.Fields(c.takers) {
			name, user, _ := strings.Cut(taker, "/")
			claims := []Claim{{Name: name, User: user, Whole: true}}
			node.GPUs = append(node.GPUs, GPU{UUID: fmt.Sprint(i), Label: fmt.Sprint(i), Usable: 24 * config.GiB, Claims: claims})
		}
		settings := config.Default()
		waiting := []Job{{ID: 1, Since: noon, Need: Need{GPUs: 1, On: c.on}}}
		plan := Plan(State{Admission: settings.Admission, Queue: settings.Queue, Nodes: []Node{node}, Waiting: waiting}, noon)
		if got := plan.Waits[0].Reason.String(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.takers, got, c.want)
		}
	}
}
