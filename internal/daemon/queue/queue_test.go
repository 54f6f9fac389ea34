package queue

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/failure"
	"cotenant/internal/runner"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func anything(job.Spec) error { return nil }

func addition(key string, specs ...job.Spec) Addition {
	for i := range specs {
		specs[i].Command = job.Words{"true"}
	}
	return Addition{Submission: job.Submission{Key: key, Specs: specs}, Kinds: make([]job.Kind, len(specs))}
}

// outline is what the queue holds in memory, in a form that can be compared.
func outline(q *Queue) (lines []string) {
	for _, j := range q.Unfinished() {
		lines = append(lines, fmt.Sprint(j.ID, j.State, j.Turn, j.Spec.After, j.Spec.Priority, j.Stop))
	}
	for _, lane := range q.Lanes() {
		for _, j := range lane.Jobs {
			lines = append(lines, fmt.Sprint("lane ", lane.Jobs[0].ID, j.ID, j == q.Live(j.ID)))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(q.sweeps)) {
		lines = append(lines, fmt.Sprint("sweep ", id, q.sweeps[id].Total(), q.sweeps[id].Unfinished(), q.sweeps[id].Counts[job.Failed]))
	}
	return append(lines, fmt.Sprint(q.Count(job.Queued), q.Count(job.Held), q.Count(job.Running)))
}

func TestMemoryAlwaysAgreesWithTheDisk(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(root, "")
		q, err := Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		requests := 0
		now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		key := func() string { requests++; return fmt.Sprint(requests) }
		id := rapid.IntRange(1, 12)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				spec := job.Spec{Priority: rapid.IntRange(0, 1).Draw(t, "priority"), After: rapid.SliceOfN(id, 0, 1).Draw(t, "after")}
				a := addition(key(), spec, spec)
				if rapid.Bool().Draw(t, "sweep") {
					a.Sweep = &job.Sweep{}
				}
				first, err := q.Add(a, anything, now)
				if again, _ := q.Add(a, anything, now); err == nil && !reflect.DeepEqual(first, again) {
					t.Fatalf("a repeated submission got %v after %v", again, first)
				}
			},
			"change": func(t *rapid.T) {
				first := id.Draw(t, "first")
				change := api.Change{
					Key: key(), Targets: api.Targets{Ranges: []api.Range{{First: first, Last: first + rapid.IntRange(0, 4).Draw(t, "more")}}},
					Verb:    rapid.SampledFrom([]api.Verb{api.Cancel, api.Hold, api.Release, api.Retry, api.Remove, api.Requeue, api.Set}).Draw(t, "verb"),
					Options: map[string]string{"after": fmt.Sprint(id.Draw(t, "after"))}, Raise: 1,
				}
				if _, err := q.Apply(Edit{Change: change}, anything, now); err != nil && strings.Contains(err.Error(), "cannot become") {
					t.Fatal(err)
				}
			},
			"run": func(t *rapid.T) {
				tx := q.Begin(now)
				switch j := q.Live(id.Draw(t, "id")); {
				case j == nil:
				case j.State == job.Running:
					tx.Conclude(j, Ending{Outcome: runner.Outcome{Kind: runner.Finished, Code: config.Known(rapid.IntRange(0, 1).Draw(t, "code"))}})
				case j.State == job.Queued && q.Blocker(j) == nil:
					j = tx.Move(j, job.Running, "")
					j.Attempts = append(j.Attempts, job.Attempt{})
				}
				if err := tx.Commit(); err != nil {
					t.Fatal(err)
				}
			},
			"": func(t *rapid.T) {
				if listed := q.Lanes(); len(listed) != len(q.lanes) {
					t.Fatalf("%d of %d lanes are listed", len(listed), len(q.lanes))
				}
				for _, j := range q.Unfinished() {
					if _, cyclic := q.Begin(now).reaches(j.Spec.After, j.ID); cyclic {
						t.Fatalf("job %d waits for itself", j.ID)
					}
					for _, id := range j.Spec.After {
						if other, err := q.Find(id); err == nil && j.State.Waiting() && other.State.Ended() && other.State != job.Succeeded {
							t.Fatalf("job %d would run though job %d is %s", j.ID, id, other.State)
						}
					}
				}
			},
		})
		before := outline(q)
		q.Close()
		q, err = Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer q.Close()
		if after := outline(q); !slices.Equal(before, after) {
			t.Fatalf("in memory:\n%q\non disk:\n%q", before, after)
		}
	})
}

func TestVerdicts(t *testing.T) {
	const g = config.GiB
	failed := runner.Outcome{Kind: runner.Finished, Code: config.Known(1)}
	oom := func(requested config.Bytes, neighbours admit.Neighbours) Ending {
		return Ending{Outcome: failed, OOM: config.Known(failure.OOM{Requested: config.Known(requested)}), LastUse: 4 * g, Largest: 80 * g, Neighbours: neighbours}
	}
	crowd := admit.Neighbours{Any: true, Usable: 24 * g}
	intruder := admit.Neighbours{Any: true, Usable: 24 * g, Intruder: "x"}
	for name, c := range map[string]struct {
		job            job.Job
		ending         Ending
		state          job.State
		raisedAtLeast  config.Bytes
		keepsItsClaim  bool
		outcomeContain string
	}{
		"overran":                {ending: oom(10*g, intruder), state: job.Queued, raisedAtLeast: 14 * g},
		"victim":                 {ending: oom(g, intruder), state: job.Queued, keepsItsClaim: true},
		"overran unseen":         {ending: oom(g, crowd), state: job.Queued, raisedAtLeast: 16 * g},
		"alone on a smaller GPU": {ending: oom(g, admit.Neighbours{Usable: 24 * g}), state: job.Queued, raisedAtLeast: 25 * g},
		"alone on the largest":   {ending: oom(g, admit.Neighbours{Usable: 80 * g}), state: job.Failed},
		"reruns are bounded":     {job: job.Job{MemoryReruns: mostMemoryReruns}, ending: oom(g, intruder), state: job.Failed},
		"checkpoints and exits 0 when cancelled": {
			job: job.Job{Stop: job.StopToCancel}, ending: Ending{Outcome: runner.Outcome{Kind: runner.Stopped, Code: config.Known(0)}}, state: job.Cancelled,
		},
		"fails just as it is cancelled": {
			job: job.Job{Stop: job.StopToCancel, Spec: job.Spec{Retries: config.Known(3)}}, ending: Ending{Outcome: failed}, state: job.Failed,
		},
		"interrupted, with a retry left": {
			job: job.Job{Spec: job.Spec{Retries: config.Known(1)}}, ending: Ending{Outcome: runner.Outcome{Kind: runner.Interrupted, Detail: "a reboot"}},
			state: job.Queued, outcomeContain: "interrupted: a reboot",
		},
	} {
		c.job.Spec.GPUs = 1
		c.job.Attempts = []job.Attempt{{Memory: 8 * g, Peak: config.Known(4 * g)}}
		v := judge(&c.job, c.ending)
		if v.state != c.state || v.raiseTo < c.raisedAtLeast || (c.keepsItsClaim && v.raiseTo > 0) || !strings.Contains(v.outcome, c.outcomeContain) {
			t.Errorf("%s: %+v", name, v)
		}
	}
}
