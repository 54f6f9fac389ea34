package scheduler

import "cotenant/config"

// Room is the most memory that a new job could claim on a GPU now.
func Room(g GPU, rules config.Admission) config.Bytes {
	return room(&g, g.Claims, rules.Headroom, false)
}

// room works from both the free memory and the sum of the processes, and takes the smaller answer:
// the two come from separate readings, between which a job may allocate or free.
func room(g *GPU, claims []Claim, headroom config.Bytes, borrows bool) config.Bytes {
	fromFree := g.Free
	fromTotal := g.Usable
	for i := range claims {
		c := &claims[i]
		if c.Whole {
			return 0
		}
		kept := c.Memory + c.Lent
		if borrows && c.Own {
			kept = c.Memory
		}
		fromFree -= max(0, kept-c.Use)
		fromTotal -= max(kept, c.Use)
	}
	for _, o := range g.Outsiders {
		fromFree -= o.peak() - o.Now
		fromTotal -= o.peak()
	}
	return max(0, min(fromFree, fromTotal)-headroom)
}

// A desktop with two large screens and a browser takes a few gigabytes. What takes more is at work.
const (
	largestDesktop = 6 * config.GiB
	desktopsPerGPU = 3 // so a third of a small GPU is the most
)

// Desktop is the memory of a GPU's graphics outsiders, which reduces its room and leaves it idle.
// It is zero when they hold too much to be a desktop.
func (g *GPU) Desktop() config.Bytes {
	var graphics config.Bytes
	for _, o := range g.Outsiders {
		if o.Graphics {
			graphics += o.peak()
		}
	}
	if graphics > min(largestDesktop, g.Usable/desktopsPerGPU) {
		return 0
	}
	return graphics
}

// promised is the memory that a claim has yet to take.
func (c *Claim) promised() config.Bytes { return max(0, c.Memory-c.Use) }

func (c *Claim) overrun() config.Bytes {
	if c.Whole {
		return 0
	}
	return max(0, c.Use-c.Memory)
}

func (o Outsider) peak() config.Bytes { return max(o.Now, o.Peak) }

// Endangers reports whether g.Claims[i] has outgrown its claim so far that the memory promised to its neighbours is no
// longer free, and names the neighbour that is owed most. A job is not blamed for a shortage that is mostly an
// outsider's doing, or that of a far larger overrun.
func Endangers(g GPU, i int) (neighbour Claim, ok bool) {
	var promised, overruns, worst config.Bytes
	for _, c := range g.Claims {
		promised += c.promised()
		overruns += c.overrun()
		worst = max(worst, c.overrun())
		if c.promised() > neighbour.promised() {
			neighbour = c
		}
	}
	own := g.Claims[i].overrun()
	shortage := promised - g.Free
	if own == 0 || promised == 0 || shortage <= 0 || 2*overruns < shortage || 2*own < worst {
		return Claim{}, false
	}
	return neighbour, true
}
