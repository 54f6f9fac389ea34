package hardware

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

const (
	// A CUDA context takes a few hundred MiB beside what its process asks for.
	contextAllowance = 800 * config.MiB
	untilKilled      = 10 * time.Minute
)

func readings(b *bench) {
	b.start(work{memory: config.GiB, length: untilKilled})
	var differences, agreed []string
	// The two are read one after the other while the card warms up, so they get several tries to agree.
	if !rig.Poll(func() bool {
		gpu := b.gpu()
		differences, agreed = compare(b, gpu)
		return len(differences) == 0 && gpu.Util.Value >= 90 && gpu.MemoryUsed.Value >= config.GiB
	}) {
		b.Fatalf("under load, cotenant and nvidia-smi never agreed, or the load never showed:\n%s", strings.Join(slices.Concat(differences, agreed), "\n"))
	}
	b.Logf("%s\n%s", strings.Join(agreed, "\n"), b.m.Try("cotenant", "doctor").Stdout)
}

func compare(b *bench, gpu machine.GPU) (differences, agreed []string) {
	note := func(same bool, what string, ours any, theirs string) {
		line := fmt.Sprintf("%-24s cotenant %v, nvidia-smi %s", what, ours, theirs)
		if same {
			agreed = append(agreed, line)
		} else {
			differences = append(differences, line)
		}
	}
	check := func(what string, ours config.Maybe[float64], theirs string, slack float64) {
		number, err := strconv.ParseFloat(theirs, 64)
		shown, _ := ours.MarshalJSON()
		note(ours.Known == (err == nil) && math.Abs(ours.Value-number) <= slack, what, string(shown), theirs)
	}
	mib := func(m config.Maybe[config.Bytes]) config.Maybe[float64] {
		return config.Maybe[float64]{Value: float64(m.Value) / float64(config.MiB), Known: m.Known}
	}
	whole := func(m config.Maybe[int]) config.Maybe[float64] {
		return config.Maybe[float64]{Value: float64(m.Value), Known: m.Known}
	}
	fields := []struct {
		name  string
		ours  config.Maybe[float64]
		slack float64
	}{
		{"memory.total", mib(gpu.MemoryTotal), 1}, {"memory.used", mib(gpu.MemoryUsed), 8}, {"memory.free", mib(gpu.MemoryFree), 8},
		{"utilization.gpu", gpu.Util, 5}, {"temperature.gpu", gpu.Temperature, 2}, {"fan.speed", gpu.Fan, 5},
		{"power.draw", gpu.Power, gpu.Power.Value / 10}, {"enforced.power.limit", gpu.PowerLimit, 1},
		{"clocks.sm", whole(gpu.SMClock), 100}, {"pcie.link.width.current", whole(gpu.PCIeWidth), 0},
	}
	query := "--query-gpu=name"
	for _, field := range fields {
		query += "," + field.name
	}
	row := b.ask(query)[0]
	note(gpu.Name == row[0], "name", gpu.Name, row[0])
	for i, field := range fields {
		check(field.name, field.ours, row[i+1], field.slack)
	}
	for _, app := range b.ask("--query-compute-apps=pid,used_memory") {
		at := slices.IndexFunc(gpu.Processes, func(p machine.Process) bool { return strconv.Itoa(p.PID) == app[0] })
		if at < 0 {
			note(false, "process", "none", app[0])
			continue
		}
		check("memory of PID "+app[0], mib(gpu.Processes[at].Memory), app[1], 8)
	}
	return differences, agreed
}

// lateAllocation runs jobs of which two fit at a time, and which leave the GPU looking free when they start.
func lateAllocation(b *bench) {
	claim := b.share(0.48)
	late := work{delay: b.beat, memory: claim - contextAllowance, length: b.beat / 2, duty: 0.2}

	// The control: without claims, three of them do run out of memory.
	control, complaints := late, make([]string, 3)
	control.hold = 2 * b.beat
	var running sync.WaitGroup
	for i := range complaints {
		command := b.command(control)
		running.Go(func() { complaints[i] = b.m.Try(command[0], command[1:]...).Stderr })
	}
	if running.Wait(); !strings.Contains(strings.Join(complaints, ""), "CUDA_ERROR_OUT_OF_MEMORY") {
		b.Fatalf("three jobs of %s fitted at once, so this scenario would prove nothing: %q", late.memory, complaints)
	}
	b.awaitIdle()

	jobs := b.finish(b.addAtOnce(4, late, "--mem", claim.Exact(), "--util", "20", "--retries", "0")...)
	if most := mostAtOnce(jobs); most != 2 {
		b.Errorf("%d jobs ran at once, and two fit", most)
	}
}

// addAtOnce lets the queue see all the jobs before it starts any.
func (b *bench) addAtOnce(count int, w work, flags ...string) (ids []string) {
	b.m.Run("pause")
	for range count {
		ids = append(ids, b.add(w, flags...))
	}
	b.m.Run("resume")
	return ids
}

func mostAtOnce(jobs []api.Job) (most int) {
	for _, j := range jobs {
		running := 0
		for _, other := range jobs {
			if !other.StartedAt.Value.After(j.StartedAt.Value) && other.EndedAt.Value.After(j.StartedAt.Value) {
				running++
			}
		}
		most = max(most, running)
	}
	return most
}

// overrun has a job grow into memory that its neighbour has claimed and is yet to take.
func overrun(b *bench) {
	honest := b.add(work{delay: 6 * b.beat, memory: b.share(0.6) - contextAllowance, length: b.beat / 2, duty: 0.2},
		"--mem", b.share(0.6).Exact(), "--util", "20", "--retries", "0")
	greedy := b.add(work{grow: b.share(0.6), length: b.beat / 2, duty: 0.2, hold: 6 * b.beat}, "--mem", b.share(0.2).Exact(), "--util", "20")
	b.finish(honest)
	var second api.Job
	rig.Eventually(b, "the job that overran runs again", func() bool { second = b.show(greedy); return second.Attempts >= 2 })
	if claim, shares := second.Memory.Get(); shares && claim < b.share(0.6) {
		b.Errorf("it was seen with %s, and now claims only %s", b.share(0.6), claim)
	}
}

func busyOutsider(b *bench) {
	outsider := b.busy(work{length: untilKilled})
	id := b.add(work{length: b.beat / 2, duty: 0.4}, "--mem", "1G", "--util", "40")
	rig.Eventually(b, "the job says that the GPU is busy", func() bool {
		j := b.show(id)
		if j.State != job.Queued {
			b.Fatalf("the job is %s beside a process that fills the GPU", j.State)
		}
		return strings.Contains(j.Reason, "%")
	})
	b.Log(b.show(id).Reason)
	_ = outsider.Kill()
	b.finish(id)
}

func (b *bench) busy(w work) *os.Process {
	b.Helper()
	process := b.start(w)
	rig.Eventually(b, "the GPU is busy", func() bool { return b.gpu().Util.Value >= 90 })
	return process
}

func findings(b *bench) {
	expect := func(kind string, processes ...*os.Process) {
		b.Helper()
		rig.Eventually(b, "`why` finds "+kind, func() bool { return slices.Contains(b.findingKinds(), kind) })
		for _, process := range processes {
			_ = process.Kill()
		}
		b.awaitIdle()
	}
	first := b.busy(work{length: untilKilled})
	// Heat, the link and the host are as they are. The rest would be a false alarm.
	excused := func(kind string) bool {
		return kind == "throttled" || kind == "device-fault" || kind == "host-pressure"
	}
	if kinds := slices.DeleteFunc(b.findingKinds(), excused); len(kinds) > 0 {
		b.Errorf("one healthy process drew %v", kinds)
	}
	hasGPM := b.gpu("--sample").SMActivity.Known
	expect("time-sliced", first, b.start(work{length: untilKilled}))
	expect("idle-holder", b.start(work{memory: b.share(0.4), hold: untilKilled}))
	if hasGPM {
		expect("low-occupancy", b.busy(work{length: untilKilled, blocks: 1}))
	} else {
		b.Log("low-occupancy was not tried: this card does not report SM activity")
	}
}

func energy(b *bench) {
	if !b.idle.Energy.Known {
		b.Skip("skipped: this card has no energy counter")
	}
	b.m.Run("daemon", "start")
	before := b.gpu()
	id := b.add(work{length: 4 * b.beat})
	// nvidia-smi's power, summed over time, is a second opinion on the counter.
	var summed float64
	for last := before.ReadAt; !b.show(id).State.Ended(); time.Sleep(100 * time.Millisecond) {
		watts, _ := strconv.ParseFloat(b.ask("--query-gpu=power.draw")[0][0], 64)
		summed, last = summed+watts*time.Since(last).Seconds(), time.Now()
	}
	after := b.gpu()
	counted := after.Energy.Value - before.Energy.Value
	// The job is alone, so all is its own but for the idling before it began and after it ended.
	idling := before.Power.Value * after.ReadAt.Sub(before.ReadAt).Seconds()
	var charged float64
	enough := rig.Poll(func() bool { charged = b.finish(id)[0].Energy.Value; return charged >= 0.9*(counted-idling) })
	b.Logf("the job was charged %.0f J; the counter rose by %.0f J; nvidia-smi's power sums to %.0f J", charged, counted, summed)
	if !enough || charged > 1.05*counted || math.Abs(summed-counted) > 0.3*counted {
		b.Error("these should agree")
	}
}

func gainFromSharing(b *bench) {
	light := work{memory: 64 * config.MiB, length: 3 * b.beat / 2, duty: 0.2}
	span := func(shares bool, flags ...string) time.Duration {
		jobs := b.finish(b.addAtOnce(4, light, flags...)...)
		if most := mostAtOnce(jobs); (most > 1) != shares {
			b.Errorf("with the flags %q, %d ran at once", flags, most)
		}
		b.awaitIdle()
		first := slices.MinFunc(jobs, func(x, y api.Job) int { return x.StartedAt.Value.Compare(y.StartedAt.Value) })
		last := slices.MaxFunc(jobs, func(x, y api.Job) int { return x.EndedAt.Value.Compare(y.EndedAt.Value) })
		return last.EndedAt.Value.Sub(first.StartedAt.Value)
	}
	alone, shared := span(false), span(true, "--mem", "1G", "--util", "20")
	gain := alone.Seconds() / shared.Seconds()
	b.Logf("four jobs that each use a fifth of the GPU took %.1f s one by one and %.1f s together: %.1f times as fast", alone.Seconds(), shared.Seconds(), gain)
}
