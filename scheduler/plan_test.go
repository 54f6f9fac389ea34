package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

const G = config.GiB

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// workstation has empty GPUs of 24G, and the default settings with pack placement.
func workstation(gpus int, waiting ...Need) State {
	settings := config.Default()
	settings.Queue.Placement = config.Pack
	s := State{Admission: settings.Admission, Queue: settings.Queue, ID: "q-ann", User: "ann", Nodes: []Node{{CPUs: 16, RAM: 64 * G}}}
	for i := range gpus {
		s.Nodes[0].GPUs = append(s.Nodes[0].GPUs, GPU{UUID: fmt.Sprint("GPU-", i), Label: fmt.Sprint(i), Usable: 24 * G, Free: 24 * G})
	}
	for i, need := range waiting {
		s.Waiting = append(s.Waiting, Job{ID: i + 1, Name: fmt.Sprint("job", i+1), Since: noon, Need: need})
	}
	return s
}

func shared(memory config.Bytes, util float64) Need {
	return Need{GPUs: 1, Memory: config.Memory{Bytes: memory}, Util: util}
}

func (s *State) gpu(i int) *GPU { return &s.Nodes[0].GPUs[i] }

func (s *State) claim(i int, c Claim) {
	s.gpu(i).Claims = append(s.gpu(i).Claims, c)
	s.gpu(i).Free -= c.Use
	s.Nodes[0].Tenants = append(s.Nodes[0].Tenants, Tenant{Own: c.Own})
}

func (s *State) outsider(i int, name string, memory config.Bytes, util float64) {
	s.gpu(i).Outsiders = append(s.gpu(i).Outsiders, Outsider{User: "guest", Name: name, Now: memory, Peak: memory, Util: util, Present: true})
	s.gpu(i).Free -= memory
}

// outcome gives, for each waiting job, its GPUs or its reason.
func outcome(s State, r Result) []string {
	said := map[int]string{}
	for _, start := range r.Starts {
		said[start.Job] = fmt.Sprint(start.GPUs)
	}
	for _, wait := range r.Waits {
		said[wait.Job] += wait.Reason.String()
	}
	var all []string
	for _, job := range s.Waiting {
		all = append(all, said[job.ID])
	}
	return all
}

func expect(t *testing.T, s State, now time.Time, want ...string) Result {
	t.Helper()
	r := Plan(s, now)
	if got := outcome(s, r); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	return r
}

func TestClaimsCountBeforeTheyAllocate(t *testing.T) {
	s := workstation(1, shared(10*G, 20), shared(10*G, 20), shared(10*G, 20))
	expect(t, s, noon, "[0]", "[0]", "GPU 0 has 3.5G of room: job2 (ann) claims 10G, beside 1 other; --mem 3.5G would fit")
}

func TestOutsiders(t *testing.T) {
	s := workstation(2, shared(18*G, 5), shared(4*G, 40), Need{GPUs: 1, Util: 50})
	s.outsider(0, "train.py", 10*G, 90)
	s.outsider(1, "jupyter", 20*G+200*config.MiB, 0)
	expect(t, s, noon,
		"GPU 0 has 13.5G of room: train.py (guest) holds 10G; --mem 13.5G would fit",
		"GPU 0 is 90% busy (train.py, guest) and it needs 40%; --mem 3.3G would fit on GPU 1",
		"GPU 0 is not idle: train.py (guest) holds 10G; --mem 3.3G would fit on GPU 1")
}

var whole = Need{GPUs: 1, Util: 50}

func with(need Need, change func(*Need)) Need {
	change(&need)
	return need
}

func TestAdmission(t *testing.T) {
	urgent := func(n *Need) { n.Urgent = true }
	percent := func(p float64) Need { return Need{GPUs: 1, Memory: config.Memory{Percent: p}} }
	for _, c := range []struct {
		name    string
		gpus    int
		waiting []Need
		set     func(*State)
		want    []string
	}{
		{"a whole GPU is kept", 1, []Need{whole, shared(G, 1)}, nil, []string{"[0]", "GPU 0 is taken by job1 (ann)"}},
		{"a desktop is idle", 1, []Need{whole}, func(s *State) { s.outsider(0, "Xorg", G/2, 3) }, []string{"[0]"}},
		{"halves fit beside a desktop", 1, []Need{percent(50), percent(50)}, func(s *State) { s.outsider(0, "Xorg", G/2, 3) }, []string{"[0]", "[0]"}},
		{"a busy outsider is not idle", 1, []Need{whole}, func(s *State) { s.outsider(0, "game", G/2, 60) },
			[]string{"GPU 0 is not idle: it is 60% busy (game, guest)"}},
		{"an idle GPU takes any utilisation", 1, []Need{shared(G, 100), shared(G, 1)}, func(s *State) { s.Admission.MaxUtil = 60 },
			[]string{"[0]", "GPU 0 is 100% busy (job1, ann) and it needs 1%; max_util is 60"}},
		{"an outsider counts at its peak", 1, []Need{shared(8*G, 5)}, func(s *State) {
			s.outsider(0, "loop", G, 0)
			s.gpu(0).Outsiders[0].Peak = 20 * G
		}, []string{"GPU 0 has 3.5G of room: loop (guest) recently held 20G; --mem 3.5G would fit"}},
		{"an overrun counts in full", 1, []Need{shared(8*G, 5)}, func(s *State) { s.claim(0, Claim{User: "bob", Name: "big", Memory: G, Use: 24 * G}) },
			[]string{"GPU 0 has no room: big (bob) holds 24G"}},
		{"free memory that lags the processes counts", 1, []Need{shared(8*G, 5)}, func(s *State) { s.gpu(0).Free = 4 * G },
			[]string{"GPU 0 has 3.5G of room: the rest is in use; --mem 3.5G would fit"}},
		{"heat", 1, []Need{with(whole, urgent)}, func(s *State) { s.gpu(0).Temperature = config.Known(93.0) },
			[]string{"GPU 0 is too hot: 93 C, and max_temperature is 90"}},
		{"occupancy", 1, []Need{shared(G, 5)}, func(s *State) {
			s.outsider(0, "sim", 2*G, 20)
			s.gpu(0).Occupancy = config.Known(85.0)
			s.Admission.MaxOccupancy = 70
		}, []string{"GPU 0 is at 85% occupancy (sim, guest), above the limit of 70%"}},
		{"unreported occupancy stops nothing", 1, []Need{with(shared(G, 5), func(n *Need) { n.MaxOccupancy = config.Known(0.0) })}, nil, []string{"[0]"}},
		{"max-util counts jobs that are starting", 1, []Need{shared(G, 30), with(shared(G, 5), func(n *Need) { n.MaxUtil = config.Known(20.0) })},
			func(s *State) { s.gpu(0).Util = config.Known(0.0) }, []string{"[0]", "GPU 0 is 30% busy (job1, ann), above its --max-util 20"}},
		{"urgent goes first and ignores load, not memory", 1, []Need{shared(8*G, 5), with(shared(8*G, 90), urgent), with(shared(8*G, 90), urgent)},
			func(s *State) { s.outsider(0, "train", 10*G, 90) }, []string{
				"GPU 0 has 5.5G of room: train (guest) holds 10G, beside 1 other", "[0]",
				"GPU 0 has 5.5G of room: train (guest) holds 10G, beside 1 other; --mem 5.5G would fit",
			}},
		{"exclusive mode", 2, []Need{shared(G, 5), shared(G, 5)}, func(s *State) {
			s.gpu(0).Exclusive, s.gpu(1).Exclusive = true, true
			s.outsider(0, "tiny", G/8, 0)
		}, []string{"[1]", "GPU 0 is in exclusive mode, and tiny (guest) is on it"}},
		{"several GPUs", 3, []Need{{GPUs: 2}, {GPUs: 2}}, nil, []string{"[0 1]", "it fits 1 of the 2 GPUs that it needs; GPUs 0 and 1 are taken by job1 (ann)"}},
		{"several GPUs skip slices", 4, []Need{{GPUs: 2}, whole}, func(s *State) { s.gpu(0).Slice, s.gpu(1).Slice = true, true }, []string{"[2 3]", "[0]"}},
		{"a lost GPU", 2, []Need{whole, with(shared(G, 5), func(n *Need) { n.On = []string{"GPU-0"} })},
			func(s *State) { *s.gpu(0) = GPU{UUID: "GPU-0", Label: "0", Unavailable: "is lost"} }, []string{"[1]", "GPU 0 is lost"}},
		{"no driver", 0, []Need{whole, {CPUs: 1}}, func(s *State) { s.Nodes[0].NoGPUs = "no driver" }, []string{"no GPU can be used: no driver", "[]"}},
		{"queue.gpus", 2, []Need{whole, whole}, func(s *State) { s.gpu(0).Excluded = true }, []string{"[1]", "GPU 1 is taken by job1 (ann)"}},
		{"max_gpus", 3, []Need{shared(20*G, 5), shared(20*G, 5), shared(G, 5)}, func(s *State) { s.Queue.MaxGPUs = 1 },
			[]string{"[0]", "max_gpus is 1, and this queue uses 1 GPU", "[0]"}},
		{"keep_free", 2, []Need{shared(20*G, 5), whole, shared(G, 5)}, func(s *State) { s.Queue.KeepFree = 1 },
			[]string{"[0]", "keep_free leaves 1 idle GPU to others, of 1 now", "[0]"}},
		{"max_running", 2, []Need{whole, {CPUs: 1}}, func(s *State) { s.Queue.MaxRunning = 1 }, []string{"[0]", "max_running is 1, and this queue runs 1 job"}},
		{"queue.cpus", 0, []Need{{CPUs: 3}, {CPUs: 2}, {CPUs: 1}}, func(s *State) { s.Queue.CPUs = 4 },
			[]string{"[]", "this queue uses 4 of its 4 cores (queue.cpus), and it needs 2", "[]"}},
		{"cores", 0, []Need{{CPUs: 8}}, func(s *State) { s.Nodes[0].Tenants = []Tenant{{CPUs: 10}} }, []string{"6 of 16 cores are unclaimed, and it needs 8"}},
		{"RAM that is promised is not available", 0, []Need{{RAM: 20 * G}}, func(s *State) {
			s.Nodes[0].RAMAvailable, s.Nodes[0].Tenants = config.Known(40*G), []Tenant{{RAM: 32 * G, RAMUse: 2 * G}}
		}, []string{"the host has 10G of RAM to spare, and it needs 20G"}},
		{"unified memory is the host's RAM", 1, []Need{{RAM: 10 * G}, shared(10*G, 5), shared(10*G, 5), {RAM: 10 * G}}, func(s *State) {
			s.gpu(0).Unified = true
			s.Nodes[0].RAM = 24 * G
		}, []string{"[]", "[0]", "GPU 0 has 3.5G of room: job2 (ann) claims 10G; --mem 3.5G would fit", "the host has 4G of RAM to spare, and it needs 10G"}},
		{"names cannot reach the terminal", 1, []Need{shared(20*G, 5)}, func(s *State) { s.outsider(0, "a\x1b[2Jb", 23*G+G/2, 0) },
			[]string{"GPU 0 has no room: " + text.Clean("a\x1b[2Jb") + " (guest) holds 23.5G"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := workstation(c.gpus, c.waiting...)
			if c.set != nil {
				c.set(&s)
			}
			expect(t, s, noon, c.want...)
		})
	}
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[config.Policy][]int{
		config.FIFO: {1, 5}, config.MMU: {1, 3, 5}, config.PriorityFIFO: {4, 1, 5}, config.PriorityMMU: {4, 1, 5},
	} {
		s := workstation(1, shared(12*G, 5), shared(20*G, 5), shared(8*G, 5), shared(8*G, 5), Need{CPUs: 1})
		s.Queue.Policy = policy
		s.Waiting[3].Priority = 1
		if got := started(Plan(s, noon)); !slices.Equal(got, want) {
			t.Errorf("%s started %v, want %v", policy, got, want)
		}
	}
	s := workstation(1, shared(12*G, 5), shared(20*G, 5), shared(G, 5))
	s.Queue.Policy = config.PriorityFIFO
	expect(t, s, noon, "[0]", "GPU 0 has 11.5G of room: job1 (ann) claims 12G; --mem 11.5G would fit", "behind job 2 (job2): the policy is priority-fifo")
}

func started(r Result) (ids []int) {
	for _, start := range r.Starts {
		ids = append(ids, start.Job)
	}
	return ids
}

func TestPlacements(t *testing.T) {
	// GPU 0 has just the room that the history's jobs need, GPU 1 has more, and GPU 2 is idle.
	for placement, want := range map[config.Placement]string{config.Pack: "[0]", config.MostRoom: "[2]", config.LeastFragmentation: "[1]"} {
		s := workstation(3, shared(4*G, 5))
		s.Queue.Placement = placement
		s.History = []Demand{{shared(10*G, 5), 20}}
		s.claim(0, Claim{Memory: 13 * G})
		s.claim(1, Claim{Memory: 9 * G})
		expect(t, s, noon, want)
	}
}

func TestRefuse(t *testing.T) {
	for _, c := range []struct {
		need Need
		set  func(*State)
		want string
	}{
		{shared(23*G+G/2, 5), nil, ""},
		{shared(24*G, 5), nil, "it needs 24G of GPU memory, and the most that it can claim is 23.5G: lower --mem, or leave it out for a whole GPU"},
		{shared(80*G, 5), func(s *State) { *s.gpu(1) = GPU{Unavailable: "is lost"} }, ""},
		{Need{GPUs: 8}, func(s *State) { s.Nodes[0].GPUs, s.Nodes[0].NoGPUs = nil, "no driver" }, ""},
		{Need{GPUs: 8, Cluster: "alpha"}, nil, ""},
		{Need{GPUs: 3}, nil, "it needs 3 GPUs, and this machine has 2: lower --gpus"},
		{Need{CPUs: 17}, nil, "it needs 17 cores, and this machine has 16: lower --cpus"},
		{Need{RAM: 65 * G}, nil, "it needs 65G of RAM, and this machine has 64G: lower --ram"},
		{Need{GPUs: 2}, func(s *State) { s.gpu(0).Slice = true }, "it needs 2 GPUs, but a job can use only one MIG slice: use --gpus 1, or GPUs that are not split"},
		{Need{GPUs: 1, On: []string{"GPU-0"}}, func(s *State) { s.gpu(0).Excluded = true }, "it needs 1 GPU, and GPU 0 is not in queue.gpus: change that setting, --on or --gpus"},
		{Need{GPUs: 2}, func(s *State) { s.Queue.KeepFree = 1 }, "it needs 2 GPUs, and keep_free leaves 1 of the 2 to others: lower --gpus or queue.keep_free"},
	} {
		s := workstation(2)
		if c.set != nil {
			c.set(&s)
		}
		var got string
		if err := Refuse(s, c.need); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%+v:\ngot  %q\nwant %q", c.need, got, c.want)
		}
	}
}

func TestFitsSeesARacingClaim(t *testing.T) {
	for _, need := range []Need{whole, shared(16*G, 5), shared(G, 80), with(shared(G, 5), func(n *Need) { n.RAM = 40 * G })} {
		s := workstation(1, need)
		start := Plan(s, noon).Starts[0]
		if !Fits(s, start, need) {
			t.Errorf("%+v does not fit an empty machine", need)
		}
		s.claim(0, Claim{Memory: 10 * G, Util: 30})
		s.Nodes[0].Tenants[0].RAM = 30 * G
		if Fits(s, start, need) {
			t.Errorf("%+v fits after another has claimed its room", need)
		}
	}
}

func TestEndangers(t *testing.T) {
	for _, c := range []struct {
		name              string
		use, late, others config.Bytes
		want              bool
	}{
		{"within its claim", 8 * G, 0, 10 * G, false},
		{"there is room for the overrun", 11 * G, 0, 0, false},
		{"the promised memory is gone", 18 * G, 0, 0, true},
		{"the neighbour has its memory already", 12 * G, 12 * G, 0, false},
		{"an outsider took most of it", 8*G + G/8, 0, 10 * G, false},
	} {
		s := workstation(1)
		s.claim(0, Claim{Name: "late", Memory: 12 * G, Use: c.late})
		s.claim(0, Claim{Name: "grower", Memory: 8 * G, Use: c.use})
		s.outsider(0, "other", c.others, 0)
		if neighbour, got := Endangers(*s.gpu(0), 1); got != c.want || got && neighbour.Name != "late" {
			t.Errorf("%s: got %v for %q", c.name, got, neighbour.Name)
		}
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, distinct := range []int{1, 20, 2000} {
		b.Run(fmt.Sprintf("2000 jobs of %d needs", distinct), func(b *testing.B) {
			var needs []Need
			for i := range 2000 {
				needs = append(needs, shared(4*G+config.Bytes(i%distinct)*config.MiB, 20))
			}
			s := workstation(8, needs...)
			s.Queue.Placement = config.LeastFragmentation
			for i := range 8 * 4 {
				s.claim(i%8, Claim{User: "ann", Own: true, Memory: 5 * G, Use: 4 * G, Util: 20})
			}
			s.gpu(7).Claims = s.gpu(7).Claims[1:]
			b.ReportAllocs()
			for b.Loop() {
				Plan(s, noon.Add(time.Hour))
			}
		})
	}
}
