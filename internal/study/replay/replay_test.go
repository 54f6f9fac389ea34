package replay

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/job/api"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func study(placements ...config.Placement) Study {
	s := config.Default()
	return Study{
		Options:  Options{Admission: s.Admission, Queue: s.Queue, Seed: 42},
		Policies: []config.Policy{s.Queue.Policy}, Placements: placements, Seeds: 1,
	}
}

func parseJobs(csv string) (*Trace, error) {
	table, err := tabular.Parse("jobs.csv", strings.NewReader(csv))
	if err != nil {
		return nil, err
	}
	return ReadJobs(table, 50)
}

func parseNodes(csv string) ([]Machine, error) {
	table, err := tabular.Parse("nodes.csv", strings.NewReader(csv))
	if err != nil {
		return nil, err
	}
	machines, _, err := ReadMachines(table, 0)
	return machines, err
}

func TestFiguresOfATraceWorkedOutByHand(t *testing.T) {
	// Under fifo: 600 runs over 0-100 s, the whole GPU over 100-200 s, and 400 over 200-300 s. Under mmu, 400 joins 600 at 20 s.
	trace := must(parseJobs("arrival_s,duration_s,num_gpu,gpu_milli\n0,100,1,600\n10,100,1,1000\n20,100,1,400\n30,5,2,1000\n"))
	s := study(config.Pack)
	s.Policies = []config.Policy{config.FIFO, config.MMU}
	got := must(s.Run(Workstation(1, 0), trace))
	for i, want := range [][]float64{{90, 180, 90, 300, 66.666667}, {36.666667, 110, 110, 220, 90.909091}} {
		f := got[i]
		have := []float64{f.MeanWait.Value, f.P95Wait.Value, f.LargeMeanWait.Value, f.Makespan.Value, f.Allocated}
		if !slices.Equal(have, want) || f.NotStarted != 1 || !strings.Contains(f.Refusal, "needs 2 GPUs") {
			t.Errorf("%s: got %v and %d not started (%s), want %v and 1", f.Policy, have, f.NotStarted, f.Refusal, want)
		}
	}
}

func TestInflationMeasuresFragmentsAndVariance(t *testing.T) {
	// Only cluster a has the model, and each of its GPUs is left with 40% that no job fits.
	machines := must(parseNodes("cluster,gpu,model\na,2,T4\nb,2,P100\n"))
	s := study(config.Pack)
	s.Inflate = 1.3
	f := must(s.Run(machines, must(parseJobs("num_gpu,gpu_milli,gpu_spec\n1,600,T4|A10\n"))))[0]
	if f.Jobs != 8 || f.NotStarted != 6 || f.Allocated != 30 || f.Fragmentation != 70 || f.LoadVariance != config.Known(0.09) {
		t.Errorf("got %+v", f)
	}
}

func rigWorkload(name string) *Trace {
	return must(ReadJobs(must(tabular.Read("../../testing/rig/workloads/"+name+".csv")), 50))
}

var rigGPUs = Workstation(2, (24576-400)*config.MiB)

func TestTheDefaultPlacementIsNoWorseThanPackOnTheRigsWorkloads(t *testing.T) {
	for name, target := range map[string]float64{"mixed": 25, "small": 6.4, "slow-start": 7.5} {
		got := must(study(config.Default().Queue.Placement, config.Pack).Run(rigGPUs, rigWorkload(name)))
		if ours, pack := got[0].Makespan.Value, got[1].Makespan.Value; ours > pack || ours > target {
			t.Errorf("%s takes %g s, against %g s with pack and a limit of %g s", name, ours, pack, target)
		}
	}
}

func TestEveryPlacementRunsEveryJobAndRepeats(t *testing.T) {
	trace := rigWorkload("mixed")
	random := rand.New(rand.NewPCG(1, 1))
	for i := range trace.jobs {
		trace.jobs[i].arrival, trace.jobs[i].priority = time.Duration(random.IntN(5000))*time.Millisecond, random.IntN(3)
	}
	machines := must(parseNodes("cluster,gpu,gpu_memory_mib\na,2,16000\na,1,8000\nb,1,24000\n"))
	s := study(Placements(true)...)
	s.Policies = trace.Policies()
	s.Queue.StarveAfter = time.Second
	s.MoreGPUs = 1
	first := must(s.Run(machines, trace))
	if second := must(s.Run(machines, trace)); len(first) != 4*6*2 || !reflect.DeepEqual(first, second) {
		t.Errorf("%d replays, or two studies that differ", len(first))
	}
	for i, f := range first {
		if f.NotStarted > 0 || f.GPUs != 4+i%2 || f.Allocated+f.Fragmentation > 100 {
			t.Errorf("got %+v", f)
		}
	}
}

func TestHistory(t *testing.T) {
	at := func(minute int) time.Time { return time.Date(2026, 1, 1, 12, minute, 0, 0, time.UTC) }
	past := func(added int, cluster string, attempts ...api.Attempt) api.Job {
		return api.Job{GPUCount: 1, SubmittedAt: at(added), Cluster: cluster, Detail: &api.Detail{History: attempts}}
	}
	ran := func(from, to int) api.Attempt { return api.Attempt{StartedAt: at(from), EndedAt: config.Known(at(to))} }
	trace := must(FromHistory([]api.Job{
		past(0, "", ran(0, 10)), past(1, "", ran(10, 20), ran(20, 25)), past(2, "alpha", ran(2, 50)), past(3, ""),
		past(4, "", api.Attempt{StartedAt: at(25)}),
	}, 50))
	s := study(config.Pack)
	s.MoreGPUs = 1
	got := must(s.Run(Workstation(1, 24*config.GiB), trace))
	if got[0].Jobs != 3 || got[0].MeanWait.Value != 180 || got[1].MeanWait.Value != 0 || !strings.Contains(trace.Remarks[0], "3m00s") {
		t.Errorf("got %+v and %q", got, trace.Remarks)
	}
}

func TestBadTablesNameTheirCause(t *testing.T) {
	const nodes, jobs = "sn,gpu\nn,2\n", "num_gpu,duration_s\n1,5\n"
	for _, c := range [][3]string{
		{nodes, jobs + "one,5\n", "jobs.csv:3: "},
		{nodes, jobs + "1.5,5\n", "jobs.csv:3: num_gpu is 1.5: it must be a whole number"},
		{nodes, jobs + "1,-5\n", "jobs.csv:3: duration_s is -5: it must be from 0 to"},
		{nodes, jobs + "1,\n", "jobs.csv:3: "},
		{nodes, "gpu_milli,duration_s\n1200,5\n", "jobs.csv:2: gpu_milli is 1200: it must be from 1 to 1000"},
		{nodes, "num_gpu,creation_time,deletion_time\n1,9,5\n", "jobs.csv:2: deletion_time is 5, before the job began at 9"},
		{nodes, "name,duration_s\na,5\n", "does not say what its jobs need"},
		{nodes, "name,num_gpu\na,1\n", "does not say how long its jobs run"},
		{nodes, "num_gpu,duration_s\n", "has no jobs"},
		{nodes, "num_gpu,duration_s\n3,5\n", "no job in jobs.csv could ever start"},
		{nodes, "peak_mem_mib,duration_s\n900,5\n", "give --gpu-memory"},
		{nodes, "num_gpu,duration_s\n2,4e9\n2,4e9\n2,4e9\n", "are its times in seconds?"},
		{nodes + "m,2000\n", jobs, "nodes.csv:3: gpu is 2000"},
		{"sn,gpu\na,2\nb,4\nTotal,6\n", jobs, `nodes.csv:4: "Total" looks like a row of totals`},
		{nodes, "name,num_gpu,duration_s\na,1,5\nb,1,5\nSUM:,2,10\n", `jobs.csv:4: "SUM:" looks like a row of totals`},
		{"sn,model\nn,T4\n", jobs, "has no column gpu"},
		{"cluster,gpu\na,1\n,1\n", jobs, "nodes.csv:3: cluster is"},
		{"cluster,gpu\na,1\n", "num_gpu,duration_s,cluster\n1,5,b\n", `cluster "b", which has no nodes`},
	} {
		if err := replayText(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q and %q: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func replayText(nodes, jobs string) error {
	machines, err := parseNodes(nodes)
	if err != nil {
		return err
	}
	trace, err := parseJobs(jobs)
	if err != nil {
		return err
	}
	figures, err := study(config.LeastFragmentation, "fgd").Run(machines, trace)
	if err == nil {
		Plot(figures, false)
	}
	return err
}

func FuzzReplay(f *testing.F) {
	f.Add("sn,cluster,gpu,model\nn,a,2,T4\nm,b,0,\n", "arrival_s,duration_s,num_gpu,gpu_milli,gpu_spec\n0,9,1,500,T4\n1,0,0,0,\n")
	f.Add("gpu;gpu_memory_mib;cpu_milli\n2;400;1000\n1;9000;0\n", "mem_mib,util,work_s,time_limit_s,cpu_milli\n100,20,3,1,500\n")
	f.Fuzz(func(_ *testing.T, nodes, jobs string) {
		_ = replayText(nodes, jobs) // it must only not panic or hang
	})
}
