package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/internal/testing/rig"
)

// checkpointing saves its work at the stop signal, and then takes its whole grace to leave. It finishes once it may.
const checkpointing = `test -e saved.$COTENANT_JOB_ID && echo resumed
test -e finish.$1 && exit
trap 'touch saved.$COTENANT_JOB_ID' TERM
gpurig job --mem 20000 --work 600 &
echo ready
until test -e finish.$1; do sleep 0.1; done
kill $!`

func (u tenant) output(args ...string) string {
	u.t.Helper()
	out, err := u.command(args...).Output()
	if err != nil {
		u.t.Fatalf("user %d: cotenant %s: %v", u.uid, strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out))
}

func (u tenant) show(id string) (j api.Job) {
	u.t.Helper()
	if err := json.Unmarshal([]byte(u.output("show", "--json", id)), &j); err != nil {
		u.t.Fatal(err)
	}
	return j
}

func (u tenant) killDaemon() {
	u.t.Helper()
	host, _ := os.Hostname()
	rig.Eventually(u.t, "the daemon has been killed", func() bool {
		pid, _ := instance.PID(config.Paths{State: filepath.Join(u.dir, "hosts", host)})
		daemon, found := proc.Find(pid)
		return found && daemon.Signal(syscall.SIGKILL) == nil
	})
}

func awaitFullGPUs(t *testing.T, m *rig.Machine, user string) {
	t.Helper()
	rig.Eventually(t, "every GPU works for "+user, func() bool {
		return !slices.ContainsFunc(rig.JSON[machine.View](m, "status").GPUs, func(gpu machine.GPU) bool {
			return len(gpu.Claims) != 1 || gpu.Claims[0].User != user || gpu.Claims[0].Use.Value == 0
		})
	})
}

// The long form holds starts to the stated times. The short one shares the machine with other tests, and only reports them.
func TestThreeUsersTakeTurns(t *testing.T) {
	t.Parallel()
	const grace = time.Second
	rounds := 1
	long := os.Getenv("COTENANT_LONG") != ""
	if long {
		rounds = 10
	}
	expectWithin := func(what string, took, most time.Duration) {
		t.Logf("%s after %s", what, took)
		if long && took > most {
			t.Errorf("that is more than %s", most)
		}
	}
	m := rig.New(t, 24576, 24576, 24576, 24576)
	filler := newTenant(t, m, 61001, "")
	runner := newTenant(t, m, 61002, "")
	booker := newTenant(t, m, 61003, "")
	booker.run("resume") // so that the start of its daemon takes nothing from the booking's lead
	script := filepath.Join(filler.dir, "train.sh")
	if err := os.WriteFile(script, []byte(checkpointing), 0o644); err != nil {
		t.Fatal(err)
	}
	wholeGPU := []string{"--", "gpurig", "job", "--mem", "20000", "--work", "0.1"}
	for round := range rounds {
		var ids []string
		for range 4 {
			ids = append(ids, filler.output("add", "--preemptible", "--grace", grace.String(), "--", "sh", script, fmt.Sprint(round)))
		}
		awaitFullGPUs(t, m, "61001")

		// No daemon comes back after this, so it is the supervisor that makes way.
		filler.run("daemon", "stop")
		asked := time.Now()
		runner.run(slices.Concat([]string{"run", "--timeout", "2m"}, wholeGPU)...)
		expectWithin("the run had ended", time.Since(asked), grace+2*time.Second+100*time.Millisecond)
		filler.run("resume")
		awaitFullGPUs(t, m, "61001")

		from := time.Now().Add(6 * time.Second).Truncate(time.Second)
		booker.run("book", "--on", "0,1", "--from", from.Format(time.RFC3339), "--for", "10m")
		booked := booker.output(slices.Concat([]string{"add", "--gpus", "2", "--not-before", from.Format(time.RFC3339)}, wholeGPU)...)
		filler.killDaemon()
		booker.killDaemon()
		booker.run("wait", "--timeout", "2m", booked)
		onBooked := booker.show(booked)
		expectWithin("the booked job started", onBooked.StartedAt.Value.Sub(from), time.Second)
		if !slices.Equal(onBooked.GPUs, []int{0, 1}) {
			t.Errorf("the booked job ran on %v", onBooked.GPUs)
		}
		booker.run("book", "--cancel", fmt.Sprint(round+1))

		if err := os.WriteFile(filepath.Join(filler.dir, fmt.Sprint("finish.", round)), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		filler.run(slices.Concat([]string{"wait", "--timeout", "2m"}, ids)...)
		expectResumed(filler, ids)
	}
	if stats := m.Stats(); stats.OOMs > 0 {
		t.Errorf("%+v", stats)
	}
}

// expectResumed wants one stop for the run, and one on each booked GPU.
func expectResumed(u tenant, ids []string) {
	u.t.Helper()
	var outcomes []string
	for _, id := range ids {
		j := u.show(id)
		for _, attempt := range j.History[:len(j.History)-1] {
			outcomes = append(outcomes, attempt.Outcome)
		}
		resumed := strings.Contains(u.output("logs", id), "resumed")
		if j.State != job.Succeeded || resumed != (j.Attempts > 1) {
			u.t.Errorf("job %s is %s after %d attempts; resumed: %t", id, j.State, j.Attempts, resumed)
		}
	}
	slices.Sort(outcomes)
	const forBooking = "it made way: 61003 has booked its GPU"
	if want := []string{forBooking, forBooking, "it made way: gpurig (61002) needed the room"}; !slices.Equal(outcomes, want) {
		u.t.Errorf("the stops were %q", outcomes)
	}
}
