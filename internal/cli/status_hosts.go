package cli

import (
	"context"
	"errors"
	"slices"
	"sync"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/hostname"
	"cotenant/internal/insight/remote"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

// A hostStatus is a machine's view, and the line about the user's queue there, if there is one.
type hostStatus struct {
	view  machine.View
	queue string
}

// readHosts gives exactly the hosts that were named, unless it is for all.
func readHosts(ctx context.Context, paths config.Paths, o statusOptions, remembered []string) (statuses []hostStatus) {
	forAll := len(remembered) > 0 && slices.Contains(o.hosts, hostname.All)
	names := hostsToWatch(o.hosts, remembered)
	if forAll {
		return readAll(ctx, link.ToEach(paths, names), o.sample)
	}
	statuses = make([]hostStatus, len(names))
	var reading sync.WaitGroup
	for i, name := range names {
		reading.Go(func() { statuses[i].view = remote.Read(ctx, link.To(paths, name), o.sample) })
	}
	reading.Wait()
	if at := slices.Index(names, hostname.All); at >= 0 && statuses[at].view.Error != "" {
		remark("all was taken for the name of a host: %s", rememberHosts)
	}
	return statuses
}

// readAll leaves out the first host, which is this machine, and any other name for it.
func readAll(ctx context.Context, hosts []*link.Host, sample bool) (statuses []hostStatus) {
	read := func(ctx context.Context, host *link.Host) (status hostStatus, _ error) {
		if !host.Remote() {
			return status, nil
		}
		status.view = remote.Read(ctx, host, sample)
		// A host that cannot be reached is not tried twice.
		if status.view.Error != "" {
			return status, nil
		}
		ctx, cancel := context.WithTimeout(ctx, 2*queueTimeout)
		defer cancel()
		counts, err := host.Queue(api.StartNever).List(ctx, api.Query{CountsOnly: true})
		status.queue = host.Hint(queueLine(counts, err))
		if failure, failed := errors.AsType[*link.Failure](err); failed {
			status.queue = "Your queue is unknown: " + failure.Cause.Error()
		}
		return status, nil
	}
	for _, reply := range link.AskEach(ctx, hosts, read)[1:] {
		statuses = append(statuses, reply.Value)
	}
	return statuses
}
