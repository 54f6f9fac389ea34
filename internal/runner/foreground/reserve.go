package foreground

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
)

// Reserve waits for room, prints the GPUs' UUIDs, and keeps a claim for the owner until standard input ends.
// With untilOwnerEnds it goes when the owner does, too. With visible it prints CUDA_VISIBLE_DEVICES on a second line.
func (a *Admitter) Reserve(ctx context.Context, options WaitOptions, owner proc.Process, untilOwnerEnds, visible bool) error {
	options.Hurried = true // a program may reserve twice before it does any work
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	signals := catchSignals()
	// In the background, reading the terminal would stop this process.
	signal.Ignore(syscall.SIGTTIN)
	go func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; {
			select {
			case s := <-signals:
				cancel(fmt.Errorf("stopped by a signal (%v) before there was room", s))
			case <-ticks:
				if untilOwnerEnds && !owner.Alive() {
					cancel(fmt.Errorf("process %d ended before there was room", owner.PID))
				}
			}
		}
	}()
	claim, err := a.borrowOrAwait(ctx, options)
	if err != nil {
		return err
	}
	defer claim.Release()
	claim.keep(owner.PID, false)
	answer := strings.Join(claim.Grant.UUIDs(), ",")
	if visible {
		answer += "\n" + claim.Grant.Visible()
	}
	if _, err := fmt.Println(answer); err != nil {
		return err
	}

	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	// With its output ended, uuid=$(cotenant reserve --pid $$ &) returns.
	_ = unix.Dup3(int(null.Fd()), 1, 0)
	// A script's background command gets /dev/null, which is no request to end.
	switch {
	case !sameFile(os.Stdin, null):
		go func() {
			// A terminal refuses a reader in the background, and has not closed.
			if _, err := io.Copy(io.Discard, os.Stdin); !errors.Is(err, syscall.EIO) {
				cancel(nil)
			}
		}()
	case !untilOwnerEnds:
		a.remark("standard input is " + os.DevNull + ", so the claim ends at once: keep a pipe open, or give --pid")
		return nil
	}
	<-ctx.Done()
	return nil
}

// borrowOrAwait answers a program whose job has whole GPUs with those, which it would otherwise wait for in vain.
func (a *Admitter) borrowOrAwait(ctx context.Context, options WaitOptions) (*Claim, error) {
	if a.enclosing.Value.Whole {
		if parts, _ := a.Borrow(); len(parts) > 0 { // or else others may serve
			return parts[0], nil
		}
	}
	return a.Await(ctx, options)
}

func sameFile(a, b *os.File) bool {
	statusA, errA := a.Stat()
	statusB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(statusA, statusB)
}
