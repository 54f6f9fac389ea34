package api

import (
	"fmt"
	"time"

	"cotenant/internal/base/text"
)

// Outlook gives "starts about 02:10", or "" if that cannot be told.
func (j Job) Outlook(now time.Time) string {
	if !j.ExpectedStart.Known {
		return ""
	}
	return "starts about " + text.Moment(j.ExpectedStart.Value, now)
}

// Standing gives a queued job's place and its outlook, as in "number 3 in the queue, and starts about 02:10", or else "".
func (j Job) Standing(now time.Time) string {
	if !j.Position.Known {
		return ""
	}
	place := fmt.Sprintf("number %d in the queue", j.Position.Value)
	if !j.ExpectedStart.Known {
		return place + ", with no basis yet to say when it starts"
	}
	return place + ", and " + j.Outlook(now)
}
