package admit

import (
	"slices"

	"cotenant/config"
	"cotenant/monitor"
)

// Allowed reports whether queue.gpus lets a queue use a GPU.
func Allowed(gpu monitor.GPU, queue config.Queue) bool {
	return len(queue.GPUs) == 0 || slices.ContainsFunc(queue.GPUs, func(name string) bool { return answersTo(gpu, name) })
}
