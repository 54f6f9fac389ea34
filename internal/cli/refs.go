package cli

import (
	"context"
	"slices"

	"cotenant/internal/base/hostname"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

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
