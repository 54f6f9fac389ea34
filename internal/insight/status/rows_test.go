package status

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

func process(pid int, user monitor.Text, memory config.Bytes) machine.Process {
	return machine.Process{Process: monitor.Process{
		PID: pid, User: user, Memory: config.Known(memory), Util: config.Known(20.0), RAM: config.Known(config.GiB),
	}}
}

func twoGPUs() *machine.View {
	view := &machine.View{System: monitor.System{Time: time.Unix(1000, 0)}}
	for i := range 2 {
		reading := monitor.Reading{Index: i, UUID: fmt.Sprint("GPU-", i), MemoryTotal: config.Known(24 * config.GiB)}
		view.GPUs = append(view.GPUs, machine.GPU{Reading: reading})
	}
	return view
}

func TestUsersAddUpProcessesClaimsAndWaits(t *testing.T) {
	t.Parallel()
	view := twoGPUs()
	unmeasured := process(11, "ada", config.GiB)
	unmeasured.Util = config.Maybe[float64]{}
	contained := process(12, "root", 2*config.GiB)
	contained.ClaimID = "c"
	view.GPUs[0].Processes = []machine.Process{process(10, "ada", 4*config.GiB), unmeasured}
	view.GPUs[1].Processes = []machine.Process{process(10, "ada", 4*config.GiB), contained}
	view.GPUs[1].Claims = []machine.Claim{{ID: "c", User: "bob"}}
	view.Waiters = []machine.Waiter{{User: "cy", JobID: config.Known(3)}}

	var got []string
	for _, u := range Users(0, Machine{View: view}) {
		got = append(got, fmt.Sprintf("%s own=%t %d %v memory=%s util=%s ram=%s claims=%s waiting=%d",
			u.Name, u.Own, u.Processes, u.GPUs, u.Memory.Spell(size), u.Util.Spell(percent), u.RAM.Spell(size), u.Claims.Spell(size), u.Waiting))
	}
	want := []string{
		"ada own=false 2 [0 1] memory=9G util=>40% ram=2G claims= waiting=0",
		"bob own=false 1 [1] memory=2G util=20% ram=1G claims=24G waiting=0",
		"cy own=true 0 [] memory= util= ram= claims= waiting=1",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWaitersSayWhatTheyNeed(t *testing.T) {
	t.Parallel()
	for want, waiter := range map[string]machine.Waiter{
		"no GPU":                   {},
		"all of 2 GPUs":            {GPUs: 2},
		"8G on GPU 1":              {GPUs: 1, Memory: config.Known(8 * config.GiB), On: []string{"GPU-1"}},
		"all of 1 of the GPUs 0,1": {GPUs: 1, On: []string{"GPU-0", "GPU-1"}},
	} {
		view := twoGPUs()
		waiter.Since = view.Time.Add(-time.Minute)
		view.Waiters = []machine.Waiter{waiter}
		row := Waiters(Machine{View: view})[0]
		if row.Needs != want || row.Waited != time.Minute {
			t.Errorf("it needs %q after %s, want %q after a minute", row.Needs, row.Waited, want)
		}
	}
}
