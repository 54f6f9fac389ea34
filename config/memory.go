package config

import (
	"fmt"
	"strconv"
	"strings"
)

// Memory is what a job claims on each of its GPUs. At most one field is set; the zero value is a whole GPU.
type Memory struct {
	Bytes   Bytes   `json:"bytes,omitzero"`
	Percent float64 `json:"percent,omitzero"` // of what an empty GPU offers
	Auto    bool    `json:"auto,omitzero"`    // learned from like jobs
}

// ParseMemory reads a size, a percentage, "auto" or "whole".
func ParseMemory(s string) (Memory, error) {
	s = strings.TrimSpace(s)
	var memory Memory
	var err error
	switch {
	case strings.EqualFold(s, "whole"), strings.EqualFold(s, "none"):
		return Memory{}, nil
	case strings.EqualFold(s, "auto"):
		memory.Auto = true
	case strings.HasSuffix(s, "%"):
		memory.Percent, err = ParsePercent(s)
	default:
		memory.Bytes, err = ParseBytes(s)
	}
	if err == nil && memory.Whole() {
		err = fmt.Errorf("%q claims nothing: give a size above zero, or use --gpus 0 for a job without a GPU", s)
	}
	return memory, err
}

// Whole reports whether the job keeps its GPUs to itself.
func (m Memory) Whole() bool { return m == Memory{} }

// String is text that ParseMemory reads back.
func (m Memory) String() string {
	switch {
	case m.Auto:
		return "auto"
	case m.Percent > 0:
		return strconv.FormatFloat(m.Percent, 'f', -1, 64) + "%"
	case m.Bytes > 0:
		return m.Bytes.Exact()
	}
	return "whole"
}

// ParsePercent reads a number from 0 to 100, with or without a percent sign.
func ParsePercent(s string) (float64, error) { return parsePercentUpTo(s, 100) }

func parsePercentUpTo(s string, most float64) (float64, error) {
	number, rest := splitNumber(strings.TrimSpace(s))
	percent, err := strconv.ParseFloat(number, 64)
	rest = strings.TrimSpace(rest)
	if err != nil || percent > most || (rest != "" && rest != "%") {
		return 0, fmt.Errorf("%q is not a percentage: give a number from 0 to %g", s, most)
	}
	return percent, nil
}
