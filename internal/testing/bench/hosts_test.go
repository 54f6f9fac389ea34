package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

// BenchmarkHostsListed has a running job and ten waiting ones on each machine. All of them, and their servers, share this one's cores.
func BenchmarkHostsListed(b *testing.B) {
	var names []string
	for i := range 8 {
		names = append(names, fmt.Sprint("lab-", i+1))
	}
	here := rig.New(b, 24576)
	machines := []*rig.Machine{here}
	for _, host := range here.Hosts(24576, names...) {
		machines = append(machines, host.Machine)
	}
	for _, m := range machines {
		m.Configure("")
		for range 11 {
			m.Run("add", "--", "sleep", "3600")
		}
	}
	here.Run("config", "set", "remote.hosts", strings.Join(names, ","))
	listing := func(host string, jobs int) func() {
		return func() {
			if printed := here.Run("ls", "--host", host); strings.Count(printed, "\n") != jobs {
				b.Fatalf("not %d jobs:\n%s", jobs, printed)
			}
		}
	}
	one := listing("lab-1", 11)
	all := listing("all", 99)
	firstOne := timed(one)
	// lab-1 is connected by now, so all makes seven connections.
	compare("the first `ls --host all`, 8 hosts", milliseconds(timed(all)), "the first of one:", milliseconds(firstOne), 0)
	time.Sleep(time.Second) // for the keepers to connect
	times := medians(101, all, one)
	compare("`ls --host all`, 8 hosts", milliseconds(times[0]), "itself on one:", milliseconds(times[1]), 2)
}

// BenchmarkHostsChosen sends 30 jobs, one after another, from a machine without a GPU to hosts with one, two and three.
// Each job takes a whole GPU, and no host has run one before. The ideal is their work spread evenly over the six, at no cost.
func BenchmarkHostsChosen(b *testing.B) {
	const (
		jobs = 30
		gpus = 6
	)
	seeded := rand.New(rand.NewPCG(1, 2))
	for _, workload := range []struct {
		name    string
		seconds func() float64
	}{
		{"30 jobs of 6 s with `--host auto`", func() float64 { return 6 }},
		{"the same, of 4 to 8 s", func() float64 { return 4 + 4*seeded.Float64() }},
	} {
		here := rig.New(b)
		hosts := []*rig.Machine{rig.New(b, 24576), rig.New(b, 24576, 24576), rig.New(b, 24576, 24576, 24576)}
		for i, host := range hosts {
			host.Configure("")
			here.SSH(fmt.Sprint("lab-", i+1), host)
		}
		here.Run("config", "set", "remote.hosts", "lab-1,lab-2,lab-3")
		work := 0.0
		took := timed(func() {
			for range jobs {
				length := workload.seconds()
				work += length
				here.Run("add", "--host", "auto", "--", "gpurig", "job", "--util", "95", "--work", fmt.Sprintf("%.3f", length))
			}
			for _, host := range hosts {
				host.Run("wait")
			}
		})
		finished := 0
		for _, host := range hosts {
			finished += host.Stats().Finished
		}
		if finished != jobs {
			b.Fatalf("%d of %d jobs have finished", finished, jobs)
		}
		compare(workload.name, seconds(took), "the ideal:", seconds(time.Duration(work/gpus*float64(time.Second))), 1.25)
	}
}
