package ledger

import (
	"hash/fnv"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// A mark shows that a claim exists even while its file is deleted. It is a read lock on one byte of the ledger's
// folder, which the claim's ID chooses. The first release neither makes nor reads marks.
type mark struct{ folder *os.File }

func markPlace(id string) int64 {
	digest := fnv.New64a()
	digest.Write([]byte(id))
	return int64(digest.Sum64() >> 2)
}

// newMark gives an empty one if it fails, and the claim then counts by its file alone.
func newMark(dir, id string) mark {
	folder, err := os.Open(dir)
	if err != nil {
		return mark{}
	}
	_ = unix.FcntlFlock(folder.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: markPlace(id), Len: 1})
	return mark{folder}
}

func (m *mark) remove() {
	if m.folder == nil {
		return
	}
	_ = setLock(m.folder, unix.F_UNLCK) // a child has the descriptor too, between its fork and its exec
	m.folder.Close()
	m.folder = nil
}

// MissedAClaim reports whether some claim's holder lives whose file the last Read did not find.
func (r *Reader) MissedAClaim() (bool, error) {
	folder, err := os.Open(r.dir)
	if err != nil {
		return false, cannotRead(err)
	}
	defer folder.Close()
	seen := make(map[int64]bool, len(r.files))
	for _, file := range r.files {
		seen[markPlace(file.owner().ID)] = true
	}
	// The kernel names one lock in a span at a time. Each that was seen leaves a span on either side.
	type span struct{ from, to int64 }
	for spans := []span{{0, math.MaxInt64}}; len(spans) > 0; spans = spans[1:] {
		s := spans[0]
		if s.from == s.to {
			continue
		}
		found := unix.Flock_t{Type: unix.F_WRLCK, Start: s.from, Len: s.to - s.from}
		probeErr := unix.FcntlFlock(folder.Fd(), unix.F_OFD_GETLK, &found)
		isMark := probeErr == nil && found.Type == unix.F_RDLCK && found.Len == 1
		if !isMark {
			continue
		}
		if !seen[found.Start] {
			return true, nil
		}
		spans = append(spans, span{s.from, found.Start}, span{found.Start + 1, s.to})
	}
	return false, nil
}
