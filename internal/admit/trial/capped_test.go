package trial

import (
	"testing"
	"time"

	"cotenant/config"
)

func settledAt(id int, peak config.Bytes) *Tenant {
	t := &Tenant{Job: id, GPUs: []string{"0"}, Auto: true, Use: peak, Peak: peak}
	t.Settle(simOrigin)
	return t
}

func reviewOn24G(tenants ...*Tenant) {
	Review(tenants, map[string]config.Bytes{"0": 24 * config.GiB}, time.Second, simOrigin)
}

func TestAReserveIsLentOnlyWhileTheCapIsInForce(t *testing.T) {
	t.Parallel()
	first := settledAt(1, 10*config.GiB)
	first.Lends = true
	for _, capped := range []bool{false, true, false} {
		first.Capped = capped
		reviewOn24G(first)
		want := 15 * config.GiB
		if capped {
			want = 10*config.GiB + 512*config.MiB
		}
		if first.Claim != want || first.Claim+first.Lent != 15*config.GiB {
			t.Errorf("capped %t: it claims %s and lends %s", capped, first.Claim, first.Lent)
		}
	}
}

func TestOnlyAJobThatCanMakeWayGrowsIntoWhatIsLent(t *testing.T) {
	t.Parallel()
	for movable, want := range map[bool]config.Bytes{true: 12 * config.GiB, false: 9 * config.GiB} {
		first := settledAt(1, 10*config.GiB)
		first.Capped = true
		first.Lends = true
		reviewOn24G(first)
		later := settledAt(2, 8*config.GiB)
		later.Claim = 8 * config.GiB
		later.Movable = movable
		reviewOn24G(first, later)
		if later.Claim != want {
			t.Errorf("movable %t: it claims %s, want %s", movable, later.Claim, want)
		}
	}
}
