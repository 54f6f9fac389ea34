// Package admit is the one way onto a GPU. An Observer lays the ledger over snapshots and follows them through time.
// A Gate also has the planner make a plan, and takes its claims.
package admit

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// An Observer is not safe for concurrent use.
type Observer struct {
	// SpellTime puts a time into a reason. At first it uses this process's time zone.
	SpellTime func(time.Time) string
	// Enclosing is the ID of the claim that this process runs under. Its job is never asked to make way, which would end the asker too.
	Enclosing string

	paths    config.Paths
	settings config.Settings
	reader   *ledger.Reader
	uid      int
	queue    string // marks this queue's entries in the ledger, without showing its path
	entryID  string // of a Gate's own queue entry

	snapshot  monitor.Snapshot
	book      claimBook
	queues    []ledger.Queue
	bookings  bookings
	ledgerErr error

	watches map[string]*watch // by UUID
	yields  yields
	ram     ramMeter
}

// NewObserver has seen nothing yet.
func NewObserver(paths config.Paths, settings config.Settings) *Observer {
	digest := sha256.Sum256([]byte(paths.State))
	return &Observer{
		SpellTime: func(t time.Time) string { return text.Moment(t, time.Now()) },

		paths:    paths,
		settings: settings,
		reader:   ledger.NewReader(paths.Ledger),
		uid:      os.Geteuid(),
		queue:    hex.EncodeToString(digest[:8]),
		watches:  map[string]*watch{},
		yields:   yields{},
	}
}

// Configure replaces the settings, and keeps what has been seen.
func (o *Observer) Configure(settings config.Settings) { o.settings = settings }

// Observe takes in a snapshot and the ledger as it is now. It closes a GPU whose reading shows a grave fault.
func (o *Observer) Observe(snapshot monitor.Snapshot) machine.View {
	o.snapshot = snapshot
	o.readLedger()
	o.noteBookingsUsed(time.Now())
	return o.view()
}

// readLedger comes after the snapshot, so that a job which started in between counts by its claim.
func (o *Observer) readLedger() {
	contents, err := o.reader.Read()
	now := time.Now()
	o.ledgerErr = err
	o.queues = contents.Queues
	o.book.update(contents.Claims, now)
	o.bookings.update(contents.Bookings, o.paths, now)
	for _, gpu := range o.snapshot.GPUs {
		if gpu.UUID == "" {
			continue
		}
		if o.watches[gpu.UUID] == nil {
			o.watches[gpu.UUID] = &watch{meters: map[string]*meter{}}
		}
		o.watches[gpu.UUID].observe(gpu, &o.book, o.settings.Admission, now)
		if !gpu.Slice.Known {
			o.updateClosures(gpu.Reading, contents, now)
		}
	}
}

// watchOf is empty for a card that never gave its UUID.
func (o *Observer) watchOf(gpu monitor.GPU) *watch {
	if w := o.watches[gpu.UUID]; w != nil {
		return w
	}
	return &watch{}
}

func (o *Observer) owns(owner ledger.Owner, queue string) bool {
	return owner.UID == o.uid && queue == o.queue
}

func (o *Observer) jobID(owner ledger.Owner, queue string, id int) config.Maybe[int] {
	if o.owns(owner, queue) && id > 0 {
		return config.Known(id)
	}
	return config.Maybe[int]{}
}

// waitForName is how long a hung directory server can hold an observer up, once for each user.
const waitForName = 500 * time.Millisecond

// userName is clean text.
func userName(uid int) string { return text.Clean(proc.UserName(uid, waitForName)) }
