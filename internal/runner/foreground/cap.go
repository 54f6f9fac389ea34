package foreground

import (
	"context"
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/runner"
	"cotenant/internal/runner/memcap"
	"cotenant/internal/runner/memcap/library"
)

// FindCapLibrary comes before any claim is taken, since the library may have to be built.
func (a *Admitter) FindCapLibrary() {
	for _, said := range a.Spec.CapRemarks() {
		a.remark(said)
	}
	if !a.Spec.WantsCap(a.capsByDefault) || a.Spec.WhyNoCap() != "" {
		return
	}
	var err error
	a.library, err = library.Path(context.Background())
	if err != nil {
		a.remark("it will not be capped: " + err.Error())
	}
}

// Cap puts a cap on the claim if the job wants one. It comes before the start of the command, and once.
func (c *Claim) Cap() runner.Preload {
	a := c.admitter
	if a.library == "" || c.Borrowed() {
		return runner.Preload{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	c.tracker.Cap = runner.NewCap(&a.Spec, c.Grant)
	c.remarkIfUncapped()
	address := memcap.Address(c.tracker.Cap.Record.Counter)
	if address == "" {
		return runner.Preload{}
	}
	return runner.Preload{Library: a.library, Counter: address}
}

// answerCalls is called with the admitter's lock held. Only preemptible jobs make way, since nothing is tried beside this claim.
func (c *Claim) answerCalls() {
	a := c.admitter
	c.tracker.AnswerCalls(a.meter, func() admit.GrowthRequest { return admit.GrowthRequest{} })
	if c.tracker.Cap.Waits() {
		time.AfterFunc(runner.AskAgainAfter, a.source.Refresh)
	}
	c.remarkIfUncapped()
}

// remarkIfUncapped speaks once for all of an admitter's claims.
func (c *Claim) remarkIfUncapped() {
	a := c.admitter
	why := c.tracker.Cap.Record.Off
	if why != "" && !a.saidUncapped {
		a.saidUncapped = true
		go a.remark("it is not capped: " + why)
	}
}

// FatalRefusal gives the refusal that its command, which has just failed, did not get over, if a larger claim would have done.
// aloud says that the command's last words were about memory. It comes before Leave.
func (c *Claim) FatalRefusal(aloud bool) (refusal runner.Refusal, claim config.Bytes, fatal bool) {
	a := c.admitter
	a.mu.Lock()
	defer a.mu.Unlock()
	refusal, fatal = c.tracker.Cap.FatalRefusal(time.Now(), aloud)
	if !fatal || refusal.Need > a.meter.Largest(a.Spec) {
		return runner.Refusal{}, 0, false
	}
	c.tracker.Usage.Peak = config.Known(max(c.tracker.Usage.Peak.Value, refusal.Need)) // for like jobs to learn
	return refusal, learn.Claim(refusal.Need), true
}

func (a *Admitter) remarkOnRefusal(claim *Claim, result Result) {
	if result.Kind != runner.Finished || result.Succeeded() {
		return
	}
	refusal, enough, fatal := claim.FatalRefusal(false)
	if fatal {
		a.remark(fmt.Sprintf("%s: give it --mem %s or more", refusal, enough))
	}
}
