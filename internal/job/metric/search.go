package metric

import (
	"encoding/binary"
	"math/bits"
)

const (
	// caseBit tells a capital letter from a small one.
	caseBit = 0x20
	// everyByte spreads a byte over a word, by multiplication.
	everyByte = 0x0101010101010101
	blockSize = 32
)

// indexByEnds finds the first place that has a name's first and last byte, in either case, or gives -1. It also takes some other
// bytes for those. Nearly all of a log passes through here, and this is several times as fast as folding it for bytes.Index.
func indexByEnds(text, name []byte) int {
	if len(text) < len(name) {
		return -1
	}
	ends := text[len(name)-1:]
	first := uint64(name[0]) * everyByte
	last := uint64(name[len(name)-1]) * everyByte
	at := 0
	for ; at+blockSize <= len(ends); at += blockSize {
		a := (*[blockSize]byte)(text[at:])
		z := (*[blockSize]byte)(ends[at:])
		found := matches(a[0:], z[0:], first, last) | matches(a[8:], z[8:], first, last) |
			matches(a[16:], z[16:], first, last) | matches(a[24:], z[24:], first, last)
		if found != 0 {
			break
		}
	}
	for ; at+8 <= len(ends); at += 8 {
		found := matches(text[at:], ends[at:], first, last)
		if found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for ; at < len(ends); at++ {
		if text[at]|caseBit == name[0]|caseBit && ends[at]|caseBit == name[len(name)-1]|caseBit {
			return at
		}
	}
	return -1
}

// matches tries eight places at once. Its lowest bit that is set lies in the byte of the first place that matches.
func matches(starts, ends []byte, first, last uint64) uint64 {
	differences := (binary.LittleEndian.Uint64(starts) ^ first) | (binary.LittleEndian.Uint64(ends) ^ last)
	differences &^= caseBit * everyByte
	return (differences - everyByte) &^ differences & (0x80 * everyByte)
}
