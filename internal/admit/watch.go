package admit

import (
	"maps"
	"time"

	"cotenant/config"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// A watch follows one GPU through its readings.
type watch struct {
	readAt     time.Time
	account    account
	outsiders  outsiders
	uncredited uncredited
	closures   closures
	desktop    config.Bytes      // kept because every waiting job's estimate needs it
	meters     map[string]*meter // by claim ID
}

// observe can be given the same reading again, with a newer ledger.
func (w *watch) observe(gpu monitor.GPU, book *claimBook, rules config.Admission, now time.Time) {
	w.account = divide(gpu, book, w.account.owners)
	noteStrays(gpu, w.account.owners)
	maps.DeleteFunc(w.meters, func(id string, _ *meter) bool { return book.byID[id] == nil })
	for _, s := range w.account.claims {
		if w.meters[s.claim.ID] == nil {
			w.meters[s.claim.ID] = &meter{counted: s.claim.Util, guessed: s.claim.UtilAssumed}
		}
	}
	fresh := gpu.Error == "" && !gpu.ReadAt.Equal(w.readAt)
	w.readAt = gpu.ReadAt
	if !fresh {
		return
	}
	for _, s := range w.account.claims {
		w.meters[s.claim.ID].observe(gpu, w.account, s, rules)
	}
	var rest float64
	if tookRest := w.outsiders.observe(gpu, w.account, rules, now); !tookRest {
		rest = w.uncountedUtil(gpu)
	}
	w.uncredited.observe(gpu, w.account, rest, rules.UtilWindow)
	planned := scheduler.GPU{Usable: usable(gpu), Outsiders: w.outsiders.list(w.account, nil)}
	w.desktop = planned.Desktop()
}

// uncountedUtil is the part of a reading's utilisation that no claim and no measured outsider counts for.
func (w *watch) uncountedUtil(gpu monitor.GPU) float64 {
	a := &w.account
	rest := gpu.Util.Value
	for _, process := range a.outside {
		rest -= process.Util.Value
	}
	for _, s := range a.claims {
		switch {
		case s.util.Known:
			rest -= s.util.Value
		case !s.matched && s.use() == 0:
			// It has yet to reach the GPU.
		case s.claim.Whole || len(a.claims) == 1 && len(a.outside) == 0:
			return 0 // it is measured by the GPU's own figure
		default:
			rest -= w.meters[s.claim.ID].counted
		}
	}
	return rest
}
