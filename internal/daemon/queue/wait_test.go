package queue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/runner"
)

// A story is a queue, and a clock that goes on a second with each step.
type story struct {
	*Queue
	t     *testing.T
	now   time.Time
	steps int
}

func newStory(t *testing.T) *story {
	q, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { q.Close() })
	return &story{Queue: q, t: t, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func (s *story) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *story) step() (key string) {
	s.steps++
	s.now = s.now.Add(time.Second)
	return fmt.Sprint(s.steps)
}

func (s *story) targets(typed string) api.Targets {
	targets, err := api.ParseTargets(strings.Fields(typed))
	s.check(err)
	return targets
}

func (s *story) addSweep(specs ...job.Spec) {
	a := addition(s.step(), specs...)
	a.Sweep = &job.Sweep{}
	_, err := s.Add(a, anything, s.now)
	s.check(err)
}

// do takes steps such as "rm 1", "succeed 2" and "fail 3".
func (s *story) do(steps ...string) {
	for _, step := range steps {
		verb, typed, _ := strings.Cut(step, " ")
		key := s.step()
		targets := s.targets(typed)
		code, runs := map[string]int{"succeed": 0, "fail": 1}[verb]
		if !runs {
			_, err := s.Apply(Edit{Change: api.Change{Key: key, Verb: api.Verb(verb), Targets: targets}}, anything, s.now)
			s.check(err)
			continue
		}
		tx := s.Begin(s.now)
		j := tx.Move(s.Live(targets.Ranges[0].First), job.Running, "")
		j.Attempts = append(j.Attempts, job.Attempt{StartedAt: s.now})
		s.check(tx.Commit())
		tx = s.Begin(s.now)
		tx.Conclude(j, Ending{Outcome: runner.Outcome{Kind: runner.Finished, Code: config.Known(code)}})
		s.check(tx.Commit())
	}
}

func (s *story) await(awaited api.Awaited) *Wait {
	s.step()
	wait, err := s.Await(awaited, s.now)
	s.check(err)
	return wait
}

func (s *story) verdict(wait *Wait) string {
	if !wait.Done() {
		return "waits"
	}
	endings, err := wait.Finish(s.now)
	s.check(err)
	for _, ending := range endings {
		if ending.State != job.Succeeded {
			return "fails"
		}
	}
	return "succeeds"
}

func TestAWaitSucceedsOnlyIfItsJobsDid(t *testing.T) {
	for steps, want := range map[string]string{
		"succeed 1, succeed 2":                  "succeeds",
		"succeed 1, rm 1, succeed 2":            "succeeds",
		"rm 1, succeed 2":                       "fails",
		"fail 1, rm 1, succeed 2":               "fails",
		"rm 1-2":                                "fails",
		"rm 1":                                  "waits",
		"fail 1, retry 1, succeed 2":            "waits",
		"fail 1, retry 1, succeed 2, succeed 1": "succeeds",
	} {
		for _, typed := range []string{"1 2", "1-2", "s1"} {
			s := newStory(t)
			s.addSweep(job.Spec{}, job.Spec{})
			wait := s.await(api.Awaited{Targets: s.targets(typed)})
			for step := range strings.SplitSeq(steps, ", ") {
				wait.Done()
				s.do(step)
			}
			again := s.await(api.Awaited{Targets: s.targets(typed), Since: wait.Since})
			got := s.verdict(wait)
			gotAgain := s.verdict(again)
			if got != want || gotAgain != want {
				t.Errorf("after %s, wait %s %s, and asked again it %s", steps, typed, got, gotAgain)
			}
		}
	}
}

func TestAJobIsSkippedWhenWhatItWaitsForFailsOnASecondRun(t *testing.T) {
	for _, tidied := range []bool{false, true} {
		s := newStory(t)
		s.addSweep(job.Spec{})
		s.addSweep(job.Spec{After: []int{1}})
		s.do("succeed 1")
		if tidied {
			s.forgetDependencies()
		}
		s.do("retry 1", "fail 1")
		if j, _ := s.Find(2); j.State != job.Skipped {
			t.Errorf("job 2 is %s", j.State)
		}
	}
}

func TestAClockThatIsSetBackHidesNoFailureAndStallsNoJob(t *testing.T) {
	s := newStory(t)
	s.addSweep(job.Spec{}, job.Spec{}, job.Spec{Retries: config.Known(1)})
	s.do("succeed 1", "fail 3", "hold 2-3")
	if got := s.verdict(s.await(api.Awaited{})); got != "succeeds" {
		t.Errorf("the first wait %s", got)
	}
	s.now = s.now.Add(-time.Hour)
	if from := ReadyFrom(s.Live(3), s.now); from.After(s.now) {
		t.Errorf("a job backs off for %v", from.Sub(s.now))
	}
	s.do("fail 2")
	if last := s.Sweep(1).LastStart; !last.Equal(s.now) {
		t.Errorf("the sweep's last start is at %v", last)
	}
	if got := s.verdict(s.await(api.Awaited{})); got != "fails" {
		t.Errorf("the second wait %s", got)
	}
}

func TestPruningKeepsAsManyJobsAsItShould(t *testing.T) {
	for keep, want := range map[int]int{0: 4, 1: 1, 3: 3, 9: 4} {
		s := newStory(t)
		s.addSweep(make([]job.Spec, 5)...)
		s.do("cancel 1")
		s.now = s.now.Add(2 * time.Hour)
		s.do("cancel 2-5")
		_, err := s.Prune(time.Hour, keep, s.now)
		s.check(err)
		if jobs, _ := s.Select(s.targets("1-5"), true); len(jobs) != want {
			t.Errorf("%d are left with ended_jobs = %d", len(jobs), keep)
		}
	}
}
