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

// AskEach asks hosts at once. Among several, each remote one has Timeout for it all. The replies are in the hosts' order,
// and a queue that has several names is in them once. ask must change nothing.
func AskEach[T any](ctx context.Context, hosts []*Host, ask func(context.Context, *Host) (T, error)) []Reply[T] {
	replies := make([]Reply[T], len(hosts))
	identities := make([]string, len(hosts))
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
			identities[i] = h.Identity()
		})
	}
	asking.Wait()
	distinct := replies[:0]
	seen := map[string]bool{}
	for i, reply := range replies {
		if identities[i] == "" || !seen[identities[i]] {
			distinct = append(distinct, reply)
		}
		seen[identities[i]] = true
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
