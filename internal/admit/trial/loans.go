package trial

import (
	"slices"

	"cotenant/config"
)

// LenderTo gives an earlier tenant that could not get back what it has lent, if a job stayed for good with some claim.
// It may give nil. It takes what Review does.
func LenderTo(job int, claim config.Bytes, tenants []*Tenant, offered map[string]config.Bytes) *Tenant {
	at := slices.IndexFunc(tenants, func(t *Tenant) bool { return t.Job == job })
	for i, lender := range tenants[:max(at, 0)] {
		if lender.Lent == 0 || lender.Leaving {
			continue
		}
		for _, gpu := range tenants[at].GPUs {
			if slices.Contains(lender.GPUs, gpu) && keptFor(i, at, tenants, gpu)+claim > offered[gpu] {
				return lender
			}
		}
	}
	return nil
}

// keptFor is what stays claimed on a GPU, by all but the borrower, once the lender has its whole reserve.
func keptFor(lender, borrower int, tenants []*Tenant, gpu string) (kept config.Bytes) {
	for i, t := range tenants {
		switch {
		case i == borrower || t.Leaving || !slices.Contains(t.GPUs, gpu):
		case i == lender:
			kept += t.holds() + t.Lent
		case i < lender || !canMakeWay(t):
			kept += t.holds()
		}
	}
	return kept
}
