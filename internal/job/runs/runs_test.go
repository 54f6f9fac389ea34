package runs

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

func TestTheOldestEndedRunsAreForgotten(t *testing.T) {
	paths := config.Paths{State: t.TempDir()}
	began := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	save := func(minute int, state job.State) {
		t.Helper()
		at := began.Add(time.Duration(minute) * time.Minute)
		run := Run{Name: strconv.Itoa(minute), State: state, StartedAt: at, EndedAt: config.Maybe[time.Time]{Value: at, Known: state.Ended()}}
		if err := Save(paths, run); err != nil {
			t.Fatal(err)
		}
	}
	save(0, job.Running)
	save(1, job.Running)
	save(1, job.Failed)
	// Damaged files take places too, and are passed over.
	for i := range mostKept - 2 {
		if err := os.WriteFile(filepath.Join(folder(paths), "9"+strconv.Itoa(i)+suffix), []byte("{"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save(2, job.Succeeded)
	save(3, job.Succeeded)

	for _, c := range []struct {
		since time.Time
		most  int
		want  string
	}{{time.Time{}, 10, "023"}, {time.Time{}, 1, "03"}, {began.Add(time.Hour), 10, "0"}} {
		all, err := Read(paths, c.since, c.most)
		var got string
		for _, run := range all {
			got += run.Name
		}
		if got != c.want || err != nil {
			t.Errorf("at most %d since %s: got %q and %v, want %q", c.most, c.since, got, err, c.want)
		}
	}
}
