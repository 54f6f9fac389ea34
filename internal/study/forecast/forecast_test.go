package forecast

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

// A scene is a state in the making, at noon. Its jobs' ids count from 1, and each wants whole GPUs.
type scene struct{ State }

func newScene(gpus int) *scene {
	settings := config.Default()
	var node scheduler.Node
	for i := range gpus {
		node.GPUs = append(node.GPUs, scheduler.GPU{UUID: strconv.Itoa(i), Usable: 24 * config.GiB, Free: 24 * config.GiB})
	}
	planner := scheduler.State{Admission: settings.Admission, Queue: settings.Queue, User: "ann", Nodes: []scheduler.Node{node}}
	return &scene{State{Now: noon, Machine: admit.Outlook{State: planner}, BarEnds: map[int]time.Time{}}}
}

func newJob(command string) *job.Job {
	words := strings.Fields(command)
	return &job.Job{Spec: job.Spec{Command: words, GPUs: 1}, Kind: job.Kind{Memory: words[0], Failure: words[0] + "'"}, ReadyAt: noon}
}

func (s *scene) add(command string, state job.State) *job.Job {
	j := newJob(command)
	j.ID = len(s.Unfinished) + 1
	j.Turn = j.ID
	j.State = state
	s.Unfinished = append(s.Unfinished, j)
	return j
}

func (s *scene) queue(command string, count int) (last *job.Job) {
	for range count {
		last = s.add(command, job.Queued)
	}
	return last
}

func (s *scene) occupy(gpu int, occupant admit.Occupant) {
	occupant.Claims = map[int]scheduler.Claim{gpu: {Whole: true, Own: occupant.Job > 0, Deadline: occupant.Deadline}}
	s.Machine.Occupants = append(s.Machine.Occupants, occupant)
}

func (s *scene) running(command string, gpu, minutes int) *job.Job {
	j := s.add(command, job.Running)
	j.Attempts = []job.Attempt{{StartedAt: minute(-minutes)}}
	s.occupy(gpu, admit.Occupant{Job: j.ID})
	return j
}

// lend makes the last occupant preemptible, with a minute's grace.
func (s *scene) lend() *admit.Occupant {
	occupant := &s.Machine.Occupants[len(s.Machine.Occupants)-1]
	id := "claim " + strconv.Itoa(len(s.Machine.Occupants))
	occupant.Tenant = scheduler.Tenant{Stoppable: true, ID: id, Grace: time.Minute}
	for gpu, claim := range occupant.Claims {
		claim.Preemptible = true
		claim.ID = id
		occupant.Claims[gpu] = claim
	}
	return occupant
}

func (s *scene) took(command string, minutes ...int) {
	for _, m := range minutes {
		s.Samples = append(s.Samples, Sample{likenessOf(newJob(command)), time.Duration(m) * time.Minute})
	}
}

// state gives each run of jobs that ask for the same a lane.
func (s *scene) state() State {
	state := s.State
	var last *job.Job
	for _, j := range s.Unfinished {
		if j.State != job.Queued {
			continue
		}
		need := scheduler.Need{GPUs: j.Spec.GPUs, Memory: j.Spec.Memory, TimeLimit: j.Spec.TimeLimit}
		need.Preemptible = j.Spec.Preemptible
		need.Trial = j.Spec.Memory.Auto
		if last == nil || last.Spec.Priority != j.Spec.Priority || !reflect.DeepEqual(need, state.Lanes[len(state.Lanes)-1].Need) {
			state.Lanes = append(state.Lanes, Lane{Need: need})
		}
		lane := &state.Lanes[len(state.Lanes)-1]
		lane.Jobs = append(lane.Jobs, j)
		last = j
	}
	return state
}

func (s *scene) sweep(pace Pace) {
	s.Sweeps = map[int]Pace{1: pace}
	for _, j := range s.Unfinished {
		j.Sweep = 1
	}
}

const unknown = -1

func TestStartsWorkedOutByHand(t *testing.T) {
	for _, c := range []struct {
		name   string
		gpus   int
		set    func(*scene)
		starts map[int]int // minutes after noon
		end    int
	}{
		{"no basis", 1, func(s *scene) { s.running("a", 0, 5); s.queue("a", 1) }, nil, unknown},
		{"the median of like jobs", 1, func(s *scene) { s.took("a", 10, 20, 90); s.running("a", 0, 5); s.queue("a", 2) }, map[int]int{2: 15, 3: 35}, 55},
		{"only longer ones count", 1, func(s *scene) { s.took("a", 10, 20, 90); s.running("a", 0, 30); s.queue("b", 1) }, map[int]int{2: 60}, unknown},
		{"overdue", 1, func(s *scene) { s.took("a", 20); s.running("a", 0, 30); s.queue("b", 1) }, map[int]int{2: 3}, unknown},
		{"far overdue", 1, func(s *scene) { s.took("a", 20); s.running("a", 0, 50); s.queue("b", 1) }, nil, unknown},
		{"a trial of one epoch", 1, func(s *scene) { s.took("a --epochs 1", 9); s.running("a --epochs 90", 0, 1); s.queue("b", 1) }, nil, unknown},
		{"a time limit", 1, func(s *scene) {
			s.took("a", 90)
			s.running("a", 0, 5).Spec.TimeLimit = time.Hour
			s.queue("b", 1).Spec.TimeLimit = time.Hour
		}, map[int]int{2: 55}, 115},
		{"a bar tells of like jobs too", 1, func(s *scene) { s.running("a", 0, 5); s.BarEnds[1] = minute(25); s.queue("a", 2) }, map[int]int{2: 25, 3: 55}, 85},
		{"priority", 1, func(s *scene) { s.took("a", 10); s.queue("a", 2).Spec.Priority = 1 }, map[int]int{1: 10, 2: 0}, 20},
		{"more than one offer fits", 1, func(s *scene) {
			s.took("a", 10)
			for range 10 {
				s.queue("a", 1).Spec.Memory.Bytes = config.GiB
			}
		}, map[int]int{1: 0, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 7: 0, 8: 0, 9: 0, 10: 0}, 10},
		{"two GPUs", 2, func(s *scene) {
			s.took("a", 20)
			s.running("a", 0, 5)
			s.running("a", 1, 15)
			s.queue("a", 1).Spec.GPUs = 2
		}, map[int]int{3: 15}, 35},
		{"after and not before", 4, func(s *scene) {
			s.took("a", 10)
			s.queue("a", 1).Spec.NotBefore = minute(60)
			s.queue("a", 1).Spec.After = []int{1}
			s.queue("a", 1).Spec.AfterAny = []int{2, 99}
		}, map[int]int{1: 60, 2: 70, 3: 80}, 90},
		{"a held job is not waited for", 1, func(s *scene) { s.took("a", 10); s.add("a", job.Held); s.queue("a", 1) }, map[int]int{2: 0}, 10},
		{"behind a held job", 1, func(s *scene) { s.took("a", 10); s.add("a", job.Held); s.queue("a", 1).Spec.After = []int{1} }, nil, unknown},
		{"a sweep's limit", 4, func(s *scene) { s.took("a", 10); s.running("a", 0, 5); s.queue("a", 2); s.sweep(Pace{Limit: 2}) }, map[int]int{2: 0, 3: 5}, 15},
		{"a sweep's stagger", 4, func(s *scene) {
			s.took("a", 10)
			s.queue("a", 2)
			s.sweep(Pace{Stagger: 3 * time.Minute, LastStart: minute(-1)})
		}, map[int]int{1: 2, 2: 5}, 15},
		{"others' jobs and processes", 3, func(s *scene) {
			s.took("a", 10)
			s.occupy(0, admit.Occupant{Deadline: minute(30)})
			s.occupy(1, admit.Occupant{})
			s.Machine.State.Nodes[0].GPUs[2].Outsiders = []scheduler.Outsider{{Now: 10 * config.GiB, Present: true}}
			s.queue("a", 2)
		}, map[int]int{1: 30, 2: 40}, 50},
		{"another's booking", 1, func(s *scene) {
			s.Machine.State.Nodes[0].GPUs[0].Bookings = []scheduler.Booking{{Queue: "bob", BeginsIn: 30 * time.Minute, Lasts: time.Hour}}
			for range 2 {
				s.queue("a", 1).Spec.TimeLimit = 20 * time.Minute
			}
		}, map[int]int{1: 0, 2: 90}, 110},
		{"another's preemptible job makes way", 1, func(s *scene) {
			s.took("a", 10)
			s.occupy(0, admit.Occupant{})
			s.lend()
			s.queue("a", 2)
		}, map[int]int{1: 1, 2: 11}, 21},
		{"after its shelter", 1, func(s *scene) {
			s.took("a", 10)
			s.occupy(0, admit.Occupant{ShelteredUntil: minute(7)})
			s.lend().Tenant.Sheltered = true
			s.queue("a", 1)
		}, map[int]int{1: 8}, 18},
		{"a job that makes way has no end to wait for", 1, func(s *scene) {
			s.took("a", 10)
			s.running("a", 0, 5).Spec.Preemptible = true
			s.lend()
			s.queue("a", 2).Spec.After = []int{1}
		}, map[int]int{2: 1}, unknown},
		{"nor has one that is making way now", 1, func(s *scene) {
			s.took("a", 10)
			s.running("a", 0, 5).Stop = job.StopPreempted
			s.queue("a", 2).Spec.After = []int{1}
		}, map[int]int{2: 0}, unknown},
		{"a preemptible job goes last", 1, func(s *scene) {
			s.took("a", 10)
			s.queue("a", 1).Spec.Preemptible = true
			s.queue("a", 1)
		}, map[int]int{1: 10, 2: 0}, 20},
		{"and makes way once it has started", 1, func(s *scene) {
			s.took("a", 10)
			s.queue("a", 1).Spec.Preemptible = true
			s.queue("a", 1).Spec.NotBefore = minute(4)
		}, map[int]int{1: 0, 2: 4}, unknown},
		{"a trial may start it much sooner", 1, func(s *scene) {
			s.took("a", 10)
			s.running("a", 0, 5)
			s.Machine.Occupants[0].Claims[0] = scheduler.Claim{Whole: true, Own: true, TakesTrial: true}
			for range 2 {
				s.queue("a", 1).Spec.Memory.Auto = true
			}
		}, map[int]int{2: 5}, unknown},
		{"a rival has its turn", 1, func(s *scene) {
			s.took("a", 10)
			s.running("a", 0, 5)
			s.queue("a", 1)
			theirs := scheduler.Job{ID: 1, Since: minute(-3), Need: scheduler.Need{GPUs: 1, TimeLimit: time.Hour}}
			s.Machine.State.Rivals = []scheduler.Rival{{ID: "b", User: "bob", Candidates: []scheduler.Job{theirs}}}
		}, map[int]int{2: 65}, 75},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(c.gpus)
			c.set(s)
			got := Run(s.state())
			want := map[int]time.Time{}
			for id, m := range c.starts {
				want[id] = minute(m)
			}
			if !maps.Equal(got.Starts, want) {
				t.Errorf("the starts are %v, want %v", got.Starts, want)
			}
			if got.End.Known != (c.end != unknown) || got.End.Known && got.End.Value != minute(c.end) {
				t.Errorf("the end is %v, want minute %d", got.End, c.end)
			}
			if s.Sweeps != nil && got.SweepEnds[1] != minute(c.end) {
				t.Errorf("the sweep's end is %v, want minute %d", got.SweepEnds, c.end)
			}
			untouched := newScene(c.gpus)
			c.set(untouched)
			if !reflect.DeepEqual(s, untouched) {
				t.Error("the forecast changed its state")
			}
		})
	}
}

func longQueue(jobs int) State {
	s := newScene(8)
	s.took("train", 10)
	s.queue("train --lr 0.1 --epochs 90", jobs)
	s.took("train --epochs 90", 10)
	return s.state()
}

func TestALongQueueIsForecastToItsEnd(t *testing.T) {
	got := Run(longQueue(8000))
	if got.End != config.Known(minute(10_000)) || slices.MaxFunc(slices.Collect(maps.Values(got.Starts)), time.Time.Compare) != minute(9990) {
		t.Errorf("%d jobs start, and the end is %v", len(got.Starts), got.End)
	}
}

func BenchmarkFiftyThousand(b *testing.B) {
	state := longQueue(50_000)
	for b.Loop() {
		Run(state)
	}
}
