package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ParseGPUs reads a list of GPUs, separated by commas: indices (2), MIG slices (2:0), or UUIDs and their prefixes.
// The list is empty for "all" and "any", and for "none", which takes back any flag.
func ParseGPUs(s string) ([]string, error) {
	if slices.Contains([]string{"all", "any", "none"}, strings.ToLower(s)) {
		return nil, nil
	}
	var gpus []string
	for _, name := range strings.FieldsFunc(s, separatesItems) {
		if !namesGPU(name) {
			return nil, fmt.Errorf("%q is not a GPU: give indices, such as 0,2, or UUIDs", name)
		}
		if !slices.Contains(gpus, name) {
			gpus = append(gpus, name)
		}
	}
	return gpus, nil
}

func namesGPU(name string) bool {
	if upper := strings.ToUpper(name); strings.HasPrefix(upper, "GPU-") || strings.HasPrefix(upper, "MIG-") {
		return len(name) > len("GPU-")
	}
	for _, part := range strings.SplitN(name, ":", 2) {
		if _, err := strconv.ParseUint(part, 10, 16); err != nil {
			return false
		}
	}
	return true
}

func showGPUs(gpus []string) any {
	shown := make([]any, len(gpus))
	for i, name := range gpus {
		shown[i] = name
		if index, err := strconv.Atoi(name); err == nil {
			shown[i] = index
		}
	}
	return shown
}
