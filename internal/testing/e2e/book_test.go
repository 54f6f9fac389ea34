package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/proc"
	"cotenant/internal/insight/usage"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/internal/testing/rig"
)

func askAs[T any](u tenant, args ...string) (value T) {
	u.t.Helper()
	out, err := u.command(append(args, "--json")...).Output()
	if err == nil {
		err = json.Unmarshal(out, &value)
	}
	if err != nil {
		u.t.Fatalf("user %d: cotenant %s: %v\n%s", u.uid, strings.Join(args, " "), err, out)
	}
	return value
}

// killAndAwaitDaemon runs no command, so it is the guard that starts the next daemon.
func killAndAwaitDaemon(u tenant) {
	u.t.Helper()
	host, _ := os.Hostname()
	paths := config.Paths{State: filepath.Join(u.dir, "hosts", host)}
	pid, _ := instance.PID(paths)
	daemon, found := proc.Find(pid)
	if !found {
		u.t.Fatal("there is no daemon")
	}
	rig.Eventually(u.t, "the daemon has a guard", func() bool {
		children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
		return slices.ContainsFunc(children, func(path string) bool {
			pids, _ := os.ReadFile(path)
			return len(pids) > 0
		})
	})
	if err := daemon.Signal(syscall.SIGKILL); err != nil {
		u.t.Fatal(err)
	}
	rig.Eventually(u.t, "another daemon runs", func() bool {
		next, running := instance.PID(paths)
		return running && next != pid
	})
}

func emptyLedger(m *rig.Machine) { m.Exec("sh", "-c", `rm -f "$COTENANT_LEDGER"/*`) }

func bookingsOn(m *rig.Machine) []machine.Booking {
	return rig.JSON[machine.View](m, "status").Bookings
}

func TestABookingBeginsOnTimeThoughDaemonsDieAndFilesAreDeleted(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	owner := newTenant(t, m, 61001, "")
	colleague := newTenant(t, m, 61002, "")
	booked := askAs[api.BookingReceipt](owner, "book", "--from", "8s", "--for", "1h")
	killAndAwaitDaemon(owner)

	// The colleague would keep the GPU busy for ever, and has waited longer.
	colleague.run("sweep", "--time-limit", "3s", "--param", "n=1..500", "--", "N={n}", "sleep", "0.3")
	colleague.run("add", "--", "sleep", "600")
	owner.run("add", "--not-before", booked.From.Format(time.RFC3339), "--", "true")
	owner.run("wait", "--timeout", "2m")

	t.Logf("the owner's job started %v into the booking", askAs[api.Job](owner, "show", "1").StartedAt.Value.Sub(booked.From))

	killAndAwaitDaemon(colleague)
	rig.Eventually(t, "the colleague is told why", func() bool {
		return strings.HasPrefix(askAs[api.Job](colleague, "show", "501").Reason, "GPU 0 is booked by 61001 until ")
	})
	emptyLedger(m)
	rig.Eventually(t, "the booking is back", func() bool { return len(bookingsOn(m)) == 1 })

	for _, j := range askAs[api.Listing](colleague, "ls", "1-501").Jobs {
		started, ran := j.StartedAt.Get()
		// The last may start 3 s before, and the rest of that time is for the launch.
		if ran && (j.ID == 501 || started.After(booked.From)) {
			t.Errorf("job %d started at %v, and the booking began at %v", j.ID, started, booked.From)
		}
	}
	owner.run("book", "--cancel", "1")
	left := askAs[api.Listing](colleague, "ls", "1").Counts[job.Queued]
	rig.Eventually(t, "the colleague goes on", func() bool { return askAs[api.Listing](colleague, "ls", "1").Counts[job.Queued] < left })
}

func TestTwoUsersRaceForOneBooking(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	users := []tenant{newTenant(t, m, 61001, ""), newTenant(t, m, 61002, "")}
	const rounds = 6
	for round := range rounds {
		said := make([]string, len(users))
		var racing sync.WaitGroup
		for i, u := range users {
			racing.Go(func() {
				out, _ := u.command("book", "--from", fmt.Sprint(1+round, "d"), "--for", "1h").CombinedOutput()
				said[i] = string(out)
			})
		}
		racing.Wait()
		both := strings.Join(said, "")
		if strings.Count(both, " has GPU 0 from ") != 1 || strings.Count(both, "the next free time is") != 1 {
			t.Fatalf("round %d:\n%s", round, both)
		}
	}
	ignored := func(b machine.Booking) bool { return b.Ignored != "" }
	if all := bookingsOn(m); len(all) != rounds || slices.ContainsFunc(all, ignored) {
		t.Errorf("%+v", all)
	}
}

func TestAfterARebootThePublishedBookingWinsAndTheLoserIsTold(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	loser := newTenant(t, m, 61001, "")
	loser.run("book", "--on", "0", "--from", "1h", "--for", "1h")
	loser.run("book", "--on", "1", "--from", "1h", "--for", "1h")
	loser.run("daemon", "stop")
	emptyLedger(m)
	newTenant(t, m, 61002, "").run("book", "--on", "0", "--from", "90m", "--for", "1h")

	said, _ := loser.command("ls").CombinedOutput()
	const told = "your booking 1 (GPU 0) no longer holds: it was out of the ledger, as after a reboot, and now it overlaps a booking that 61002 published first"
	if !strings.Contains(string(said), told) {
		t.Errorf("%s", said)
	}
	all := bookingsOn(m)
	if len(all) != 2 || all[0].User != "61001" || all[1].User != "61002" || all[0].GPUs[0] == all[1].GPUs[0] {
		t.Errorf("%+v", all)
	}
}

func TestAnAbsurdBookingIsIgnoredAndNamed(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	// Its user has rules of their own, which nobody else applies.
	greedy := newTenant(t, m, 61001, "")
	book := greedy.command("book", "--for", "300d")
	book.Env = append(book.Env, "COTENANT_BOOKING_RULES="+m.Write("lax.toml", "max_length = '365d'\nmax_gpu_hours = 10000\n"))
	if out, err := book.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	m.Run("run", "--timeout", "1m", "--", "true")
	m.Run("book", "--for", "1h")
	if listed := m.Run("book"); !strings.Contains(listed, "61001") || !strings.Contains(listed, "ignored: it is longer than 2d") {
		t.Error(listed)
	}
	m.Write("../booking.toml", "max_length = '10m'")
	rig.Eventually(t, "a user is told that new limits have voided their booking", func() bool {
		return strings.Contains(m.Try("cotenant", "ls").Stderr, "your booking 1 (GPU 0) does not count for now: it is longer than 10m")
	})
}

func TestABookingBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	old := rig.Released(t).Binary
	m := rig.New(t, 24576)
	asColleague := func(args ...string) {
		m.Exec("env", slices.Concat([]string{"COTENANT_HOME=" + filepath.Join(m.Dir, "colleague"), old}, args)...)
	}
	m.Run("book", "--for", "1h")
	// It neither sees the booking nor harms it. Its claim still holds, and is warned of.
	asColleague("add", "--", "sleep", "600")
	rig.Eventually(t, "its job has a claim", func() bool { return len(rig.JSON[machine.View](m, "status").GPUs[0].Claims) == 1 })
	asColleague("status")
	if said := m.Try("cotenant", "book", "--from", "2h", "--for", "1h"); !strings.Contains(said.Stderr, "sleep (") {
		t.Errorf("%+v", said)
	}
	if said := m.Try("cotenant", "run", "--timeout", "0", "--", "true"); !strings.Contains(said.Stderr, "GPU 0 is taken by sleep") {
		t.Errorf("%+v", said)
	}
	asColleague("cancel", "1")

	// The owner's queue opens in it too, and has its bookings afterwards.
	m.Run("daemon", "stop")
	m.Exec(old, "wait", "--timeout", "1m", m.Exec(old, "add", "--", "true"))
	m.Exec(old, "daemon", "stop")
	emptyLedger(m)
	m.Run("ls")
	if all := bookingsOn(m); len(all) != 2 {
		t.Errorf("%+v", all)
	}
}

func TestABookingInUseDoesNotLapse(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Start("gpurig", "job", "--work", "600")
	rig.Eventually(t, "the owner computes", func() bool { return len(rig.JSON[machine.View](m, "status").GPUs[0].Processes) == 1 })
	m.Write("../booking.toml", "lapse_after = '8s'")
	booked := rig.JSON[api.BookingReceipt](m, "book", "--for", "1h")
	// Nothing is to happen, so there is nothing to poll for.
	time.Sleep(time.Until(booked.From.Add(10 * time.Second)))
	if all := bookingsOn(m); len(all) != 1 || all[0].Ignored != "" {
		t.Errorf("%+v", all)
	}
}

func TestReportByUserCountsJobsAndOutsiders(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	if said := m.Run("report", "--by", "user"); !strings.Contains(said, "nothing was recorded") {
		t.Error(said)
	}
	worker := newTenant(t, m, 61001, "")
	worker.run("add", "--on", "0", "--", "gpurig", "job", "--util", "90", "--work", "600")
	notebook := m.Command("gpurig", "job", "--mem", "8192", "--work", "0", "--hold", "600")
	notebook.Env = append(slices.Clone(m.Env), "CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=1")
	notebook.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 61002, Gid: 61002}}
	if err := notebook.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = notebook.Wait() }()
	m.Run("daemon", "start")
	rig.Eventually(t, "the history has a job at work and an idle outsider", func() bool {
		byName := map[string]usage.User{}
		for _, user := range rig.JSON[usage.Report](m, "report", "--by", "user", "--since", "7d").Users {
			byName[user.Name] = user
		}
		busy := byName["61001"]
		idle := byName["61002"]
		return busy.Energy.Value > 0 && busy.GPUHours > busy.OutsideHours && idle.OutsideHours > 0 && idle.Idle.Value > busy.Idle.Value
	})
	if csv := m.Run("report", "--by", "user", "--csv"); !strings.HasPrefix(csv, "user,gpu_hours,") || !strings.Contains(csv, "\n61002,") {
		t.Error(csv)
	}
	term := m.Terminal(rig.Window{Columns: 80, Rows: 24})
	term.Await("Report")
	term.Type("7u")
	term.Await("Who used what", "61001", "61002", "was recorded")
	picture(term, "report-by-user")
}

func TestDashboardBooksAndCancels(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576, 49152, 49152)
	asColleague := func(args string) {
		m.Exec("env", append([]string{"COTENANT_HOME=" + filepath.Join(m.Dir, "colleague"), "cotenant"}, strings.Fields(args)...)...)
	}
	asColleague("book --on 0,1 --for 9h")
	asColleague("book --on 2 --from 30h --for 20h")
	asColleague("add --on 3 --time-limit 14h -- sleep 600")
	term := m.Terminal(rig.Window{Columns: 80, Rows: 24})
	term.Await("booked by ")
	picture(term, "bookings-panel")
	term.Type("8")
	term.Await("in force", "has it from")
	term.Type("x")
	term.Await("not your queue's")

	term.Type("b", "12h\r")
	term.Await("is booked by", "--from")
	picture(term, "bookings-form")
	term.Type("\r")
	term.Until("the booking is listed", func(screen string) bool {
		return strings.Contains(screen, "in 8h") && !strings.Contains(screen, "Book GPUs")
	})
	term.Type("]")
	term.Await("x cancel")
	picture(term, "bookings")
	term.Type("x")
	term.Await("Cancel booking 1?")
	term.Type("y")
	rig.Eventually(t, "only the colleague's are left", func() bool { return len(bookingsOn(m)) == 2 })
	term.AwaitGone("in 8h")
}
