package foreground

import (
	"context"
	"os"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/text"
	"cotenant/internal/runner"
)

// A Claim is room that this process keeps for a child or a client. It must be left or released.
type Claim struct {
	// Grant has no entry in the ledger when the claim is borrowed.
	Grant *admit.Grant

	admitter *Admitter
	overruns chan runner.Overrun
	wanted   chan string

	// These are guarded by the admitter's lock.
	tracker runner.Tracker
	// teaches is set while what it uses becomes the lesson for like jobs.
	teaches bool
	// willShare is set while it has whole GPUs only because its needs are not known yet.
	willShare bool
	overran   bool
}

func (a *Admitter) newClaim(grant *admit.Grant) *Claim {
	return &Claim{Grant: grant, admitter: a, overruns: make(chan runner.Overrun, 1), wanted: make(chan string, 1)}
}

// Where is "GPU 0", "GPUs 0 and 1" or "no GPU".
func (c *Claim) Where() string {
	var labels []string
	for _, device := range c.Grant.Devices {
		labels = append(labels, device.Label)
	}
	switch len(labels) {
	case 0:
		return "no GPU"
	case 1:
		return "GPU " + labels[0]
	}
	return "GPUs " + text.List(labels)
}

// Borrowed reports whether it is a part of the claim of the job that this process runs in.
func (c *Claim) Borrowed() bool { return c.Grant.Claim == nil }

// File keeps the claim alive in whoever inherits it. It is nil when the claim is borrowed, and valid until Keep.
func (c *Claim) File() *os.File {
	if c.Borrowed() {
		return nil
	}
	return c.Grant.Claim.File()
}

// Overruns tells, once, that its processes have outgrown it at a neighbour's cost.
func (c *Claim) Overruns() <-chan runner.Overrun { return c.overruns }

// Wanted tells why a preemptible claim must be given up.
func (c *Claim) Wanted() <-chan string { return c.wanted }

// Keep gives the claim to the command at pid, and keeps it in the ledger. Like jobs learn from what the command uses.
func (c *Claim) Keep(pid int) { c.keep(pid, true) }

func (c *Claim) keep(pid int, teaches bool) {
	if c.Borrowed() {
		return
	}
	_ = c.Grant.Claim.SetPID(pid) // without it the claim counts in full, on top of what is used
	a := c.admitter
	a.mu.Lock()
	defer a.mu.Unlock()
	c.teaches = teaches
	c.willShare = a.Spec.Memory.Auto && c.Grant.Memory == 0
	c.tracker = runner.Tracker{
		ClaimID: c.Grant.Claim.ID(),
		UUIDs:   c.Grant.UUIDs(),
		Memory:  c.Grant.Memory,
		Started: time.Now(),
		First:   c.willShare,
		Cap:     c.tracker.Cap,
	}
	a.claims[c] = true
	c.tracker.Cap.Watch(context.Background(), a.source.Refresh)
}

// track follows the snapshot that the admitter has just observed.
func (c *Claim) track() {
	a := c.admitter
	c.tracker.Observe(a.meter)
	c.answerCalls()
	if c.tracker.Overrun.Known && !c.overran {
		c.overran = true
		c.overruns <- c.tracker.Overrun.Value
	}
	why := a.meter.WhyMakeWay(c.tracker.ClaimID)
	if why != "" && len(c.wanted) == 0 {
		c.wanted <- why
	}
	seen, news := c.tracker.NewObservation()
	if !news {
		return
	}
	c.teach(seen)
	if c.willShare {
		c.willShare = false
		lesson, known := a.book.Recall(a.kind)
		if known {
			_, _ = c.tracker.Share(a.meter, lesson.Claim) // else it keeps the whole, which is safe
		}
	}
}

func (c *Claim) teach(seen learn.Observation) {
	if !c.teaches {
		return
	}
	a := c.admitter
	err := a.book.Record(a.kind, seen)
	if err != nil && a.Spec.Memory.Auto {
		c.teaches = false
		go a.remark("cannot remember what it used, for --mem auto: " + err.Error())
	}
}

// Leave lets go of this process's copy. The claim ends now, or else with the last process that inherited its File.
func (c *Claim) Leave(succeeded bool) {
	if c.Borrowed() {
		return
	}
	a := c.admitter
	a.mu.Lock()
	delete(a.claims, c)
	c.tracker.CloseCap()
	seen, measured := c.tracker.FinalObservation(succeeded)
	if measured {
		c.teach(seen)
	}
	a.mu.Unlock()
	c.Grant.Claim.Close()
	// Reading removes an entry that nobody holds, which is what waiters look out for.
	_, _ = ledger.NewReader(a.paths.Ledger).Read()
}

// Release ends the claim, whoever has inherited it.
func (c *Claim) Release() {
	if !c.Borrowed() {
		c.Grant.Claim.Release()
		c.Leave(false)
	}
}
