package admit

import (
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
)

// A scan reads every process of the machine, so it is kept this long.
const rescanAfter = 5 * time.Second

// A ramMeter tells what a job has taken of its claim, and so is already missing from the host's available RAM.
type ramMeter struct {
	processes proc.Table
	scanned   time.Time
}

// below is the RAM of the processes under a PID.
func (m *ramMeter) below(pid int, now time.Time) config.Bytes {
	if pid <= 1 {
		return 0
	}
	if now.Sub(m.scanned) > rescanAfter {
		m.processes = proc.Scan()
		m.scanned = now
	}
	var use config.Bytes
	for _, process := range m.processes.Descendants(pid) {
		use += config.Bytes(process.Resident)
	}
	return use
}
