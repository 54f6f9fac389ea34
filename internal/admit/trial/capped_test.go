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

func TestAJobMayStayForGoodOnlyOutsideWhatWasLent(t *testing.T) {
	t.Parallel()
	const gib = config.GiB
	tenants := []*Tenant{
		{Job: 1, GPUs: []string{"0"}, Claim: 10 * gib, Lent: 5 * gib, Movable: true},
		{Job: 2, GPUs: []string{"0"}, Claim: 2 * gib},
		{Job: 3, GPUs: []string{"0"}, Claim: 8 * gib, Movable: true},
		{Job: 4, GPUs: []string{"0"}, Claim: 4 * gib, Lent: 9 * gib, Movable: true},
		{Job: 5, GPUs: []string{"1"}, Claim: 24 * gib, Movable: true},
	}
	offered := map[string]config.Bytes{"0": 24 * gib, "1": 24 * gib}
	for _, c := range []struct {
		job   int
		claim config.Bytes
		want  *Tenant
	}{
		{1, 10 * gib, nil}, {3, 8 * gib, tenants[0]}, {3, 7 * gib, nil}, {4, 4 * gib, nil}, {5, 24 * gib, nil}, {6, gib, nil},
	} {
		got := LenderTo(c.job, c.claim, tenants, offered)
		if got != c.want {
			t.Errorf("job %d with %s borrows from %+v", c.job, c.claim, got)
		}
	}
}
