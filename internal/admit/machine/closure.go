package machine

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A Closure keeps every user's new jobs off a faulty card and its MIG slices.
type Closure struct {
	Cause Cause             `json:"cause"`
	Xid   config.Maybe[int] `json:"xid"`
	Cure  Cure              `json:"cure"`
	// By is the user whose cotenant saw the fault.
	By    string    `json:"closed_by"`
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// A Cause is the kind of fault that closed a GPU.
type Cause string

// The causes.
const (
	FatalXid    Cause = "xid"
	RemapFailed Cause = "remap_failed"
)

// A Cure is what a closed GPU needs before it is opened again.
type Cure string

// The cures.
const (
	Reset   Cure = "reset"
	Reboot  Cure = "reboot"
	Replace Cure = "replace"
)

// Why is "Xid 119" or "a failed row remapping".
func (c Closure) Why() string {
	switch {
	case c.Cause == RemapFailed:
		return "a failed row remapping"
	case c.Xid.Known:
		return fmt.Sprintf("Xid %d", c.Xid.Value)
	}
	return "a fault"
}

// State completes "GPU 0 is …": "closed after Xid 119, by ann, until Jan 2 05:14".
func (c Closure) State(now time.Time) string { return c.StateUntil(text.Moment(c.Until, now)) }

// StateUntil is State, with the closure's end already in words.
func (c Closure) StateUntil(end string) string {
	return fmt.Sprintf("closed after %s, by %s, until %s", c.Why(), text.Clean(c.By), end)
}

// Advice says how to open the card with this index again. It has no capital and no full stop.
func (c Closure) Advice(index int) string {
	switch c.Cure {
	case Reboot:
		return "reboot the machine, which opens it again"
	case Replace:
		return "have the card replaced; it stays closed while it reports the failure"
	}
	return fmt.Sprintf("to open it, run `sudo nvidia-smi -r -i %d`, then `cotenant reopen %d`", index, index)
}
