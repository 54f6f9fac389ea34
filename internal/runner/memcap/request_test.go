package memcap

import (
	"slices"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

func TestACallWaitsUntilTheLimitIsRaisedEnough(t *testing.T) {
	t.Parallel()
	j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib})
	p := j.open()
	p.begin("cuMemAlloc_v2", output, 4*gib)
	request := j.awaitRequest()
	if request.Size != 4*gib || request.Need != ContextSize+4*gib {
		t.Fatalf("the request is %+v", request)
	}
	used := j.SetLimit(request.Need - 1)
	if used != ContextSize || !slices.Equal(j.Pending(), []Request{request}) {
		t.Fatalf("with a byte too little, %s is used and %+v wait", used, j.Pending())
	}
	j.SetLimit(request.Need)
	p.finish(success)
	j.expectCount(p, 4*gib)

	// A late answer does not fall on the next call.
	p.begin("cuMemAlloc_v2", output, gib)
	next := j.awaitRequest()
	j.Refuse(request)
	j.SetLimit(next.Need)
	p.finish(success)
	if j.Read().Refusals != 0 {
		t.Errorf("%+v", j.Read())
	}
}

func TestALowerLimitTakesNothingAway(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: 8 * gib})
	p := j.open()
	address := p.do("cuMemAlloc_v2", output, 4*gib)
	used := j.SetLimit(2 * gib)
	if used != ContextSize+4*gib {
		t.Errorf("%s is used", used)
	}
	p.expect(outOfMemory, "cuMemAlloc_v2", output, 1)
	p.do("cuMemFree_v2", address)
	p.do("cuMemAlloc_v2", output, gib)
}

func TestAWaitingCallTakesWhatASiblingLeaves(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*puppet, uint64){
		"free": freeWith("cuMemFree_v2"),
		"exit": func(p *puppet, _ uint64) { p.send("exit") }, // it stays a zombie
		"kill": func(p *puppet, _ uint64) { p.kill() },
		"exec": func(p *puppet, _ uint64) { p.ask("exec") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, addressSanitised, 4*gib, Options{Limit: 4 * gib})
			sibling := j.open()
			p := j.open()
			address := sibling.do("cuMemAlloc_v2", output, 3*gib)
			p.begin("cuMemAlloc_v2", output, 3*gib)
			request := j.awaitRequest()
			leave(sibling, address)
			if name == "kill" {
				j.Refuse(request) // it was decided before there was room
			}
			p.finish(success)
			j.expectUsed(p.taken())
		})
	}
}

func TestAKilledCallWaitsNoMore(t *testing.T) {
	t.Parallel()
	j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib})
	p := j.open()
	p.begin("cuMemAlloc_v2", output, gib)
	j.awaitRequest()
	p.kill()
	j.open()
	j.expectUsed(ContextSize)
	if len(j.Pending()) > 0 {
		t.Errorf("%+v wait", j.Pending())
	}
}

func TestAForkedChildCountsForItself(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: 4 * gib})
	p := j.start()
	p.function("cuMemAlloc_v2")
	p.ask("fork")
	p.openContext()
	p.do("cuMemAlloc_v2", output, gib)
	j.expectUsed(ContextSize + gib)
	p.ask("exit")
	j.expectUsed(0)

	p.openContext()
	address := p.do("cuMemAlloc_v2", output, gib)
	ways["async"].try(p, success)
	p.ask("fork")
	p.expect(notInitialized, "cuMemFree_v2", address)
	j.expectUsed(ContextSize + 2*gib)

	// The child lives on, and keeps none of its parent's count. At its exit, LeakSanitizer must find nothing.
	must(t, p.cmd.Process.Kill())
	rig.Eventually(t, "the count is given back", func() bool { return j.Read().Used == 0 })
	p.expect(notInitialized, "cuInit", 0)
}

func TestAnotherProcessTakesOverTheAnswering(t *testing.T) {
	t.Parallel()
	j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib})
	p := j.open()
	p.begin("cuMemAlloc_v2", output, gib)
	request := j.awaitRequest()
	j.Close()

	successor, err := Open(j.Address())
	must(t, err)
	defer successor.Close()
	if !slices.Equal(successor.Pending(), []Request{request}) {
		t.Fatalf("%+v wait, want %+v", successor.Pending(), request)
	}
	go refuseAll(t.Context(), successor)
	p.finish(outOfMemory)
}

func TestACallThatNobodyAnswersPassesThrough(t *testing.T) {
	t.Parallel()
	j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib, Patience: 50 * time.Millisecond})
	p := j.open()
	first := p.do("cuMemAlloc_v2", output, gib)

	// The next one does not even ask.
	rings := j.shared.doorbell.Load()
	p.do("cuMemAlloc_v2", output, gib)
	reading := j.Read()
	if reading.Problem != Unanswered || reading.Lapses != 1 || reading.Used != ContextSize+2*gib || j.shared.doorbell.Load() != rings {
		t.Fatalf("%+v", reading)
	}

	j.Resume()
	p.do("cuMemFree_v2", first)
	j.expectCount(p, gib)
	p.do("cuMemAlloc_v2", output, gib)
	if j.Read().Lapses != 2 {
		t.Errorf("it did not ask again: %+v", j.Read())
	}
}

func TestAProlongedCallOutwaitsThePatience(t *testing.T) {
	t.Parallel()
	const patience = 2 * time.Second
	j := newJob(t, plain, 24*gib, Options{Limit: gib, Patience: patience})
	p := j.open()
	p.begin("cuMemAlloc_v2", output, gib)
	request := j.awaitRequest()
	j.Prolong(request, time.Minute)
	time.Sleep(patience * 5 / 4)
	j.Refuse(request)
	p.finish(outOfMemory)
}

func TestGrantsThatNeverHelpDoNotHoldACall(t *testing.T) {
	t.Parallel()
	j := newJob(t, plain, 24*gib, Options{Limit: gib})
	go j.Watch(t.Context(), func() {
		for _, request := range j.Pending() {
			j.use(func(shared *layout) { shared.answer(request, stateGranted) })
		}
	})
	j.open().do("cuMemAlloc_v2", output, gib)
	j.expectProblem(Unanswered)
}
