package store

import (
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"time"

	"cotenant/internal/job"
)

// Meta is what a queue remembers besides its jobs.
type Meta struct {
	LastJob   int  `json:"last_job"`
	LastSweep int  `json:"last_sweep"`
	LastTurn  int  `json:"last_turn"`
	Paused    bool `json:"paused,omitzero"`
	// WaitedUntil is when a wait for all jobs last returned.
	WaitedUntil time.Time `json:"waited_until,omitzero"`
}

// A Sweep is the record of one.
type Sweep struct {
	ID          int       `json:"id"`
	FirstID     int       `json:"first_id"`
	SubmittedAt time.Time `json:"submitted_at,omitzero"`
	job.Sweep
}

// A Context is a job.Context ready to be stored, under a key that its content decides.
type Context struct {
	Key    string
	record []byte
}

// NewContext encodes a context.
func NewContext(c job.Context) Context {
	record, _ := json.Marshal(c) // strings and a number always encode
	digest := sha256.Sum256(record)
	return Context{Key: hex.EncodeToString(digest[:16]), record: record}
}

// A Receipt is the reply to a request, kept for a client that asks again because it never got it.
type Receipt struct {
	Key   string
	Reply any
}

// A Batch is written whole or not at all.
type Batch struct {
	Meta     *Meta
	Contexts []Context
	Sweeps   []Sweep
	Jobs     []*job.Job
	Removed  []int
	Receipt  Receipt // left out if it has no key
}

// Commit returns when the batch is on disk.
func (s *Store) Commit(batch Batch) error {
	return s.write(func(w *writer) {
		if batch.Meta != nil {
			w.exec("REPLACE INTO meta VALUES (1, ?)", w.encode(batch.Meta))
		}
		for _, c := range batch.Contexts {
			w.exec("INSERT OR IGNORE INTO contexts VALUES (?, ?)", c.Key, string(c.record))
		}
		for _, sweep := range batch.Sweeps {
			w.exec("REPLACE INTO sweeps VALUES (?, ?)", sweep.ID, w.encode(sweep))
		}
		for _, j := range batch.Jobs {
			ended := sql.NullInt64{Int64: j.EndedAt.UnixNano(), Valid: j.State.Ended()}
			w.exec("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
				j.ID, string(j.State), j.Sweep, j.Context, j.Snapshot, ended, int64(j.RanFor()), w.encode(j))
		}
		for _, id := range batch.Removed {
			w.exec("DELETE FROM jobs WHERE id = ?", id)
		}
		if batch.Receipt.Key != "" {
			w.exec("INSERT INTO receipts VALUES (?, ?, ?)", batch.Receipt.Key, time.Now().Unix(), w.encode(batch.Receipt.Reply))
		}
	})
}

// Tidy deletes what no job refers to and old receipts, and gives their space back.
func (s *Store) Tidy(now time.Time) error {
	const receiptLife = time.Hour
	err := s.write(func(w *writer) {
		w.exec("DELETE FROM receipts WHERE given_at < ?", now.Add(-receiptLife).Unix())
		w.exec("DELETE FROM contexts WHERE key NOT IN (SELECT context FROM jobs)")
		w.exec("DELETE FROM sweeps WHERE id NOT IN (SELECT sweep FROM jobs WHERE sweep > 0)")
	})
	if err != nil {
		return err
	}
	// The pragma frees a page with each row that is read.
	return s.each(func(*sql.Rows) error { return nil }, "PRAGMA incremental_vacuum")
}

// A writer skips all that follows its first error.
type writer struct {
	tx  *sql.Tx
	err error
}

func (s *Store) write(statements func(*writer)) error {
	s.lastEnded = nil
	tx, err := s.db.Begin()
	if err != nil {
		return s.explain(err)
	}
	w := writer{tx: tx}
	statements(&w)
	if w.err != nil {
		_ = tx.Rollback() // SQLite may have done so already
		return s.explain(w.err)
	}
	return s.explain(tx.Commit())
}

func (w *writer) exec(statement string, args ...any) {
	if w.err == nil {
		_, w.err = w.tx.Exec(statement, args...)
	}
}

func (w *writer) encode(record any) string {
	var encoded []byte
	if w.err == nil {
		encoded, w.err = json.Marshal(record)
	}
	return string(encoded)
}
