package learn

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"

	"cotenant/config"
)

const (
	recentKinds = 32
	// Fewer kinds than this say too little of the next.
	fewestKinds = 3
	// A guess at utilisation is a multiple of this, so that it seldom changes, and is at least twice it.
	utilStep = 5
)

// A Guess is what to expect of a job of which nothing is known: the median of the kinds that this user ran last.
type Guess struct {
	Util config.Maybe[float64]
	Peak config.Bytes // 0 without a history
}

// Recent has what the kinds that ran last have needed, the latest last.
type Recent []recentKind

type recentKind struct {
	Kind string                `json:"kind"`
	Peak config.Bytes          `json:"peak_bytes"`
	Util config.Maybe[float64] `json:"util_percent"`
}

// With puts a kind's estimate last. It reuses the list's memory.
func (r Recent) With(kind string, estimate Estimate) Recent {
	r = slices.DeleteFunc(r, func(known recentKind) bool { return known.Kind == kind })
	r = append(r, recentKind{Kind: kind, Peak: estimate.Peak, Util: estimate.Util})
	return r[max(0, len(r)-recentKinds):]
}

// Guess is empty while there are too few kinds.
func (r Recent) Guess() Guess {
	var peaks []config.Bytes
	var utils []float64
	for _, kind := range r {
		peaks = append(peaks, kind.Peak)
		if kind.Util.Known {
			utils = append(utils, kind.Util.Value)
		}
	}
	var guess Guess
	if len(peaks) >= fewestKinds {
		slices.Sort(peaks)
		guess.Peak = min(max(peaks[len(peaks)/2], 0), largestPeak)
	}
	if len(utils) >= fewestKinds {
		slices.Sort(utils)
		rounded := math.Round(utils[len(utils)/2]/utilStep) * utilStep
		guess.Util = config.Known(min(max(rounded, 2*utilStep), 100))
	}
	return guess
}

// Guess reads this user's history.
func (b Book) Guess() Guess { return b.recent().Guess() }

func (b Book) recentPath() string { return filepath.Join(b.dir, "recent") }

func (b Book) recent() Recent {
	var recent Recent
	data, _ := os.ReadFile(b.recentPath())
	if json.Unmarshal(data, &recent) != nil {
		return nil
	}
	return recent
}
