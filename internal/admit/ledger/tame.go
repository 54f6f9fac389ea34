package ledger

import (
	"slices"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// The most that one entry can say. Writers keep within these too.
const (
	MostCandidates = 8
	MostPeaks      = 128
	mostGPUs       = 256
	longestText    = 80
	mostMemory     = 1024 * config.TiB
	mostCPUs       = 1e6
)

// tamed bounds everything in a record that another user wrote, so that no sum overflows or goes
// negative and no text acts on a terminal.
func (r record) tamed() record {
	r.ID = tameText(r.ID)
	if c := r.Claim; c != nil {
		c.Name, c.GPUs = tameText(c.Name), tameGPUs(c.GPUs)
		c.Memory, c.RAM = within(c.Memory, mostMemory), within(c.RAM, mostMemory)
		c.Util, c.CPUs = within(c.Util, 100), within(c.CPUs, mostCPUs)
		for gpu, memory := range c.Beside {
			c.Beside[gpu] = within(memory, mostMemory)
		}
	}
	if q := r.Queue; q != nil {
		q.Candidates, q.Peaks = firstOf(q.Candidates, MostCandidates), firstOf(q.Peaks, MostPeaks)
		for i := range q.Candidates {
			q.Candidates[i].tame()
		}
		for i := range q.Peaks {
			q.Peaks[i].Memory = within(q.Peaks[i].Memory, mostMemory)
		}
		if q.Drain != nil {
			q.Drain.GPUs = tameGPUs(q.Drain.GPUs)
		}
	}
	return r
}

func (c *Candidate) tame() {
	c.Name, c.On, c.GPUs = tameText(c.Name), tameGPUs(c.On), within(c.GPUs, mostGPUs)
	c.Memory, c.RAM = within(c.Memory, mostMemory), within(c.RAM, mostMemory)
	c.MemoryPercent, c.Util, c.CPUs = within(c.MemoryPercent, 100), within(c.Util, 100), within(c.CPUs, mostCPUs)
	c.TimeLimit = max(c.TimeLimit, 0)
}

func within[T ~int | ~int64 | ~float64](value, most T) T { return min(max(value, 0), most) }

func firstOf[T any](items []T, most int) []T { return items[:min(len(items), most)] }

func tameText(s string) string {
	return text.Shorten(text.Clean(s[:min(len(s), 4*longestText)]), longestText)
}

func tameGPUs(uuids []string) []string {
	uuids = firstOf(uuids, mostGPUs)
	for i := range uuids {
		uuids[i] = tameText(uuids[i])
	}
	slices.Sort(uuids)
	return slices.Compact(uuids)
}
