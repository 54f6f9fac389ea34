package hardware

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// cued is a short work that takes this much at first, and adds the rest at the cue.
func (b *bench) cued(memory, grow config.Bytes) work {
	return work{memory: memory, grow: grow, length: b.beat / 5, duty: 0.2, cued: true}
}

func (b *bench) cue() { b.m.Write("cue", "") }

// addAndAwait queues a cued work, and gives what it saw of the GPU when it began to wait.
func (b *bench) addAndAwait(w work, claim config.Bytes, flags ...string) (id string, used, total config.Bytes) {
	b.Helper()
	id = b.add(w, append(flags, "--mem", claim.Exact(), "--util", "20")...)
	rig.Eventually(b, "job "+id+" waits for its cue", func() bool {
		log := b.m.Try("cotenant", "logs", id).Stdout
		if j := b.show(id); j.State.Ended() {
			b.Fatalf("job %s is %s before its cue: %s\n%s", id, j.State, j.Reason, log)
		}
		_, err := fmt.Sscanf(log, "using %d of %d MiB", &used, &total)
		return err == nil
	})
	return id, used * config.MiB, total * config.MiB
}

// finishCapped waits for a job that must succeed at its first attempt, and under its cap.
func (b *bench) finishCapped(id string) api.Job {
	b.Helper()
	j := b.finish(id)[0]
	if j.Attempts != 1 || j.Cap == nil || !j.Cap.Capped || j.Cap.Refusals+j.Cap.Lapses > 0 {
		b.Errorf("it should have run once, under the cap:\n%s", b.m.Run("show", id))
	}
	return j
}

// sampleSeldom leaves only the cap to see a job grow in time.
func (b *bench) sampleSeldom() { b.m.Configure(strings.Replace(settings, "'200ms'", "'5s'", 1)) }

// capCounts measures what the driver takes beyond the count, for each way to allocate.
func capCounts(b *bench) {
	claim := b.share(0.5)
	taken := claim - contextAllowance
	for _, way := range []way{plain, pooled, mapped} {
		w := b.cued(taken, 0)
		w.way = way
		id, counted, total := b.addAndAwait(w, claim, "--cap", "--retries", "0")
		held := b.heldBy(b.load)
		b.Logf("%-15s took %s: the cap counts %s, and nvidia-smi %s", way, taken.Exact(), counted.Exact(), held.Exact())
		if total != claim {
			b.Errorf("it claims %s, and sees a GPU of %s", claim.Exact(), total.Exact())
		}
		if counted < taken || counted > claim || held < taken || held > claim {
			b.Errorf("both should be between what it took and its claim of %s", claim.Exact())
		}
		b.cue()
		b.finishCapped(id)
		if err := os.Remove(filepath.Join(b.m.Dir, "cue")); err != nil {
			b.Fatal(err)
		}
		b.awaitIdle()
	}
}

// heldBy is nvidia-smi's figure for the process that runs a program.
func (b *bench) heldBy(program string) config.Bytes {
	b.Helper()
	apps := b.ask("--query-compute-apps=pid,used_memory")
	for _, app := range apps {
		executable, _ := os.Readlink("/proc/" + app[0] + "/exe") // another user's is not the load
		mib, err := strconv.Atoi(app[1])
		if executable == program && err == nil {
			return config.Bytes(mib) * config.MiB
		}
	}
	b.Fatalf("nvidia-smi gives no memory for %s: %q", program, apps)
	return 0
}

func capGrows(b *bench) {
	b.sampleSeldom()
	neighbour, _, _ := b.addAndAwait(b.cued(0, 0), b.share(0.25), "--retries", "0")
	id, _, _ := b.addAndAwait(b.cued(0, b.share(0.4)), b.share(0.25), "--cap", "--retries", "0")
	b.cue()
	if claim := b.finishCapped(id).Memory.Value; claim < b.share(0.4) {
		b.Errorf("it took %s, and claims only %s", b.share(0.4), claim)
	}
	b.finish(neighbour)
}

// capRefuses has a job ask for memory that is free, but that its neighbour has claimed and takes later.
func capRefuses(b *bench) {
	b.sampleSeldom()
	neighbour, _, _ := b.addAndAwait(b.cued(0, b.share(0.5)-contextAllowance), b.share(0.5), "--retries", "0")
	claim := b.share(0.3)
	jump := b.share(0.7)
	id := b.add(work{grow: jump, length: b.beat / 5, duty: 0.2}, "--cap", "--mem", claim.Exact(), "--util", "20")
	var first api.Attempt
	rig.Eventually(b, "the first attempt has ended", func() bool {
		history := b.show(id).History
		if len(history) > 0 {
			first = history[0]
		}
		return first.EndedAt.Known
	})
	b.Log(first.Outcome)
	if first.Setback != job.OutOfMemory || first.PeakMemory.Value > claim {
		b.Errorf("it should have been refused within its claim of %s, and its peak was %s", claim, first.PeakMemory.Value)
	}
	b.cue()
	again := b.finish(neighbour, id)[1]
	if raised, shares := again.Memory.Get(); again.Attempts != 2 || shares && raised < jump {
		b.Errorf("its second attempt should have had room for %s:\n%s", jump, b.m.Run("show", id))
	}
}

// capTakesRoomBack has a call wait until the driver has really freed a later job's memory.
func capTakesRoomBack(b *bench) {
	b.sampleSeldom()
	id, _, _ := b.addAndAwait(b.cued(0, b.share(0.7)), b.share(0.25), "--cap", "--retries", "0")
	filling := b.cued(b.share(0.65)-contextAllowance, 0)
	filling.hold = untilKilled
	later, _, _ := b.addAndAwait(filling, b.share(0.65), "--preemptible")
	b.cue()
	b.finishCapped(id)
	if first := b.show(later).History[0]; first.Setback != job.Preempted {
		b.Errorf("the later job should have made way: %+v", first)
	}
}
