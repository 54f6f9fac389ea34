package admit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/ledger"
	"cotenant/scheduler"
)

// An Amendment is what a user wants of a running job's claim.
type Amendment struct {
	// Memory is unknown to leave it as it is.
	Memory    config.Maybe[config.Memory]
	TimeLimit time.Duration
}

// Amended is a claim after a change.
type Amended struct {
	// Memory is 0 for whole GPUs.
	Memory config.Bytes
	// Undo puts the claim back as it was.
	Undo func()
}

// Amend changes one of this queue's claims. Its errors are for the user to read.
func (g *Gate) Amend(claimID string, wanted Amendment) (Amended, error) {
	g.readLedger()
	known := g.book.byID[claimID]
	if known == nil || !known.current() || known.PID == 0 {
		return Amended{}, errors.New("it is just starting or ending, so try again in a moment")
	}
	before := known.Claim
	after, err := g.amended(before, wanted)
	if err != nil {
		return Amended{}, err
	}
	if err := g.replace(after); err != nil {
		return Amended{}, fmt.Errorf("its claim cannot be changed: %w", err)
	}
	undo := func() { _ = g.replace(before) } // if the ledger fails now, the error that led here has said so
	// As with a new claim, it is written first and checked afterwards. Of two that race, at least one then sees the other.
	grows := !before.Whole && (after.Whole || after.Kept() > before.Kept())
	if grows {
		if err := g.checkRoomFor(&after); err != nil {
			undo()
			return Amended{}, err
		}
	}
	return Amended{Memory: after.Kept(), Undo: undo}, nil
}

func (g *Gate) replace(claim ledger.Claim) error {
	err := g.reader.Amend(claim.ID, func(c *ledger.Claim) { *c = claim })
	g.readLedger()
	return err
}

func (o *Observer) amended(claim ledger.Claim, wanted Amendment) (ledger.Claim, error) {
	if wanted.TimeLimit != claim.TimeLimit() {
		if err := o.checkTimeLimit(&claim, wanted.TimeLimit); err != nil {
			return claim, err
		}
		claim.Deadline = time.Time{}
		if wanted.TimeLimit > 0 {
			claim.Deadline = claim.Since.Add(wanted.TimeLimit)
		}
	}
	memory, setsMemory := wanted.Memory.Get()
	if !setsMemory || len(claim.GPUs) == 0 {
		return claim, nil
	}
	if memory.Auto {
		return claim, errors.New("give its --mem as a size, a percentage or whole")
	}
	if claim.Growth != nil {
		return claim, errors.New("room is being made for it, so try again in a moment")
	}
	claim.Trial = false
	claim.Lent = 0
	claim.Whole = memory.Whole()
	claim.Memory = memory.Bytes
	return claim, o.fitMemory(&claim, memory.Percent)
}

func (o *Observer) checkTimeLimit(claim *ledger.Claim, limit time.Duration) error {
	if !claim.FollowsDeadline {
		return errors.New("an earlier release started it, and keeps its time limit: to change that, first `cotenant requeue --hold` it")
	}
	lengthens := claim.TimeLimit() > 0 && (limit == 0 || limit > claim.TimeLimit())
	if !lengthens || claim.Preemptible != nil {
		return nil
	}
	for _, b := range o.bookings.judged {
		counts := b.KeepsOff() && b.Until.After(claim.Deadline) && !o.owns(b.Owner, b.Queue)
		onItsGPU := slices.ContainsFunc(claim.GPUs, func(gpu string) bool { return slices.Contains(b.GPUs, gpu) })
		if counts && onItsGPU && (limit == 0 || claim.Since.Add(limit).After(b.From)) {
			return fmt.Errorf("%s has booked its GPU from %s, so its time limit must end by then", userName(b.UID), o.SpellTime(b.From))
		}
	}
	return nil
}

// fitMemory takes a percentage of the claim's smallest GPU, and refuses a size that is below its use or above a GPU's.
func (o *Observer) fitMemory(claim *ledger.Claim, percent float64) error {
	if claim.Whole {
		return nil
	}
	size := config.Bytes(0)
	var use config.Bytes
	for _, gpu := range o.devices() {
		if !slices.Contains(claim.GPUs, gpu.UUID) {
			continue
		}
		offered := o.besideDesktop(gpu) - o.settings.Admission.Headroom
		if size == 0 || offered < size {
			size = offered
		}
		use = max(use, o.watchOf(gpu).useOf(claim.ID))
	}
	if percent > 0 {
		claim.Memory = max(1, config.Bytes(float64(size)*percent/100))
	}
	switch {
	case size <= 0:
		return errors.New("its GPU cannot be read now")
	case claim.Memory > size:
		return fmt.Errorf("its GPU offers %s: give less, or whole", size)
	case claim.Memory < use:
		return fmt.Errorf("it uses %s, so its --mem cannot be less", use)
	}
	return nil
}

func (w *watch) useOf(claimID string) config.Bytes {
	for _, s := range w.account.claims {
		if s.claim.ID == claimID {
			return s.use()
		}
	}
	return 0
}

// checkRoomFor says why a claim that has grown does not fit beside the others.
func (o *Observer) checkRoomFor(claim *ledger.Claim) error {
	if o.ledgerErr != nil {
		return o.ledgerErr
	}
	for _, gpu := range o.devices() {
		if !slices.Contains(claim.GPUs, gpu.UUID) {
			continue
		}
		others := o.plannerGPU(gpu, claim.ID)
		others.Free += o.watchOf(gpu).useOf(claim.ID)
		room := scheduler.Room(others, o.settings.Admission)
		rules := o.settings.Admission
		alone := len(others.Claims) == 0 && room >= o.besideDesktop(gpu)-rules.Headroom-rules.IdleMemory
		if claim.Memory > room || claim.Whole && !alone {
			return fmt.Errorf("others leave it room for %s on GPU %s", room, gpu.Label())
		}
	}
	return nil
}

// enough is a claim that would do for a job that has settled, or else zero.
func (m *meter) enough() config.Bytes {
	if !m.Settled || m.Peak.Value == 0 {
		return 0
	}
	return learn.Claim(m.Peak.Value)
}
