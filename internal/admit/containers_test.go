package admit

import (
	"os"
	"testing"
	"time"

	"cotenant/internal/admit/ledger"
	"cotenant/monitor"
)

func TestWhoseWordCountsForAContainer(t *testing.T) {
	const stranger, nobody = 60001, -1
	me := os.Geteuid()
	for name, c := range map[string]struct {
		claimants []int
		engine    int
		want      int
	}{
		"one's own":                          {[]int{stranger, me}, 0, me},
		"a user who cannot use the engine":   {[]int{stranger}, 0, nobody},
		"the user of a rootless engine":      {[]int{stranger + 1, stranger}, stranger, stranger},
		"not even one's own, in another's":   {[]int{me}, stranger, nobody},
		"root, whom a forger cannot dispute": {[]int{stranger, 0}, 0, 0},
	} {
		var claims []ledger.Claim
		for _, uid := range c.claimants {
			claim := ledger.Claim{Containers: []string{"abc"}}
			claim.UID = uid
			claims = append(claims, claim)
		}
		var book claimBook
		book.update(claims, time.Now())
		got := nobody
		if match := book.matchContainer(monitor.Process{ContainerID: "abc", ContainerOwner: c.engine}); match != nil {
			got = match.UID
		}
		if got != c.want {
			t.Errorf("%s: matched to user %d, want %d", name, got, c.want)
		}
	}
}
