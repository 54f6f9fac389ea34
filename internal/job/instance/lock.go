// Package instance keeps a state folder to one daemon, and lets other processes find, start and reach it.
package instance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/wholefile"
)

// ErrRunning means that the state folder has a daemon already.
var ErrRunning = errors.New("a daemon is running already")

// QueueFile is the name of the database in a state folder.
const QueueFile = "queue.db"

func queuePath(paths config.Paths) string   { return filepath.Join(paths.State, QueueFile) }
func lockPath(paths config.Paths) string    { return filepath.Join(paths.State, "daemon.lock") }
func stoppedPath(paths config.Paths) string { return filepath.Join(paths.State, "daemon.stopped") }

// LogPath is where a detached daemon writes its messages.
func LogPath(paths config.Paths) string { return filepath.Join(paths.State, "daemon.log") }

// MakeState creates the state folder. It holds environments, so it must be this user's alone.
func MakeState(paths config.Paths) error {
	if err := os.MkdirAll(paths.State, 0o700); err != nil {
		return fmt.Errorf("cannot make the state folder; set $COTENANT_HOME to a folder that you can write to: %w", err)
	}
	var status syscall.Stat_t
	if err := syscall.Stat(paths.State, &status); err != nil {
		return fmt.Errorf("examine %s: %w", paths.State, err)
	}
	if int(status.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user: set $COTENANT_HOME to a folder of your own", paths.State)
	}
	if status.Mode&0o077 != 0 {
		return os.Chmod(paths.State, 0o700)
	}
	return nil
}

// A Lock makes its holder the daemon. The kernel frees it however the holder dies.
type Lock struct {
	paths config.Paths
	// The lock on the file tells others the daemon's PID. That on the folder keeps out a second daemon while the file is deleted.
	file, folder *os.File
}

// Acquire takes the lock, or returns ErrRunning.
func Acquire(paths config.Paths) (*Lock, error) {
	folder, err := os.Open(paths.State)
	if err != nil {
		return nil, err
	}
	// A file system that cannot lock a folder has only the other lock.
	err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		folder.Close()
		return nil, ErrRunning
	}
	lock := &Lock{paths: paths, folder: folder}
	lock.file, err = lockFile(paths)
	if err != nil {
		lock.releaseFolder()
		return nil, err
	}
	return lock, nil
}

func lockFile(paths config.Paths) (*os.File, error) {
	file, err := os.OpenFile(lockPath(paths), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A lock of the process, not of the open file, which a child would share between its fork and its exec.
	// So the daemon must not open this file a second time: closing that would free the lock.
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return nil, ErrRunning
	}
	return nil, fmt.Errorf("cannot lock %s; set $COTENANT_HOME to a folder on a local disk: %w", file.Name(), err)
}

var (
	errQueueDeleted = errors.New("the queue's database was deleted")
	errStopped      = errors.New("it was asked to stop")
)

// Keep puts the lock's file back if it was deleted. Its error is a reason for the daemon to leave.
func (l *Lock) Keep() error {
	if !inPlace(l.folder) {
		return errQueueDeleted
	}
	_, err := os.Stat(queuePath(l.paths))
	if errors.Is(err, fs.ErrNotExist) {
		os.Remove(lockPath(l.paths)) // so that nothing starts a daemon for it again
		return errQueueDeleted
	}
	if inPlace(l.file) {
		return nil
	}
	// Without the file, `daemon stop` found no daemon to signal.
	if Stopped(l.paths) {
		return errStopped
	}
	file, err := lockFile(l.paths)
	if errors.Is(err, ErrRunning) {
		return err
	}
	// After any other failure, such as a full disk, the next call tries again.
	if err == nil {
		l.file.Close()
		l.file = file
	}
	return nil
}

// inPlace reports whether an open file has not been deleted or replaced.
func inPlace(file *os.File) bool {
	held, errHeld := file.Stat()
	current, err := os.Stat(file.Name())
	if errHeld != nil || err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return os.SameFile(held, current)
}

// Release lets another daemon start.
func (l *Lock) Release() {
	l.releaseFolder()
	l.file.Close()
}

func (l *Lock) releaseFolder() {
	_ = unix.Flock(int(l.folder.Fd()), unix.LOCK_UN) // a child has the descriptor too, between its fork and its exec
	l.folder.Close()
}

// PID finds the daemon by its lock, so it works when the daemon does not answer. The daemon itself must not call it.
func PID(paths config.Paths) (pid int, running bool) {
	file, err := os.Open(lockPath(paths))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &probe) != nil || probe.Type == unix.F_UNLCK {
		return 0, false
	}
	return int(probe.Pid), true
}

// Running reports whether the state folder has a daemon.
func Running(paths config.Paths) bool {
	_, running := PID(paths)
	return running
}

// Used reports whether a daemon has ever run here.
func Used(paths config.Paths) bool {
	return wholefile.Exists(lockPath(paths)) || wholefile.Exists(queuePath(paths))
}

// Stopped reports whether the user stopped the daemon, so that only the user starts it again.
func Stopped(paths config.Paths) bool { return wholefile.Exists(stoppedPath(paths)) }

// SetStopped records or withdraws the user's wish for no daemon.
func SetStopped(paths config.Paths, stopped bool) error {
	if stopped {
		return os.WriteFile(stoppedPath(paths), nil, 0o600)
	}
	if err := os.Remove(stoppedPath(paths)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
