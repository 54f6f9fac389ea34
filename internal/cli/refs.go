package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"cotenant/internal/base/hostname"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

// hostJobs are the jobs that a command names on one machine.
type hostJobs struct {
	host    *link.Host
	words   []string // without the host's name
	targets api.Targets
}

// jobsByHost sorts a command's arguments by machine. Those that name none are for that of --host, which is the only one if there are no arguments.
func jobsByHost(cmd *cobra.Command, args []string) ([]hostJobs, error) {
	oneHost := func(name string) ([]*link.Host, error) {
		host, err := hostNamed(name)
		return []*link.Host{host}, err
	}
	return sortByHost(readRefs(cmd.Context(), args, typedHost(cmd)), typedHost(cmd), oneHost)
}

// sortByHost gives each ref to the machines that its host's name means. Without refs, it gives those of unnamed, with no targets.
func sortByHost(refs []link.Named, unnamed string, meantBy func(name string) ([]*link.Host, error)) (named []hostJobs, _ error) {
	if len(refs) == 0 {
		hosts, err := meantBy(unnamed)
		for _, host := range hosts {
			named = append(named, hostJobs{host: host})
		}
		return named, err
	}
	for _, ref := range refs {
		hosts, err := meantBy(ref.Host)
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			at := slices.IndexFunc(named, func(jobs hostJobs) bool { return jobs.host.Name == host.Name })
			if at < 0 {
				at = len(named)
				named = append(named, hostJobs{host: host})
			}
			named[at].words = append(named[at].words, ref.Target)
		}
	}
	for i := range named {
		targets, err := api.ParseTargets(named[i].words)
		if err != nil {
			return nil, wrongUsage(err)
		}
		named[i].targets = targets
	}
	return named, nil
}

// readRefs reads the jobs in a command's arguments. Those that name no host are on unnamed.
// llama:7 is a job's name if that queue has such a job, unless llama is known to be a host.
func readRefs(ctx context.Context, args []string, unnamed string) []link.Named {
	namesOf := map[string][]string{}
	return link.ParseRefs(args, unnamed, func(ref link.Named) bool {
		names, asked := namesOf[ref.Host]
		if !asked && ref.Host != unnamed && !isKnownHost(ref.Host) {
			names = jobNames(ctx, unnamed, ref.Host+":*")
		}
		namesOf[ref.Host] = names
		return slices.Contains(names, link.Ref(ref.Host, ref.Target))
	})
}

func isKnownHost(name string) bool {
	_, settings, _ := loadSettings() // without them, no host is remembered
	return hostname.IsOwn(name) || slices.Contains(settings.Remote.Hosts, name)
}

// jobNames are those on a host that match a pattern. It neither makes a queue, nor starts one that was stopped.
func jobNames(ctx context.Context, machine, pattern string) (names []string) {
	if machine == hostname.All {
		machine = ""
	}
	host, err := hostNamed(machine)
	if err != nil {
		return nil // the command itself will say so
	}
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	listing, _ := host.Queue(api.StartIfUsed).List(ctx, api.Query{Targets: api.Targets{Names: []string{pattern}}}) // which fails if none matches
	for _, j := range listing.Jobs {
		names = append(names, j.Name)
	}
	return names
}
