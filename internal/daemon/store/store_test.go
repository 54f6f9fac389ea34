package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cotenant/internal/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fixture(t *testing.T, version int) (dir string, content []byte) {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("testdata/v%d.db", version))
	must(t, err)
	dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "queue.db"), content, 0o600))
	return dir, content
}

// Each fixture was written by the release that introduced its version, and is never regenerated.
func TestEveryVersionOpensWhole(t *testing.T) {
	for version := 1; version <= len(migrations); version++ {
		dir, _ := fixture(t, version)
		s, err := Open(dir)
		must(t, err)
		defer s.Close()
		unfinished, errUnfinished := s.Unfinished()
		ended, errEnded := s.EndedBetween(1, 100)
		sweeps, errSweeps := s.Sweeps()
		meta, errMeta := s.Meta()
		for _, err := range []error{errUnfinished, errEnded, errSweeps, errMeta} {
			must(t, err)
		}
		context, err := s.Context(ended[0].Context)
		must(t, err)
		got, err := json.Marshal(map[string]any{"unfinished": unfinished, "ended": ended, "sweeps": sweeps, "meta": meta, "context": context})
		must(t, err)
		want, err := os.ReadFile(fmt.Sprintf("testdata/v%d.json", version))
		must(t, err)
		var gotTree, wantTree any
		must(t, json.Unmarshal(got, &gotTree))
		must(t, json.Unmarshal(want, &wantTree))
		if lost := missing(wantTree, gotTree, ""); lost != "" {
			t.Errorf("version %d: %s was lost or changed", version, lost)
		}
	}
}

// missing names a value in want that got lacks. Later releases may add keys.
func missing(want, got any, path string) string {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			if lost := missing(value, object[key], path+"."+key); lost != "" {
				return lost
			}
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			return path
		}
		for i, value := range want {
			if lost := missing(value, list[i], fmt.Sprint(path, ".", i)); lost != "" {
				return lost
			}
		}
	default:
		if want != got {
			return path
		}
	}
	return ""
}

func TestADamagedOrNewerDatabaseIsLeftAsItIs(t *testing.T) {
	_, good := fixture(t, 1)
	newer := bytes.Clone(good)
	newer[63] = 99 // the last byte of user_version
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"empty":     {nil, "damaged"},
		"header":    {good[:100], "damaged"},
		"half":      {good[:len(good)/2], "damaged"},
		"text":      {bytes.Repeat([]byte("not a database\n"), 1000), "damaged"},
		"scribbled": {append(bytes.Clone(good[:8192]), bytes.Repeat([]byte{0xff}, len(good)-8192)...), "damaged"},
		"newer":     {newer, "upgrade cotenant"},
	} {
		path := filepath.Join(t.TempDir(), "queue.db")
		must(t, os.WriteFile(path, c.content, 0o600))
		if _, err := Open(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(after, c.content) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

func TestCommitsAreDurableAndWhole(t *testing.T) {
	s, err := Open(t.TempDir())
	must(t, err)
	defer s.Close()
	var synchronous int
	must(t, s.db.QueryRow("PRAGMA synchronous").Scan(&synchronous))
	if synchronous != 2 {
		t.Errorf("synchronous is %d, want FULL", synchronous)
	}
	batch := func(id int) Batch {
		return Batch{Jobs: []*job.Job{{ID: id, State: job.Queued}}, Receipt: Receipt{Key: "same", Reply: id}}
	}
	must(t, s.Commit(batch(1)))
	if err := s.Commit(batch(2)); err == nil {
		t.Error("a receipt was given twice")
	}
	if jobs, _ := s.Unfinished(); len(jobs) != 1 {
		t.Errorf("a failed batch left %d jobs", len(jobs)-1)
	}
}

func TestTheLastEndedJobsFollowEachWriteAndQuery(t *testing.T) {
	s, err := Open(t.TempDir())
	must(t, err)
	defer s.Close()
	at := func(second int) time.Time { return time.Unix(1e9+int64(second), 0) }
	end := func(id, sweep int) {
		must(t, s.Commit(Batch{Jobs: []*job.Job{{ID: id, Sweep: sweep, State: job.Failed, EndedAt: at(id)}}}))
	}
	want := func(since, limit int, withSweeps bool, ids string) {
		t.Helper()
		jobs, err := s.EndedLast(at(since), limit, withSweeps)
		must(t, err)
		got := ""
		for _, j := range jobs {
			got += fmt.Sprint(j.ID)
		}
		if got != ids {
			t.Errorf("got jobs %s, want %s", got, ids)
		}
	}
	end(1, 0)
	end(2, 1)
	end(3, 0)
	want(2, 9, true, "32")
	want(3, 9, true, "3")
	want(2, 9, true, "32")
	want(1, 9, true, "321")
	want(1, 9, false, "31")
	want(1, 1, false, "3")
	end(4, 0)
	want(1, 1, false, "4")
}

func TestJobsExpireByAgeAndByNumber(t *testing.T) {
	s, err := Open(t.TempDir())
	must(t, err)
	defer s.Close()
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	batch := Batch{Jobs: []*job.Job{{ID: 99, State: job.Held}}}
	for day := 1; day <= 10; day++ {
		batch.Jobs = append(batch.Jobs, &job.Job{ID: day, State: job.Failed, EndedAt: start.AddDate(0, 0, day)})
	}
	must(t, s.Commit(batch))
	for _, c := range []struct{ beforeDay, keep, want int }{{0, 100, 0}, {3, 100, 3}, {0, 4, 6}, {20, 100, 10}} {
		if expired, err := s.Expired(start.AddDate(0, 0, c.beforeDay), c.keep, 100); err != nil || len(expired) != c.want {
			t.Errorf("%+v: %d expired, %v", c, len(expired), err)
		}
	}
}
