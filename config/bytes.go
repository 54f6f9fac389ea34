package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Bytes is an amount of memory or disk.
type Bytes int64

// Sizes are binary, as nvidia-smi's are.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const largestSize = 1024 * TiB

// ParseBytes reads a size such as 8G, 8GiB, "8 gb" or 7.5G. It refuses a bare number, whose unit would be a guess.
func ParseBytes(s string) (Bytes, error) {
	number, suffix := splitNumber(strings.TrimSpace(s))
	amount, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a size: write it like 8G, 7.5G or 512M", s)
	}
	unit, ok := sizeUnit(strings.ToLower(strings.TrimSpace(suffix)))
	switch {
	case suffix == "":
		return 0, fmt.Errorf("%q has no unit: write %sG or %sM", s, number, number)
	case !ok:
		return 0, fmt.Errorf("%q is not a size: write it like 8G, 7.5G or 512M", s)
	case amount*float64(unit) > float64(largestSize):
		return 0, fmt.Errorf("%q is too large: the limit is %s", s, largestSize)
	}
	return Bytes(math.Round(amount * float64(unit))), nil
}

func splitNumber(s string) (number, rest string) {
	rest = strings.TrimLeft(s, "0123456789.")
	return s[:len(s)-len(rest)], rest
}

func sizeUnit(suffix string) (Bytes, bool) {
	switch suffix {
	case "b":
		return 1, true
	case "k", "kb", "ki", "kib":
		return KiB, true
	case "m", "mb", "mi", "mib":
		return MiB, true
	case "g", "gb", "gi", "gib":
		return GiB, true
	case "t", "tb", "ti", "tib":
		return TiB, true
	}
	return 0, false
}

// String rounds to a tenth of the largest unit, or to whole units below a GiB: 14.1G, 24G, 512M.
func (b Bytes) String() string {
	scaled := func(unit Bytes, steps float64) string {
		return strconv.FormatFloat(math.Round(float64(b)/float64(unit)*steps)/steps, 'f', -1, 64)
	}
	switch size := max(b, -b); {
	case size == 0:
		return "0G"
	case size >= TiB:
		return scaled(TiB, 10) + "T"
	case size >= GiB:
		return scaled(GiB, 10) + "G"
	case size >= MiB:
		return scaled(MiB, 1) + "M"
	case size >= KiB:
		return scaled(KiB, 1) + "K"
	}
	return scaled(1, 1) + "B"
}

// Exact is the shortest text that ParseBytes reads back as b.
func (b Bytes) Exact() string {
	short := b.String()
	if back, err := ParseBytes(short); err == nil && back == b {
		return short
	}
	if b%MiB == 0 {
		return fmt.Sprintf("%dM", b/MiB)
	}
	return fmt.Sprintf("%dB", int64(b))
}
