package admit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// Allowed reports whether queue.gpus lets a queue use a GPU.
func Allowed(gpu monitor.GPU, queue config.Queue) bool {
	named := func(name string) bool { return answersTo(gpu, name) || mayAnswerTo(gpu, name) }
	return len(queue.GPUs) == 0 || slices.ContainsFunc(queue.GPUs, named)
}

// mayAnswerTo reports whether a name could mean a card that is waking, whose UUID and slices are not known yet.
func mayAnswerTo(gpu monitor.GPU, name string) bool {
	if gpu.Fault != monitor.Waking || gpu.UUID != "" {
		return false
	}
	name = strings.ToUpper(name)
	return strings.HasPrefix(name, "GPU-") || strings.HasPrefix(name, "MIG-") || strings.HasPrefix(name, gpu.Label()+":")
}

// answersTo reports whether a name from --on or queue.gpus means this GPU. A card's index covers its slices.
func answersTo(gpu monitor.GPU, name string) bool {
	if name == gpu.Label() || name == strconv.Itoa(gpu.Index) {
		return true
	}
	return len(gpu.UUID) >= len(name) && strings.EqualFold(gpu.UUID[:len(name)], name)
}

// find gives the GPU that a user has named. For the index of a card with slices, that is the card.
func (o *Observer) find(name string) (monitor.GPU, error) {
	var labels []string
	var matches []monitor.GPU
	for _, gpu := range o.snapshot.GPUs {
		labels = append(labels, gpu.Label())
		if answersTo(gpu, name) {
			matches = append(matches, gpu)
		}
	}
	if len(matches) == 0 {
		return monitor.GPU{}, fmt.Errorf("there is no such GPU; this machine has %s", text.List(labels))
	}
	if len(matches) > 1 && name != matches[0].Label() {
		return monitor.GPU{}, fmt.Errorf("%d GPUs have UUIDs that begin so; give more of it, or an index", len(matches))
	}
	return matches[0], nil
}
