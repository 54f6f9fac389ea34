package ledger

import (
	"slices"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// The most that one entry can say. Writers keep within these too.
const (
	MostCandidates = 8
	MostPeaks      = 128
	MostReminders  = 16
	mostClearings  = 16
	mostGPUs       = 256
	longestText    = 80
	mostMemory     = 1024 * config.TiB
	mostCPUs       = 1e6
	highestXid     = 9999
)

// bound limits everything in a record that another user wrote, so that no sum overflows or goes
// negative and no text acts on a terminal.
func (r *record) bound() {
	r.ID = boundText(r.ID)
	if r.Claim != nil {
		r.Claim.bound()
	}
	if r.Queue != nil {
		r.Queue.bound()
	}
	if r.Closure != nil {
		r.Closure.bound()
	}
	if r.Booking != nil {
		r.Booking.bound()
	}
}

func (c *Claim) bound() {
	c.Name = boundText(c.Name)
	c.GPUs = boundGPUs(c.GPUs)
	c.Memory = within(c.Memory, mostMemory)
	c.Lent = within(c.Lent, c.Memory)
	if c.Growth != nil {
		c.Growth.Stops = firstOf(c.Growth.Stops, mostGPUs)
	}
	c.RAM = within(c.RAM, mostMemory)
	c.Util = within(c.Util, 100)
	c.CPUs = within(c.CPUs, mostCPUs)
	if terms := c.Preemptible; terms != nil {
		terms.Grace = within(terms.Grace, job.LongestPreemptibleGrace)
		terms.Shelter = within(terms.Shelter, job.LongestShelter)
	}
	for gpu, memory := range c.Beside {
		c.Beside[gpu] = within(memory, mostMemory)
	}
}

func (q *Queue) bound() {
	q.Candidates = firstOf(q.Candidates, MostCandidates)
	for i := range q.Candidates {
		q.Candidates[i].bound()
	}
	q.Line.bound()
	q.Peaks = firstOf(q.Peaks, MostPeaks)
	for i := range q.Peaks {
		q.Peaks[i].Memory = within(q.Peaks[i].Memory, mostMemory)
	}
	q.Clearings = firstOf(q.Clearings, mostClearings)
	for i := range q.Clearings {
		c := &q.Clearings[i]
		c.For.bound()
		c.GPUs = boundGPUs(c.GPUs)
		c.Stops = firstOf(c.Stops, mostGPUs)
	}
	q.Reminders = firstOf(q.Reminders, MostReminders)
	for i := range q.Reminders {
		r := &q.Reminders[i]
		r.Name = boundText(r.Name)
		r.GPU = boundText(r.GPU)
		r.Waiter = boundText(r.Waiter)
	}
	if q.Drain != nil {
		q.Drain = new(*q.Drain)
		q.Drain.GPUs = boundGPUs(q.Drain.GPUs)
	}
}

func (c *Candidate) bound() {
	c.Name = boundText(c.Name)
	c.On = boundGPUs(c.On)
	c.GPUs = within(c.GPUs, mostGPUs)
	c.Memory = within(c.Memory, mostMemory)
	c.MemoryPercent = within(c.MemoryPercent, 100)
	c.RAM = within(c.RAM, mostMemory)
	c.Util = within(c.Util, 100)
	c.CPUs = within(c.CPUs, mostCPUs)
	c.TimeLimit = max(c.TimeLimit, 0)
}

func (c *Closure) bound() {
	c.Cause = boundText(c.Cause)
	c.Cure = boundText(c.Cure)
	c.Xid = within(c.Xid, highestXid)
}

func within[T ~int | ~int64 | ~float64](value, most T) T { return min(max(value, 0), most) }

// firstOf gives a copy, so that bounding never changes what its writer holds.
func firstOf[T any](items []T, most int) []T { return slices.Clone(items[:min(len(items), most)]) }

func boundText(s string) string {
	head := s[:min(len(s), 4*longestText)]
	return text.Shorten(text.Clean(head), longestText)
}

func boundGPUs(uuids []string) []string {
	uuids = firstOf(uuids, mostGPUs)
	for i := range uuids {
		uuids[i] = boundText(uuids[i])
	}
	slices.Sort(uuids)
	return slices.Compact(uuids)
}
