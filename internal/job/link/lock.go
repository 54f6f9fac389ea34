package link

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"cotenant/internal/base/wholefile"
)

const lockPause = 20 * time.Millisecond

var errLocked = errors.New("another command has the lock")

// tryLock opens a file, and holds its lock until it is closed. It gives errLocked if another command has the file, or has just deleted it.
func tryLock(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) || !wholefile.Exists(path) {
		err = errLocked
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// awaitTurn waits for a lock while it is needed, and fails only when ctx ends.
// Taking turns only saves work, so a command goes ahead where no lock can be made.
func awaitTurn(ctx context.Context, path string, needed func() bool) (unlock func(), err error) {
	for err == nil && needed() {
		file, lockErr := tryLock(path, os.O_CREATE)
		if lockErr == nil {
			return func() { file.Close() }, nil
		}
		if !errors.Is(lockErr, errLocked) {
			break
		}
		err = pause(ctx, lockPause)
	}
	return func() {}, err
}
