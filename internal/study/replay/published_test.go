package replay

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/scheduler"
)

var long = os.Getenv("COTENANT_LONG") == "1"

func publicTable(t testing.TB, name string) *tabular.Table {
	t.Helper()
	data := os.Getenv("COTENANT_DATA")
	if data == "" {
		t.Skip("COTENANT_DATA does not name the folder of public traces")
	}
	return must(tabular.Read(filepath.Join(data, name)))
}

func publicTrace(t testing.TB, nodes, jobs string) ([]Machine, *Trace) {
	t.Helper()
	machines, _, err := ReadMachines(publicTable(t, nodes), 0)
	if err != nil {
		t.Fatal(err)
	}
	return machines, must(ReadJobs(publicTable(t, jobs), 50))
}

func openb(t testing.TB, name string) ([]Machine, *Trace) {
	t.Helper()
	return publicTrace(t, "openb/openb_node_list_gpu_node.csv", "openb/openb_pod_list_"+name+".csv")
}

// published gives the FGD authors' mean and standard deviation over their seeds.
func published(t *testing.T, trace, policy string) (mean, deviation float64) {
	t.Helper()
	for _, row := range publicTable(t, "openb/expected_summary.csv").Rows {
		if row.Get("trace") == trace && row.Get("policy") == policy {
			return must(row.Number("mean130")), must(row.Number("sd130"))
		}
	}
	t.Fatalf("nothing is published for %s on %s", policy, trace)
	return 0, 0
}

// The long version takes means of ten seeds on four traces. The short one has one seed of one trace,
// and so also allows for the published spread between seeds.
func TestInflationAgainstThePublishedFigures(t *testing.T) {
	t.Parallel()
	names := []string{"multigpu50"}
	seeds := 1
	spread := 1.0
	if long {
		names = []string{"default", "gpushare100", "multigpu50", "gpuspec33"}
		seeds = 10
		spread = 0
	}
	for _, name := range names {
		s := study(scheduler.FGD, scheduler.BestFit, config.LeastFragmentation)
		s.Inflate = 1.3
		s.Seeds = seeds
		got := must(s.Run(openb(t, name)))
		for i, policy := range []string{"FGD", "BestFit"} {
			if want, deviation := published(t, name, policy); math.Abs(got[i].Allocated-want) > 0.3+spread*deviation {
				t.Errorf("%s: %s allocates %.2f%%, and %.2f%% is published", name, policy, got[i].Allocated, want)
			}
		}
		if got[2].Allocated < got[0].Allocated {
			t.Errorf("%s: least-fragmentation allocates %.2f%%, less than fgd's %.2f%%", name, got[2].Allocated, got[0].Allocated)
		}
		t.Logf("%s: fgd %.2f%%, best-fit %.2f%%, least-fragmentation %.2f%%, with %.2f times fewer GPUs unallocated than fgd",
			name, got[0].Allocated, got[1].Allocated, got[2].Allocated, got[0].Unallocated/got[2].Unallocated)
	}
}

// The short version has the first three days of one week.
func TestClustersAgainstFGDWithFIFO(t *testing.T) {
	t.Parallel()
	weeks := []string{"week-85"}
	seeds := 1
	if long {
		weeks = []string{"week-85", "week-95"}
		seeds = 5
	}
	for _, week := range weeks {
		machines, trace := publicTrace(t, "clusters/clusters.csv", "clusters/"+week+".csv")
		if !long {
			trace.jobs = trace.jobs[:len(trace.jobs)*3/7]
		}
		ours := study(config.LeastFragmentation)
		theirs := study(scheduler.FGD)
		ours.Seeds = seeds
		theirs.Seeds = seeds
		theirs.Policies = []config.Policy{config.FIFO, config.MMU}
		got := append(must(ours.Run(machines, trace)), must(theirs.Run(machines, trace))...)
		for _, f := range got {
			t.Logf("%s: %s with %s waits %.0f s, large jobs %.0f s (p95 %.0f s), variance %.4f",
				week, f.Placement, f.Policy, f.MeanWait.Value, f.LargeMeanWait.Value, f.LargeP95Wait.Value, f.LoadVariance.Value)
		}
		if got[0].MeanWait.Value > 0.6*got[1].MeanWait.Value || got[0].LoadVariance.Value > got[1].LoadVariance.Value/3 {
			t.Errorf("%s: the defaults must wait 40%% less than fgd with fifo, with at most a third of its variance", week)
		}
	}
}

func BenchmarkInflation(b *testing.B) {
	machines, trace := openb(b, "gpuspec33") // the slowest, with the most kinds of job
	for _, placement := range []config.Placement{scheduler.FGD, scheduler.BestFit, config.LeastFragmentation} {
		b.Run(string(placement), func(b *testing.B) {
			s := study(placement)
			s.Inflate = 1.3
			for b.Loop() {
				must(s.Run(machines, trace))
			}
		})
	}
}
