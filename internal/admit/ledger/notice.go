package ledger

import (
	"os"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/times"
)

// LongestClosure is how long after its fault a closure can last, whatever it says.
const LongestClosure = 24 * time.Hour

// A Closure keeps new jobs off a faulty card.
type Closure struct {
	Owner `json:"-"`
	GPU   string    `json:"gpu"` // the card's UUID
	Cause string    `json:"cause"`
	Xid   int       `json:"xid,omitzero"`
	Cure  string    `json:"cure"`
	Since time.Time `json:"since"` // when the fault was seen
	Until time.Time `json:"until"`
}

// A reopening ends a card's closures up to a moment. Nobody can delete another user's file, so it is a notice of its own.
type reopening struct {
	GPU string    `json:"gpu"`
	At  time.Time `json:"at"`
}

// CloseGPU publishes a closure. It outlasts this process.
func CloseGPU(dir string, closure Closure) error {
	return writeNotice(dir, record{Closure: &closure})
}

// ReopenGPU ends every user's closures of a card so far.
func ReopenGPU(dir, uuid string) error {
	return writeNotice(dir, record{Reopening: &reopening{GPU: uuid, At: time.Now()}})
}

func writeNotice(dir string, r record) error {
	r.Version = version
	r.ID = randomName()
	r.Boot = proc.Boot()
	file, err := createFile(dir, noticeSuffix, r)
	if err != nil {
		return err
	}
	return file.Close()
}

// asNotice keeps what a notice may say, and dates it no later than its file.
// A date in the future would make a closure that cannot be ended, or a card that cannot be closed.
func (r record) asNotice(written time.Time) record {
	notice := record{Version: r.Version, ID: r.ID, Boot: r.Boot}
	switch {
	case r.Closure != nil:
		closure := *r.Closure
		closure.Since = times.Earlier(closure.Since, written)
		closure.Until = times.Earlier(closure.Until, closure.Since.Add(LongestClosure))
		notice.Closure = &closure
	case r.Reopening != nil:
		notice.Reopening = &reopening{GPU: r.Reopening.GPU, At: times.Earlier(r.Reopening.At, written)}
	}
	return notice
}

// addNotices adds those that are in force, and deletes this user's others.
func (c *Contents) addNotices(notices []parsedFile, now time.Time) {
	for _, file := range notices {
		r := file.record.Reopening
		if r == nil || file.record.Boot != proc.Boot() || !r.At.After(c.Reopened[r.GPU]) {
			continue
		}
		if c.Reopened == nil {
			c.Reopened = map[string]time.Time{}
		}
		c.Reopened[r.GPU] = r.At
	}
	for _, file := range notices {
		if c.isOver(file.record, now) {
			if file.uid == os.Geteuid() {
				os.Remove(file.path)
			}
			continue
		}
		if file.record.Closure != nil {
			closure := *file.record.Closure
			closure.Owner = file.owner()
			c.Closures = append(c.Closures, closure)
		}
	}
}

// isOver is false for a notice of a kind that only a later release knows.
func (c *Contents) isOver(notice record, now time.Time) bool {
	rebooted := notice.Boot != proc.Boot()
	switch {
	case notice.Closure != nil:
		return rebooted || !notice.Closure.InForce(c.Reopened[notice.Closure.GPU], now)
	case notice.Reopening != nil:
		return rebooted || now.Sub(notice.Reopening.At) > LongestClosure
	}
	return false
}

// InForce reports whether a closure still holds, given when its card was last reopened.
func (c *Closure) InForce(reopened, now time.Time) bool {
	return c.Since.After(reopened) && c.Until.After(now)
}
