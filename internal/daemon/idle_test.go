package daemon

import (
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/insight/diagnose"
)

func TestTheIdleClockRunsOnlyWhileAJobSurelyRests(t *testing.T) {
	const timeout = 100 * time.Second
	for name, c := range map[string]struct {
		first admit.Activity // for 500 s, after which it rests
		cores float64
		fires time.Duration
	}{
		"resting":    {admit.Resting, 0.1, 110 * time.Second},
		"on the GPU": {admit.Working, 0, 610 * time.Second},
		"unknown":    {admit.MayWork, 0, 610 * time.Second},
		"on the CPU": {admit.Resting, 0.5, 600 * time.Second},
	} {
		var clock idleClock
		var at time.Duration
		cpuTime := func() time.Duration { return time.Duration(c.cores * float64(min(at, 500*time.Second))) }
		activity := c.first
		for at < time.Hour && !clock.expired(activity, cpuTime, timeout, time.Unix(1, 0).Add(at)) {
			at += time.Second
			if at > 500*time.Second {
				activity = admit.Resting
			}
		}
		if at != c.fires {
			t.Errorf("%s: it fires after %s, want %s", name, at, c.fires)
		}
	}
}

func TestAFindingBeginsOnceAcrossDaemons(t *testing.T) {
	paths := config.Paths{State: t.TempDir()}
	found := []diagnose.Finding{{Kind: diagnose.IdleHolder, Place: diagnose.Place{Label: "0"}}}
	now := time.Now()
	if len(recallAnnounced(paths, now).begun(found, now)) != 1 {
		t.Error("it did not begin")
	}
	next := recallAnnounced(paths, now)
	next.begun(nil, now)
	if len(next.begun(found, now.Add(time.Second))) != 0 {
		t.Error("it began again with the next daemon")
	}
	next.begun(nil, now.Add(time.Hour))
	if len(next.begun(found, now.Add(time.Hour))) != 1 {
		t.Error("it did not begin again after it had ended")
	}
}
