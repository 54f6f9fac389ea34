package ui

import (
	"testing"

	"cotenant/config"
)

// BenchmarkKeyToFrame is from a key to the finished frame, with 10,000 jobs, 8 GPUs and 64 processes at 200×50.
func BenchmarkKeyToFrame(b *testing.B) {
	for _, c := range []struct {
		name        string
		first, keys []string
	}{
		{"move", nil, []string{"pgdown", "up"}},
		{"sort", nil, []string{"s"}},
		{"filter", []string{"/"}, []string{"7", "ctrl+u"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newSession(config.Paths{}, 200, 50, busyMachine(8, 8, "train"), queueOf(10_000, "train"))
			s.press(c.first...)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				s.press(c.keys[i%len(c.keys)])
			}
		})
	}
}
