// Package admit is the one way onto a GPU. An Observer lays the ledger over snapshots and follows them through time.
// A Gate also has the planner make a plan, and takes its claims.
package admit

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"os"
	"os/user"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// An Observer is not safe for concurrent use.
type Observer struct {
	paths    config.Paths
	settings config.Settings
	reader   *ledger.Reader
	uid      int
	queue    string // marks this queue's entries in the ledger, without showing its path
	users    map[int]string
	entryID  string // of a Gate's own queue entry

	snapshot  monitor.Snapshot
	book      claimBook
	queues    []ledger.Queue
	ledgerErr error
	watches   map[string]*watch             // by UUID
	yielding  map[scheduler.Yield]time.Time // since when
	processes proc.Table
	scanned   time.Time
}

// A watch follows one GPU.
type watch struct {
	readAt    time.Time
	account   account
	outsiders outsiders
	meters    map[string]*meter // by claim ID
}

// NewObserver has seen nothing yet.
func NewObserver(paths config.Paths, settings config.Settings) *Observer {
	digest := sha256.Sum256([]byte(paths.State))
	return &Observer{
		paths: paths, settings: settings, reader: ledger.NewReader(paths.Ledger), uid: os.Geteuid(),
		queue: hex.EncodeToString(digest[:8]), users: map[int]string{}, watches: map[string]*watch{},
		yielding: map[scheduler.Yield]time.Time{},
	}
}

// Configure replaces the settings, and keeps what has been seen.
func (o *Observer) Configure(settings config.Settings) { o.settings = settings }

// Observe takes in a snapshot and the ledger as it is now.
func (o *Observer) Observe(snapshot monitor.Snapshot) machine.View {
	o.snapshot = snapshot
	o.readLedger()
	return o.view()
}

// readLedger comes after the snapshot, so that a job which started in between counts by its claim.
func (o *Observer) readLedger() {
	var contents ledger.Contents
	contents, o.ledgerErr = o.reader.Read()
	now := time.Now()
	o.book.update(contents.Claims, now)
	o.queues = contents.Queues
	for _, gpu := range o.snapshot.GPUs {
		if gpu.UUID == "" {
			continue
		}
		if o.watches[gpu.UUID] == nil {
			o.watches[gpu.UUID] = &watch{meters: map[string]*meter{}}
		}
		o.watches[gpu.UUID].observe(gpu, &o.book, o.settings.Admission, now)
	}
}

func (w *watch) observe(gpu monitor.GPU, book *claimBook, rules config.Admission, now time.Time) {
	w.account = divide(gpu, book, w.account.owners)
	fresh := gpu.Error == "" && !gpu.ReadAt.Equal(w.readAt)
	w.readAt = gpu.ReadAt
	for _, s := range w.account.claims {
		if w.meters[s.claim.ID] == nil {
			w.meters[s.claim.ID] = &meter{counted: s.claim.Util}
		}
		if fresh {
			w.meters[s.claim.ID].observe(gpu, w.account, s, rules)
		}
	}
	maps.DeleteFunc(w.meters, func(id string, _ *meter) bool { return book.byID[id] == nil })
	if fresh {
		w.outsiders.observe(gpu, w.account, rules, now)
	}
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

func (o *Observer) userName(uid int) string {
	name, known := o.users[uid]
	if !known {
		name = strconv.Itoa(uid)
		if account, err := user.LookupId(name); err == nil {
			name = text.Clean(account.Username)
		}
		o.users[uid] = name
	}
	return name
}
