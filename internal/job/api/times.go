package api

import (
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const stampLayout = "2006-01-02 15:04:05 UTC"

var stampPattern = text.Pattern(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC`)

// Stamp is how the daemon puts a time into the reason for a wait. It does not know its reader's time zone,
// so the Client spells the time again. An older client prints it as it is.
func Stamp(t time.Time) string { return t.UTC().Format(stampLayout) }

func inLocalTime(reason string, now time.Time) string {
	if !strings.Contains(reason, " UTC") {
		return reason
	}
	return stampPattern().ReplaceAllStringFunc(reason, func(stamp string) string {
		t, err := time.Parse(stampLayout, stamp)
		if err != nil {
			return stamp
		}
		return text.Moment(t, now)
	})
}

// useLocalTime leaves the reasons of other jobs alone, since they can quote a log.
func (j *Job) useLocalTime(now time.Time) {
	if j.State == job.Queued {
		j.Reason = inLocalTime(j.Reason, now)
	}
}

func (l *Listing) useLocalTime(now time.Time) {
	for i := range l.Jobs {
		l.Jobs[i].useLocalTime(now)
	}
	for i := range l.Sweeps {
		l.Sweeps[i].Reason = inLocalTime(l.Sweeps[i].Reason, now)
	}
}

func (c *Changed) useLocalTime(now time.Time) {
	for i, refusal := range c.Refusals {
		c.Refusals[i] = inLocalTime(refusal, now)
	}
}
