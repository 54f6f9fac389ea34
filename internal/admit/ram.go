package admit

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
)

// A scan reads every process of the machine, so it is kept this long.
const rescanAfter = 5 * time.Second

// A ramMeter tells what a job has taken of its claim, and so is already missing from the host's available RAM.
type ramMeter struct {
	processes proc.Table
	scanned   time.Time
	// uses are those of the last scan, by claim.
	uses map[string]config.Bytes
}

// under is the RAM of a claim's processes.
func (m *ramMeter) under(claim *ledger.Claim, now time.Time) config.Bytes {
	if claim.PID <= 1 {
		return 0
	}
	if now.Sub(m.scanned) > rescanAfter {
		m.processes = proc.Scan()
		m.scanned = now
		m.uses = map[string]config.Bytes{}
	}
	use, known := m.uses[claim.ID]
	if known {
		return use
	}
	for _, process := range processesUnder(claim, m.processes) {
		use += config.Bytes(process.Resident)
	}
	m.uses[claim.ID] = use
	return use
}
