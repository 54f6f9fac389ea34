package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

// closures follows whether one card is closed.
type closures struct {
	inForce []ledger.Closure
	// reopened is remembered because a notice can be deleted, while the monitor goes on showing the Xid.
	reopened time.Time
}

// update takes in a reading and the ledger, and returns the closures that the ledger lacks: that of a fault
// in the reading, and those of this user's that were deleted, as logind does at logout.
func (c *closures) update(card monitor.Reading, contents ledger.Contents, uid int, now time.Time) (missing []ledger.Closure) {
	if at := contents.Reopened[card.UUID]; at.After(c.reopened) {
		c.reopened = at
	}
	var known []ledger.Closure
	// The worst Xid may be from before a reopening, and the latest fatal one from after.
	for _, xid := range []config.Maybe[monitor.Xid]{card.WorstXid, card.FatalXid} {
		closure, faulty := closureFor(card, xid.Value)
		if faulty {
			closure.UID = uid
			known = append(known, closure)
		}
	}
	for _, closure := range c.inForce {
		if closure.UID == uid {
			known = append(known, closure)
		}
	}
	c.inForce = nil
	for _, closure := range contents.Closures {
		if closure.GPU == card.UUID && closure.InForce(c.reopened, now) {
			c.inForce = append(c.inForce, closure)
		}
	}
	for _, closure := range known {
		sameFault := func(other ledger.Closure) bool { return other.Cause == closure.Cause && other.Xid == closure.Xid }
		if closure.InForce(c.reopened, now) && !slices.ContainsFunc(c.inForce, sameFault) {
			c.inForce = append(c.inForce, closure)
			missing = append(missing, closure)
		}
	}
	return missing
}

// gravest is the closure that is hardest to cure, and of those the last to expire.
func (c *closures) gravest() (ledger.Closure, bool) {
	if len(c.inForce) == 0 {
		return ledger.Closure{}, false
	}
	gravity := func(closure ledger.Closure) int {
		return slices.Index([]machine.Cure{machine.Reset, machine.Reboot, machine.Replace}, machine.Cure(closure.Cure))
	}
	return slices.MaxFunc(c.inForce, func(a, b ledger.Closure) int {
		return cmp.Or(cmp.Compare(gravity(a), gravity(b)), a.Until.Compare(b.Until))
	}), true
}

// closureFor gives the closure that a card's reading and one of its Xids call for, if any.
func closureFor(card monitor.Reading, xid monitor.Xid) (ledger.Closure, bool) {
	closure := ledger.Closure{GPU: card.UUID}
	switch {
	case card.RemapFailed.Value:
		closure.Cause = string(machine.RemapFailed)
		closure.Cure = string(machine.Replace)
		closure.Since = card.ReadAt
	case xid.Class() >= monitor.XidNeedsReset:
		closure.Cause = string(machine.FatalXid)
		closure.Cure = string(cureFor(xid))
		closure.Xid = xid.Code
		closure.Since = xid.Time
	default:
		return ledger.Closure{}, false
	}
	closure.Until = closure.Since.Add(ledger.LongestClosure)
	return closure, true
}

func cureFor(xid monitor.Xid) machine.Cure {
	if xid.Class() == monitor.XidNeedsReboot {
		return machine.Reboot
	}
	return machine.Reset
}

func (o *Observer) updateClosures(card monitor.Reading, contents ledger.Contents, now time.Time) {
	for _, closure := range o.watches[card.UUID].closures.update(card, contents, o.uid, now) {
		// It holds for this observer anyway, and the next update tries again.
		_ = ledger.CloseGPU(o.paths.Ledger, closure)
	}
}

// cardOf gives a slice's card, or the card itself.
func (o *Observer) cardOf(gpu monitor.GPU) monitor.GPU {
	for _, card := range o.snapshot.GPUs {
		if card.Index == gpu.Index && !card.Slice.Known {
			return card
		}
	}
	return gpu
}

func (o *Observer) closureOf(gpu monitor.GPU) config.Maybe[machine.Closure] {
	closure, closed := o.watchOf(o.cardOf(gpu)).closures.gravest()
	if !closed {
		return config.Maybe[machine.Closure]{}
	}
	return config.Known(machine.Closure{
		Cause: machine.Cause(closure.Cause),
		Xid:   config.Maybe[int]{Value: closure.Xid, Known: closure.Xid > 0},
		Cure:  machine.Cure(closure.Cure),
		By:    userName(closure.UID),
		Since: closure.Since,
		Until: closure.Until,
	})
}

// LetGoOfClosed keeps a source from blocking the reset of a closed card, once no job is on it.
func LetGoOfClosed(source monitor.Source, view machine.View) {
	releaser, can := source.(monitor.Releaser)
	if !can {
		return
	}
	// A faulty card can go on listing a process that has ended, until its reset.
	computes := func(p machine.Process) bool { return !p.Graphics && p.Visible }
	var uuids []string
	for _, card := range view.GPUs {
		// A card's MIG slices share its index.
		inUse := func(gpu machine.GPU) bool {
			return gpu.Index == card.Index && (len(gpu.Claims) > 0 || slices.ContainsFunc(gpu.Processes, computes))
		}
		if card.Closed.Known && !slices.ContainsFunc(view.GPUs, inUse) {
			uuids = append(uuids, card.UUID)
		}
	}
	releaser.ReleaseGPUs(uuids)
}

// ErrNotClosed is what Reopen gives for a GPU that is open already.
var ErrNotClosed = errors.New("it is not closed")

// Reopen opens a closed card for every user, whoever closed it. The name is an index or a UUID in the last snapshot observed.
func (o *Observer) Reopen(name string) error {
	if o.snapshot.Error != "" {
		return errors.New(string(o.snapshot.Error))
	}
	gpu, err := o.find(name)
	if err != nil {
		return err
	}
	card := o.cardOf(gpu)
	o.readLedger()
	switch {
	case o.ledgerErr != nil:
		return o.ledgerErr
	case card.UUID == "":
		return fmt.Errorf("it cannot be read (%s)", card.Error)
	case card.RemapFailed.Value:
		return errors.New("it still reports a failed row remapping, so its memory is faulty: have the card replaced")
	case !o.closureOf(card).Known:
		return ErrNotClosed
	}
	if err := ledger.ReopenGPU(o.paths.Ledger, card.UUID); err != nil {
		return err
	}
	o.readLedger()
	return nil
}
