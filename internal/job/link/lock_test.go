package link

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestATurnIsAwaitedOnlyWhileItIsTakenAndNeeded(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "lock")
	always := func() bool { return true }
	unlock, err := awaitTurn(t.Context(), path, always)
	if _, second := tryLock(path, os.O_CREATE); err != nil || !errors.Is(second, errLocked) {
		t.Fatalf("the first got %v, and the second %v", err, second)
	}

	ended, end := context.WithCancel(t.Context())
	end()
	if _, err := awaitTurn(ended, path, always); !errors.Is(err, context.Canceled) {
		t.Errorf("behind another: %v", err)
	}
	if _, err := awaitTurn(ended, filepath.Join(path, "cannot be made"), always); err != nil {
		t.Errorf("without a lock: %v", err)
	}
	looks := 0
	forAWhile := func() bool {
		looks++
		return looks < 3
	}
	if _, err := awaitTurn(t.Context(), path, forAWhile); err != nil || looks != 3 {
		t.Errorf("after %d looks: %v", looks, err)
	}

	unlock()
	if _, err := awaitTurn(t.Context(), path, always); err != nil {
		t.Errorf("once it is free: %v", err)
	}
}
