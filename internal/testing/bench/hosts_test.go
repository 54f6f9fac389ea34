package bench

import (
	"fmt"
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
