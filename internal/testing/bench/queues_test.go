package bench

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func adding(q queuer) func() { return func() { q.add("true") } }

func BenchmarkAddAndList(b *testing.B) {
	empty, long, longest := cotenant(b, 1), cotenant(b, 1), cotenant(b, 1)
	emptyPueue, longPueue := pueue(b, 1, 0), pueue(b, 1, 5000)
	for _, q := range []queuer{empty, long, longest, emptyPueue} {
		q.block()
	}
	long.fill(5000)
	longest.fill(50_000)

	ls := medians(7, func() { long.Run("ls") }, func() { longPueue.Exec("pueue", "status") })
	// pueue rewrites all of its state for each job, and the next sync of any other program would wait for that.
	add := append(medians(31, adding(empty), adding(emptyPueue), adding(long), adding(longest)), medians(31, adding(longPueue))...)
	compare("`add`, empty queue", milliseconds(add[0]), "pueue", milliseconds(add[1]), 3)
	compare("`add`, 5,000 queued", milliseconds(add[2]), "pueue", milliseconds(add[4]), 1.0/5)
	// Two runs of the same differ by up to a tenth.
	compare("`add`, 50,000 queued", milliseconds(add[3]), "itself with 5,000:", milliseconds(add[2]), 1.1)
	compare("`ls`, 5,000 jobs", milliseconds(ls[0]), "pueue", milliseconds(ls[1]), 1.0/10)

	cpu, usage := atRest(longest.Machine, rig.JSON[api.Status](longest.Machine, "daemon", "status").PID)
	bound("the daemon, with 50,000 waiting", cpu, 1)
	bound("its resident memory", figure{usage.Resident * 1.048576, "MB"}, 100)
}

func BenchmarkManyKinds(b *testing.B) {
	q := cotenant(b, 1)
	q.block()
	q.fill(50_000, "--mem", "auto")
	cpu, _ := atRest(q.Machine, rig.JSON[api.Status](q.Machine, "daemon", "status").PID)
	bound("the daemon, with 50,000 distinct `--mem auto` kinds waiting", cpu, 1)
}

func BenchmarkGap(b *testing.B) {
	gap := func(q queuer) figure {
		unblock := q.block()
		stamp := q.Write("stamp", "#!/bin/sh\nexec date +%s%N >> stamps\n")
		for range 41 {
			q.add(stamp)
		}
		unblock()
		q.wait()
		var gaps []time.Duration
		var previous int
		for i, line := range strings.Fields(q.Exec("cat", "stamps")) {
			now, _ := strconv.Atoi(line)
			if i > 0 {
				gaps = append(gaps, time.Duration(now-previous))
			}
			previous = now
		}
		return milliseconds(median(gaps))
	}
	ours := gap(cotenant(b, 1))
	compare("from a job's end to the next one's start", ours, "pueue", gap(pueue(b, 1, 0)), 1.0/4)
	compare("", ours, "task-spooler", gap(taskSpooler(b, 1)), 0)
}

func BenchmarkManyShortJobs(b *testing.B) {
	const jobs = 500
	run := func(q queuer) (queuedFirst, asTheyCome figure) {
		addAll := func() {
			q.Exec("sh", append([]string{"-c", `for i in $(seq ` + strconv.Itoa(jobs) + `); do "$@" true; done`, "sh"}, q.adding...)...)
		}
		asTheyCome = seconds(timed(func() { addAll(); q.wait() }))
		unblock := q.block()
		addAll()
		return seconds(timed(func() { unblock(); q.wait() })), asTheyCome
	}
	ours, oursAdding := run(cotenant(b, 4))
	spooler, spoolerAdding := run(taskSpooler(b, 4))
	theirs, theirsAdding := run(pueue(b, 4, 0))
	compare("500 × `true` on 4 GPUs, queued first", ours, "task-spooler", spooler, 6)
	compare("", ours, "pueue", theirs, 1.0/10)
	compare("the same, with the 500 `add`s", oursAdding, "task-spooler", spoolerAdding, 6)
	compare("", oursAdding, "pueue", theirsAdding, 1.0/10)
}

func BenchmarkSupervisor(b *testing.B) {
	q := cotenant(b, 1)
	q.add("sh", "-c", "echo $PPID > supervisor; while echo a line of progress; do sleep 0.1; done")
	pid, _ := strconv.Atoi(q.Exec("sh", "-c", "until test -s supervisor; do sleep 0.05; done; cat supervisor"))
	_, usage := atRest(q.Machine, pid)
	bound("a supervisor's private memory", figure{usage.Private * 1.048576, "MB"}, 3)
}

func BenchmarkSweep(b *testing.B) {
	q := cotenant(b, 1)
	q.block()
	bound("queueing a sweep of 10,000", seconds(timed(func() { q.Run("sweep", "--param", "seed=1..10000", "--", "true", "{seed}") })), 2)
}

func BenchmarkAdmission(b *testing.B) {
	q := cotenant(b, 2)
	for range 8 {
		q.Run("add", "--mem", "2G", "--util", "5", "--", "sleep", "600")
	}
	times := medians(31,
		func() { q.Run("version") },
		func() { q.Run("reserve", "--mem", "1G", "--util", "5") },
		func() { q.Run("wait", q.Run("add", "--mem", "1G", "--util", "5", "--", "true")) },
	)
	peerTable.add("starting the binary (`version`)", milliseconds(times[0]).String(), "", "", "")
	peerTable.add("one admission through the ledger (`reserve`), beyond that", milliseconds(times[1]-times[0]).String(), "", "", "")
	peerTable.add("one through the daemon (`add`, `true`, `wait`), beyond two starts", milliseconds(times[2]-2*times[0]).String(), "", "", "")
}
