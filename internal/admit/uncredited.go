package admit

import (
	"slices"
	"time"

	"cotenant/monitor"
)

// utilNoise is how far a GPU's utilisation and the sum of its processes' can differ just by being sampled apart.
const utilNoise = 10

// An uncredited follows the load of one GPU that the driver credits to no process.
type uncredited struct {
	// shown is that of the last reading, for the view.
	shown float64
	// counted is what admission goes by. It leaves out what claims and outsiders count for already.
	counted float64

	// samples can be negative, or the noise would add up.
	samples  series
	pids     []int
	lastExit time.Time
}

// observe takes a new reading. rest is the part of its utilisation that no claim and no outsider counts for.
func (u *uncredited) observe(gpu monitor.GPU, a account, rest float64, window time.Duration) {
	shown := gpu.Util.Value
	for _, process := range gpu.Processes {
		shown -= process.Util.Value
	}
	u.noteExits(gpu)
	switch {
	case a.justEnded.Known || gpu.ReadAt.Sub(u.lastExit) < readingLag:
		// The driver's average still holds the work of whatever has ended, so the load may fall but not rise.
		u.samples = series{}
		shown = min(shown, u.shown)
		rest = min(rest, u.counted)
	case !a.computing:
		// Nothing here could be between two bursts, and the load may be that of a job that this observer never saw.
		u.samples = series{}
	default:
		u.samples.add(gpu.ReadAt, rest, window)
		rest = u.samples.mean()
	}
	u.shown = aboveNoise(shown)
	u.counted = aboveNoise(rest)
}

func (u *uncredited) noteExits(gpu monitor.GPU) {
	for _, pid := range u.pids {
		if !slices.ContainsFunc(gpu.Processes, func(p monitor.Process) bool { return p.PID == pid }) {
			u.lastExit = gpu.ReadAt
		}
	}
	u.pids = u.pids[:0]
	for _, process := range gpu.Processes {
		u.pids = append(u.pids, process.PID)
	}
}

func aboveNoise(util float64) float64 {
	if util <= utilNoise {
		return 0
	}
	return util
}
