package forecast

import (
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

func TestProspectsWorkedOutByHand(t *testing.T) {
	for _, c := range []struct {
		name      string
		gpus      int
		set       func(*scene)
		elsewhere int // minutes; 0 if unknown
		wait      int
		guessed   bool
	}{
		{"a free GPU", 2, func(s *scene) { s.running("a", 0, 5) }, 0, 0, false},
		{"behind like jobs", 1, func(s *scene) { s.took("a", 20); s.running("a", 0, 5); s.queue("a", 1) }, 0, 35, false},
		{"an hour for each unknown job", 1, func(s *scene) { s.running("a", 0, 5); s.queue("b", 2) }, 0, 175, true},
		{"as long again as it has run", 1, func(s *scene) { s.running("a", 0, 600) }, 0, 600, true},
		{"a known end before a guessed one", 2, func(s *scene) { s.took("b", 20); s.running("a", 0, 5); s.running("b", 1, 5) }, 0, 15, false},
		{"another user's job", 1, func(s *scene) { s.occupy(0, admit.Occupant{Since: minute(-90)}) }, 0, 90, true},
		{"what other machines know", 1, func(s *scene) { s.running("a", 0, 5); s.queue("a", 1) }, 10, 15, false},
		{"is not for unlike jobs", 1, func(s *scene) { s.running("b", 0, 5) }, 10, 55, true},
		{"and gives way to this one's", 1, func(s *scene) { s.took("a", 20); s.running("a", 0, 5) }, 10, 15, false},
		{"a process without a claim", 1, func(s *scene) {
			s.Machine.State.Nodes[0].GPUs[0].Outsiders = []scheduler.Outsider{{Now: 20 * config.GiB, Peak: 20 * config.GiB, Present: true}}
		}, 0, unknown, false},
	} {
		s := newScene(c.gpus)
		c.set(s)
		asked := []*job.Job{s.queue("a", 1)}
		elsewhere := config.Maybe[time.Duration]{Value: time.Duration(c.elsewhere) * time.Minute, Known: c.elsewhere > 0}
		got := Prospect(s.state(), asked, elsewhere)
		wait := int(got.Wait.Or(unknown * time.Minute).Minutes())
		if wait != c.wait || got.Guessed != c.guessed {
			t.Errorf("%s: a wait of %d minutes, guessed %v; want %d, %v", c.name, wait, got.Guessed, c.wait, c.guessed)
		}
	}
}

func TestProspectOfSeveralJobsIsThatOfTheLast(t *testing.T) {
	s := newScene(2)
	s.took("a", 10)
	s.queue("a", 5)
	got := Prospect(s.state(), s.Unfinished, config.Maybe[time.Duration]{})
	if got.Wait != config.Known(20*time.Minute) || got.Takes != config.Known(10*time.Minute) || got.Shares {
		t.Errorf("five jobs of ten minutes on two GPUs: %+v", got)
	}
}

func TestProspectTellsOfANeighbour(t *testing.T) {
	s := newScene(1)
	s.queue("a", 2)
	for _, j := range s.Unfinished {
		j.Spec.Memory.Bytes = config.GiB
	}
	got := Prospect(s.state(), s.Unfinished[1:], config.Maybe[time.Duration]{})
	if got.Wait != config.Known[time.Duration](0) || !got.Shares {
		t.Errorf("the second small job on a GPU: %+v", got)
	}
}

// A host that is asked for a prospect gets these words as the command, and reads them again.
func TestLengthWordsAreOnlyCounts(t *testing.T) {
	for command, want := range map[string]string{
		"train --epochs 90 --lr 0.1 max_steps=1e5": "--epochs 90 max_steps=1e5",
		"LITERAL_KEY=hush train --iter hush":       "",
		"train --log-steps --epochs '3'":           "--epochs '3'",
	} {
		got := LengthWords(job.Words{command})
		if got != want || LengthWords(job.Words{got}) != want {
			t.Errorf("%s: %q", command, got)
		}
	}
}
