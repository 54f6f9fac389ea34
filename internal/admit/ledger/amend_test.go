package ledger

import (
	"testing"

	"cotenant/config"
)

func TestAClaimCanBeAmendedWithoutEnd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	entry, err := Announce(dir, Claim{})
	must(t, err)
	defer entry.Release()
	reader := NewReader(dir)
	read(t, reader)
	for size := config.Bytes(1); size <= 2000; size++ {
		must(t, reader.Share(entry.ID(), size, 0))
		must(t, entry.Restore())
		claims := read(t, reader).Claims
		if len(claims) != 1 || claims[0].Memory != size {
			t.Fatalf("after %d changes: %+v", size, claims)
		}
	}
}
