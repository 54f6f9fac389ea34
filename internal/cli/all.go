package cli

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/job/link"
)

const rememberHosts = "`cotenant config set remote.hosts lab-02,lab-03` names the lab's other machines"

func hostsFlag(cmd *cobra.Command) {
	declareHost(cmd, "of the machine `NAME`, through ssh; all is this one and those of remote.hosts")
}

// hostsToRead gives the machines that one --host names: this one if it is empty, and that and remote.hosts for all.
func hostsToRead(paths config.Paths, typed string) ([]*link.Host, error) {
	switch typed {
	case hostname.All:
		return rememberedHosts(paths, typed)
	case hostname.Auto:
		return nil, usageErrorf("--host auto chooses where a new job goes: to look at every host, there is --host all")
	}
	host, err := hostNamed(typed)
	if err != nil {
		return nil, err
	}
	host.UseKeeper()
	return []*link.Host{host}, nil
}

// rememberedHosts begin with this machine.
func rememberedHosts(paths config.Paths, typed string) ([]*link.Host, error) {
	settings, err := config.Load(paths)
	if err != nil {
		return nil, err
	}
	if len(settings.Remote.Hosts) == 0 {
		return nil, usageErrorf("--host %s needs hosts to ask: %s", typed, rememberHosts)
	}
	hosts := link.ToEach(paths, settings.Remote.Hosts)
	for _, host := range hosts {
		host.UseKeeper()
	}
	return hosts, nil
}

// hostsToWatch is for `status` and the dashboard, which always show this machine. Without remote.hosts, all is
// a name like any other, as it was in the first release.
func hostsToWatch(typed, remembered []string) []string {
	if len(remembered) == 0 || !slices.Contains(typed, hostname.All) {
		return typed
	}
	var names []string
	for _, name := range slices.Concat(remembered, typed) {
		if name != hostname.All && !hostname.IsOwn(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// queueNames has, for the identity of each queue, the first name under which it has answered.
type queueNames struct{ names sync.Map }

func newQueueNames(here *link.Host) *queueNames {
	var q queueNames
	q.names.Store(here.Identity(), "")
	return &q
}

// shownAs is the name under which a host's queue is shown. That is its own, unless it has several.
func (q *queueNames) shownAs(host *link.Host) string {
	identity := host.Identity()
	if identity == "" {
		return host.Name
	}
	name, _ := q.names.LoadOrStore(identity, host.Name)
	return name.(string)
}

// whyNoAnswer is empty for a host that has given what was asked. It leaves out the host's name.
func whyNoAnswer[T any](reply link.Reply[T]) string {
	if reply.Err == nil {
		return ""
	}
	return strings.TrimPrefix(reply.Err.Error(), reply.Host.Name+": ")
}

// noneAnswered gives the hosts' errors, unless some host has given what was asked.
func noneAnswered[T any](replies []link.Reply[T]) error {
	var errs []error
	for _, reply := range replies {
		if reply.Err == nil {
			return nil
		}
		errs = append(errs, reply.Err)
	}
	return errors.Join(errs...)
}
