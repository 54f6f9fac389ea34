package e2e

import (
	"strings"
	"testing"

	"cotenant/internal/admit/machine"
	"cotenant/internal/testing/rig"
)

func awaitUse(t *testing.T, m *rig.Machine) {
	t.Helper()
	rig.Eventually(t, "the job uses its GPU", func() bool {
		claims := rig.JSON[machine.View](m, "status").GPUs[0].Claims
		return len(claims) == 1 && claims[0].Use.Value > 0
	})
}

func TestATimeLimitIsNotExtendedIntoAnothersBooking(t *testing.T) {
	n := newNight(t, 24576)
	colleague := newTenant(t, n.Machine, 61001, "")
	n.Run("add", "--time-limit", "1h", "--", "gpurig", "job", "--work", "600")
	awaitUse(t, n.Machine)
	colleague.run("book", "--from", "3h", "--for", "1h")
	n.Run("set", "1", "--time-limit", "2h")
	for _, limit := range []string{"4h", "none"} {
		n.refuses(n.Try("cotenant", "set", "1", "--time-limit", limit), "61001 has booked its GPU")
	}
}

func TestTheTimeLimitOfAJobOfTheFirstReleaseIsNotChanged(t *testing.T) {
	n := newNight(t, 24576)
	id := strings.TrimSpace(n.Exec(rig.Released(t).Binary, "add", "--time-limit", "1h", "--", "gpurig", "job", "--work", "600"))
	n.Exec(rig.Released(t).Binary, "daemon", "stop")
	n.Run("resume")
	awaitUse(t, n.Machine)
	n.refuses(n.Try("cotenant", "set", id, "--time-limit", "2h"), "an earlier release started it")
	rig.Eventually(t, "its claim has shrunk", func() bool { return n.Try("cotenant", "set", id, "--mem", "4G").Status == 0 })
}
