package workers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cotenant/config"
)

// A place is given up after this many of its workers in a row end before they read a task. More may be killed from
// outside, which is seldom their fault.
const mostFailedStarts, mostKilledStarts = 3, 20

// It is given up too after this many different tasks in a row kill their workers. The first number holds
// until some worker has shown that the command can work.
const mostDeathsUnproven, mostDeaths = 10, 100

// A place is the GPUs of one or more workers, and how those have fared.
type place struct {
	uuids []string

	answered                             bool
	failedStarts, killedStarts, deadlyIn int // in a row
	last                                 death
	reported                             bool
}

func (p *place) noteResult(workersFirst bool) {
	p.answered = true
	p.deadlyIn = 0
	if workersFirst {
		p.failedStarts = 0
		p.killedStarts = 0
	}
}

// places keep one bad GPU from failing the run, and a command that cannot work from failing every task.
type places struct {
	byUUIDs    map[string]*place
	mostDeaths config.Maybe[int] // the user's own limit; 0 for none
}

func (ps *places) of(uuids []string) *place {
	key := strings.Join(uuids, ",")
	if ps.byUUIDs[key] == nil {
		ps.byUUIDs[key] = &place{uuids: uuids}
	}
	return ps.byUUIDs[key]
}

func (ps *places) noteDeath(p *place, d death, proven, tasksFirst bool) {
	if proven {
		p.failedStarts = 0
		p.killedStarts = 0 // others may have failed for want of the memory that it held
	}
	switch {
	case d.hadTask && tasksFirst:
		p.deadlyIn++
	case d.hadTask || proven:
		return
	case d.fromOutside:
		p.killedStarts++
	default:
		p.failedStarts++
	}
	p.last = d
}

func (ps *places) givenUp(p *place) bool {
	limit := mostDeathsUnproven
	for _, other := range ps.byUUIDs {
		if other.answered {
			limit = mostDeaths
		}
	}
	limit = ps.mostDeaths.Or(limit)
	return p.cannotStart() || (limit > 0 && p.deadlyIn >= limit)
}

func (p *place) cannotStart() bool {
	return p.failedStarts >= mostFailedStarts || p.killedStarts >= mostKilledStarts
}

// bad lists the places that are given up, and tells whether any other is known to work.
func (ps *places) bad() (bad []*place, anyGood bool) {
	for _, key := range slices.Sorted(maps.Keys(ps.byUUIDs)) {
		if p := ps.byUUIDs[key]; ps.givenUp(p) {
			bad = append(bad, p)
		} else if p.answered {
			anyGood = true
		}
	}
	return bad, anyGood
}

// complaint says why a place was given up, with the telling lines of its last worker's log.
func (p *place) complaint() string {
	said := fmt.Sprintf("workers on %s cannot start: the last %s before it read a task", p.last.where, p.last.how)
	if !p.cannotStart() {
		said = fmt.Sprintf("%d tasks in a row killed their workers on %s (--max-deaths 0 goes on regardless): the last %s", p.deadlyIn, p.last.where, p.last.how)
	}
	if len(p.last.telling) == 0 {
		return said + ", and printed nothing"
	}
	return said + ". From " + p.last.log + ":\n  " + strings.Join(p.last.telling, "\n  ")
}
