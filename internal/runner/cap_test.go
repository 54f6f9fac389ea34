package runner

import (
	"testing"

	"cotenant/config"
	"cotenant/internal/runner/memcap"
)

func TestMemoryIsTakenForUnseenOnlyWhenItCannotBeAStaleReading(t *testing.T) {
	t.Parallel()
	type sample struct{ reported, count, peak, want config.Bytes }
	for name, samples := range map[string][]sample{
		"above all that was counted": {{9, 8, 8, 1}, {9, 8, 8, 1}},
		"freed since the snapshot":   {{1, 1, 1, 0}, {8, 1, 8, 0}, {1, 1, 8, 0}},
		"taken since the snapshot":   {{1, 8, 8, 0}},
		"below an earlier peak":      {{2, 2, 8, 0}, {6, 2, 8, 0}, {6, 2, 8, 4}},
		"gone with its process":      {{9, 8, 8, 1}, {0, 0, 8, 0}},
	} {
		var c Cap
		for i, s := range samples {
			before := c.reading.Used
			c.reading = memcap.Reading{Used: s.count, Peak: s.peak}
			c.noteUnseen(s.reported, before)
			if c.unseen != s.want {
				t.Errorf("%s: after sample %d, %d is unseen, want %d", name, i, c.unseen, s.want)
			}
		}
	}
}
