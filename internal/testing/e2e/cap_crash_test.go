package e2e

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

// Six loops ask for 18G between them, and kill some of their processes. At the end, one process needs all the room.
const cappedLoad = `
for loop in 1 2 3 4 5 6; do
	until [ -e enough ]; do
		timeout -s KILL 0.$((loop * 15)) gpurig job --mem 1000 --grow-to 3000 --grow-at 0.05 --work 0.2 >/dev/null 2>&1
		echo $? >>statuses
	done &
done
wait
gpurig job --mem 11000 --work 0.1`

func TestAKilledDaemonNeitherHangsACappedJobNorLetsItPass(t *testing.T) {
	kills := 3
	if os.Getenv("COTENANT_LONG") == "1" {
		kills = 40
	}
	n := newNight(t, 24576)
	neighbour := n.Run("add", "--mem", "12G", "--util", "10", "--", "gpurig", "job", "--mem", "12288", "--util", "5", "--work", "3600")
	rig.Eventually(t, "the neighbour has its memory", func() bool { return n.show(neighbour).UsedMemory.Value > 1<<30 })
	capped := n.Run("add", "--mem", "1G", "--util", "10", "--cap", "--retries", "0", "--", "sh", "-c", cappedLoad)

	// Nothing here starts a daemon: a supervisor does, while calls wait.
	for range kills {
		n.awaitRefusalAndSuccess()
		n.kill(n.awaitDaemon())
		n.awaitDaemon()
	}
	n.awaitRefusalAndSuccess()
	n.Write("enough", "")
	n.Try("cotenant", "wait", "--timeout", "1m", capped)

	j := n.show(capped)
	if j.State != job.Succeeded || j.Attempts != 1 || !j.Cap.Capped || j.Cap.Lapses > 0 {
		t.Errorf("it is %s after %d attempts (%s), and %+v", j.State, j.Attempts, j.Reason, j.Cap)
	}
	if ooms := n.Stats().OOMs; ooms > 0 {
		t.Errorf("%d calls passed the cap, and found the GPU full", ooms)
	}
}

func (n night) awaitRefusalAndSuccess() {
	n.t.Helper()
	before := len(n.words("statuses"))
	rig.Eventually(n.t, "one process is refused, and one finishes", func() bool {
		since := n.words("statuses")[before:]
		return slices.Contains(since, "0") && slices.Contains(since, "1")
	})
}

func TestACallThatNobodyAnswersGoesThrough(t *testing.T) {
	n := newNight(t, 24576)
	const script = `touch started; until [ -e go ]; do sleep 0.05; done
		gpurig job --mem 8192 --work 0.1 && touch passed
		until [ -e again ]; do sleep 0.05; done; gpurig job --mem 30000`
	id := n.Run("add", "--mem", "1G", "--cap", "--", "sh", "-c", script)
	n.awaitFile("started")
	daemon := n.awaitDaemon()
	rig.Freeze(t, daemon.PID)
	n.Write("go", "")
	n.awaitFile("passed")
	n.check(daemon.Signal(syscall.SIGCONT))

	rig.Eventually(t, "the cap is in force again", func() bool {
		state := n.show(id).Cap
		return state.Capped && state.Lapses == 1
	})
	n.Write("again", "")
	n.Try("cotenant", "wait", id)
	if j := n.show(id); j.Cap.Refusals != 1 || n.Stats().OOMs > 0 {
		t.Errorf("the next call went to the driver: %+v", j.Cap)
	}
}

func TestANewDaemonTakesUpACallThatWaitsForRoom(t *testing.T) {
	n := newNight(t, 24576)
	const polite = `trap 'touch asked; until [ -e saved ]; do sleep 0.05; done; exit 1' TERM
		touch ready; sleep 600 & wait`
	n.Run("add", "--mem", "12G", "--util", "10", "--preemptible", "--grace", "1m", "--", "sh", "-c", polite)
	n.awaitFile("ready")
	id := n.Run("add", "--mem", "4G", "--util", "10", "--cap", "--", "gpurig", "job", "--mem", "18432", "--work", "0.1")
	n.awaitFile("asked")
	n.kill(n.awaitDaemon())
	if j := n.show(id); j.State != job.Running || j.PeakMemory.Value > 1<<30 {
		t.Errorf("while the room is held, it is %s with a peak of %s", j.State, j.PeakMemory.Value)
	}
	n.Write("saved", "")
	n.Run("wait", id)
	if j := n.show(id); j.Attempts != 1 || j.Cap.Lapses > 0 || j.Memory.Value < 18<<30 {
		t.Errorf("it took %d attempts, on a claim of %s: %+v", j.Attempts, j.Memory.Value, j.Cap)
	}
}
