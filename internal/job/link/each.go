package link

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/base/text"
)

// ToEach gives this machine, and after it the named hosts, less one that has this machine's name.
func ToEach(paths config.Paths, names []string) []*Host {
	hosts := []*Host{To(paths, "")}
	for _, name := range names {
		if !hostname.IsOwn(name) {
			hosts = append(hosts, To(paths, name))
		}
	}
	return hosts
}

// A Reply is what one host has said.
type Reply[T any] struct {
	Host  *Host
	Value T
	Err   error
}

// Unknown is why the host could not be asked. It is nil if it has answered, even with a refusal.
func (r Reply[T]) Unknown() error {
	failure, failed := errors.AsType[*Failure](r.Err)
	if !failed {
		return nil
	}
	return failure.Cause
}

var errSilent = fmt.Errorf("unreachable: no answer for %s", text.Duration(Timeout))

// AskEach is AskAll, with one reply for each queue.
func AskEach[T any](ctx context.Context, hosts []*Host, ask func(context.Context, *Host) (T, error)) []Reply[T] {
	return Distinct(AskAll(ctx, hosts, ask))
}

// AskAll asks hosts at once, and gives their replies in order. Among several, each remote one has Timeout for it all. ask must change nothing.
func AskAll[T any](ctx context.Context, hosts []*Host, ask func(context.Context, *Host) (T, error)) []Reply[T] {
	replies := make([]Reply[T], len(hosts))
	var asking sync.WaitGroup
	for i, h := range hosts {
		asking.Go(func() {
			ctx := ctx
			if h.Remote() && len(hosts) > 1 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, Timeout, errSilent)
				defer cancel()
			}
			value, err := ask(ctx, h)
			replies[i] = Reply[T]{Host: h, Value: value, Err: err}
		})
	}
	asking.Wait()
	return replies
}

// Distinct keeps the first reply of a queue that has several names.
func Distinct[T any](replies []Reply[T]) (distinct []Reply[T]) {
	seen := map[string]bool{}
	for _, reply := range replies {
		identity := reply.Host.Identity()
		if identity == "" || !seen[identity] {
			distinct = append(distinct, reply)
		}
		seen[identity] = true
	}
	return distinct
}

// Identity is the same for two hosts only if they have one queue. It is empty until the host has been reached.
func (h *Host) Identity() string {
	if !h.Remote() {
		return identity(h.paths)
	}
	heard, _ := h.heard.Load().(string)
	return heard
}

const (
	// A host that takes this long to fail is worth remembering, for silentFor.
	slowFailure = 2 * time.Second
	silentFor   = time.Minute
)

// UnlessSilent spares each of a row of commands the wait for a host that has just kept one of them waiting in vain.
func (h *Host) UnlessSilent(ask func() error) error {
	if !h.Remote() {
		return ask()
	}
	mark := h.file(".silent")
	marked, err := os.Stat(mark)
	if err == nil && time.Since(marked.ModTime()).Abs() < silentFor {
		return h.failuref("it did not answer %s ago, and is asked again after a minute", text.Duration(time.Since(marked.ModTime())))
	}
	began := time.Now()
	err = ask()
	_, failed := errors.AsType[*Failure](err)
	if failed && time.Since(began) > slowFailure {
		_ = os.WriteFile(mark, []byte(h.Name+"\n"), 0o600) // without it, the next command waits too
	}
	return err
}
