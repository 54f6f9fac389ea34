// Package store keeps a queue in SQLite. A commit that has returned is on disk.
package store

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"github.com/mattn/go-sqlite3"

	"cotenant/internal/job/instance"
)

// migrations[n] takes the schema from version n to n+1. A released one is never changed, and testdata has a database of each version.
// Records are JSON, and have columns only for what is searched by.
var migrations = []string{`
	CREATE TABLE meta     (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
	CREATE TABLE contexts (key TEXT PRIMARY KEY, record TEXT NOT NULL);
	CREATE TABLE sweeps   (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
	CREATE TABLE receipts (key TEXT PRIMARY KEY, given_at INTEGER NOT NULL, reply TEXT NOT NULL) WITHOUT ROWID;
	CREATE TABLE jobs (
		id INTEGER PRIMARY KEY, state TEXT NOT NULL, sweep INTEGER NOT NULL, context TEXT NOT NULL, snapshot TEXT NOT NULL,
		ended_at INTEGER, ran_for INTEGER NOT NULL, record TEXT NOT NULL);
	CREATE INDEX jobs_by_end ON jobs (ended_at);
	CREATE INDEX jobs_by_sweep ON jobs (sweep) WHERE sweep > 0;`,
}

// A Store is used by one goroutine of one process at a time.
type Store struct {
	db   *sql.DB
	path string
	// lastEnded is nil after a write.
	lastEnded *endedQuery
}

// Open creates or migrates the database in a state folder. One that is damaged, or from a later release, is left as it is.
func Open(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, instance.QueueFile)}
	err := checkHeader(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(s.path)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	s.db = connect(s.path)
	// It is not closed on failure, because closing writes to it.
	if err := s.checkAndMigrate(); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

// Close folds the write-ahead log into the database.
func (s *Store) Close() error { return s.db.Close() }

func connect(path string) *sql.DB {
	// Exclusive locking does without shared memory, which NFS lacks.
	source := url.URL{Scheme: "file", Path: path, RawQuery: "_locking_mode=EXCLUSIVE&_synchronous=FULL&_stmt_cache_size=32"}
	db, _ := sql.Open("sqlite3", source.String()) // fails only for an unknown driver
	db.SetMaxOpenConns(1)
	return db
}

// create makes the database under another name first, so that an empty file is always damage and never a start.
func create(path string) error {
	draft := path + ".new"
	for _, leftover := range []string{draft + "-wal", draft + "-journal", path + "-wal"} {
		if err := os.Rename(leftover, leftover+".old"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	s := &Store{db: connect(draft)}
	_, err := s.db.Exec("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
	if err := errors.Join(err, s.migrate(0), s.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

var errDamaged = errors.New("it is cut short or garbled")

// checkHeader comes before SQLite, which would take an empty file for a new database and discard its write-ahead log.
func checkHeader(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var header [100]byte
	if _, err := io.ReadFull(file, header[:]); err != nil || string(header[:16]) != "SQLite format 3\x00" {
		return errDamaged
	}
	if status, err := file.Stat(); err != nil || status.Size() < int64(binary.BigEndian.Uint16(header[16:])) {
		return errDamaged
	}
	return nil
}

func (s *Store) checkAndMigrate() error {
	var version int
	if err := s.db.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(migrations) {
		return fmt.Errorf("it is from a newer cotenant (schema %d; this one knows %d) and was left untouched: upgrade cotenant", version, len(migrations))
	}
	var verdict string
	if err := s.db.QueryRow("PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" || version == 0 {
		return errDamaged
	}
	return s.migrate(version)
}

func (s *Store) migrate(from int) error {
	for version := from; version < len(migrations); version++ {
		if _, err := s.db.Exec(fmt.Sprintf("BEGIN; %s; PRAGMA user_version = %d; COMMIT", migrations[version], version+1)); err != nil {
			return err
		}
	}
	return nil
}

// explain adds the cure to an error. It passes nil through.
func (s *Store) explain(err error) error {
	cause, _ := errors.AsType[sqlite3.Error](err)
	full := func(errno error) bool { return errors.Is(errno, syscall.ENOSPC) || errors.Is(errno, syscall.EDQUOT) }
	switch {
	case err == nil:
		return nil
	case cause.Code == sqlite3.ErrFull || full(cause.SystemErrno) || full(err):
		return fmt.Errorf("the disk that holds %s is full, or your quota is: free some space there", filepath.Dir(s.path))
	case cause.Code == sqlite3.ErrCorrupt || cause.Code == sqlite3.ErrNotADB || errors.Is(err, errDamaged):
		return fmt.Errorf("the database %s is damaged (%w) and was left untouched: restore it from a backup, "+
			"salvage it with `sqlite3 queue.db .recover`, or move it away to start with an empty queue", s.path, err)
	}
	return fmt.Errorf("the database %s: %w", s.path, err)
}
