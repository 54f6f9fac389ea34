package scheduler

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"cotenant/config"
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
	if got := outcome(s, r); !reflect.DeepEqual(got, want) {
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
		"GPU 0 is 90% busy (train.py, guest) and it needs 40%; --mem 3.3G would fit",
		"GPU 0 is not idle: train.py (guest) holds 10G; --mem 3.3G would fit")
}
