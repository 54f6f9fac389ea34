package api

import (
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A Cap says how the cap on a job's GPU memory stands, in its last attempt or, while it waits, its next.
type Cap struct {
	Capped bool `json:"capped"`
	// Reason says why it is not capped.
	Reason string `json:"reason"`
	// Shown is the size that it sees of each GPU, where that is not the real one.
	Shown config.Maybe[config.Bytes] `json:"shown_bytes"`
	// Refusals counts the calls that got the out-of-memory error, and Lapses the times that calls passed unanswered.
	Refusals int `json:"refusals"`
	Lapses   int `json:"lapses"`
}

// Describe is empty for a nil Cap.
func (c *Cap) Describe() string {
	if c == nil {
		return ""
	}
	parts := []string{"capped at its claim"}
	if !c.Capped {
		parts[0] = "not capped: " + c.Reason
	}
	if c.Capped && c.Shown.Known {
		parts = append(parts, "it sees a GPU of "+c.Shown.Value.String())
	}
	if c.Refusals > 0 {
		parts = append(parts, text.Count(c.Refusals, "call")+" refused")
	}
	if c.Capped && c.Lapses > 0 {
		parts = append(parts, "calls passed for a time when cotenant did not answer")
	}
	return strings.Join(parts, "; ")
}
