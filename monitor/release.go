package monitor

import "slices"

// To let go of one card, a source stops all its pollers, shuts the driver down, and starts it again without that card.

// release marks the cards that are not to be read, and takes the others back.
func (ps *pollers) release(uuids []string) {
	for _, p := range ps.all {
		released := p.isAmong(uuids)
		if p.released && !released {
			ps.log.forgetXids(p.latest[0].UUID)
			p.read = false
		}
		p.released = released
	}
}

func (p *poller) isAmong(uuids []string) bool {
	return slices.ContainsFunc(p.latest, func(gpu GPU) bool { return gpu.UUID != "" && slices.Contains(uuids, gpu.UUID) })
}

// holdsReleased is whether starting the driver anew would close a released card.
func (ps *pollers) holdsReleased() bool {
	if !ps.driver.initFlags || ps.driver.users.Load() > 1 {
		return false
	}
	for index, p := range ps.all {
		if p.released && ps.driver.opened[index].Load() {
			return true
		}
	}
	return false
}

// cardsToSkip is nil when no card is released.
func (ps *pollers) cardsToSkip() []bool {
	if ps == nil || !ps.driver.initFlags {
		return nil
	}
	var skip []bool
	for _, p := range ps.all {
		skip = append(skip, p.released)
	}
	if !slices.Contains(skip, true) {
		return nil
	}
	return skip
}

// inherit takes over which card is which, so that a released one is known without being opened.
// If the number of cards has changed, so may their indices.
func (ps *pollers) inherit(earlier *pollers) {
	if earlier == nil || len(earlier.all) != len(ps.all) {
		return
	}
	for index, p := range ps.all {
		p.latest = earlier.all[index].latest
		p.released = earlier.all[index].released
	}
}
