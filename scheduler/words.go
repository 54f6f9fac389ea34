package scheduler

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A party is a job or a process.
type party struct{ name, user string }

const longestName = 24

func (p party) shortName() string {
	return text.Shorten(text.Clean(cmp.Or(p.name, "an unknown process")), longestName)
}

func (p party) String() string {
	if p.user == "" {
		return p.shortName()
	}
	return fmt.Sprintf("%s (%s)", p.shortName(), text.Clean(p.user))
}

// aside gives " (train.py, guest)", or nothing if nobody is known.
func (p party) aside() string {
	switch {
	case p == party{}:
		return ""
	case p.user == "":
		return " (" + p.shortName() + ")"
	}
	return fmt.Sprintf(" (%s, %s)", p.shortName(), text.Clean(p.user))
}

// A holder is whoever has most of a GPU's memory.
type holder struct {
	party
	how    holding
	size   config.Bytes
	others int
}

// A holding is the way in which memory is someone's.
type holding int

const (
	nobodys holding = iota
	inUse
	claimed
	recentPeak
)

var holdingVerbs = [...]string{inUse: "holds", claimed: "claims", recentPeak: "recently held"}

func (h holder) String() string {
	if h.how == nobodys {
		return "the rest is in use"
	}
	s := fmt.Sprintf("%s %s %s", h.party, holdingVerbs[h.how], h.size)
	if h.others > 0 {
		s += ", beside " + text.Count(h.others, "other")
	}
	return s
}

// gpuNames are some of this machine's GPUs, or a cluster's node.
type gpuNames struct {
	labels []string
	node   string
}

// is gives "GPU 1 is" or "GPUs 1 and 2 are".
func (g gpuNames) is() string {
	switch {
	case g.node != "":
		return "node " + text.Clean(g.node) + " is"
	case len(g.labels) == 1:
		return "GPU " + g.labels[0] + " is"
	}
	return "GPUs " + text.List(g.labels) + " are"
}

// roundDown gives a size that prints as no more than it is, so that a user who types it back gets a job that fits.
func roundDown(b config.Bytes) config.Bytes {
	if b < config.GiB {
		return b / config.MiB * config.MiB
	}
	return config.Bytes(math.Round(float64(b*10/config.GiB) / 10 * float64(config.GiB)))
}

func cores(n float64) string {
	if n == 1 {
		return "1 core"
	}
	return number(n) + " cores"
}

func number(n float64) string { return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64) }
