package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/internal/job/link"
	"cotenant/internal/job/runs"
)

// A hostListing is one machine's part of what `ls` prints.
type hostListing = link.Reply[api.Listing]

// A farListing has all that `ls` needs, so that a host is asked once.
type farListing struct {
	Listing api.RowListing `json:"listing"`
	Runs    []runs.Run     `json:"runs"`
}

var listingQuestion = link.Question[api.Query, farListing]{Name: "listing"}

// listingService answers listingQuestion. It passes on its daemon's answer as it is, so that it is parsed only once.
func listingService(paths config.Paths) link.Service {
	queue := api.NewLastingClient(paths, api.StartAlways)
	answer := func(ctx context.Context, _ config.Paths, query api.Query) (link.Encoded, error) {
		ran, err := json.Marshal(runsFor(paths, query))
		if err != nil {
			return nil, err
		}
		if query.Targets.Empty() && !hasQueue(paths) {
			return fmt.Appendf(nil, `{"runs":%s}`, ran), nil
		}
		body, err := json.Marshal(query)
		if err != nil {
			return nil, err
		}
		listing, err := queue.Forward(ctx, api.RouteList, api.CompactJSON, body)
		return fmt.Appendf(nil, `{"runs":%s,"listing":%s}`, ran, listing), err
	}
	return link.Question[api.Query, link.Encoded]{Name: listingQuestion.Name, Answer: answer}
}

// hasQueue keeps a look at a machine from making one.
func hasQueue(paths config.Paths) bool { return instance.Used(paths) || instance.Running(paths) }

// askForListings asks the hosts at once, each about its own targets.
func askForListings(ctx context.Context, paths config.Paths, named []hostJobs, query api.Query) []hostListing {
	var hosts []*link.Host
	for _, jobs := range named {
		hosts = append(hosts, jobs.host)
	}
	return link.AskAll(ctx, hosts, func(ctx context.Context, host *link.Host) (api.Listing, error) {
		query := query
		query.Targets = named[slices.Index(hosts, host)].targets
		return listingOn(ctx, paths, host, query)
	})
}

func listingOn(ctx context.Context, paths config.Paths, host *link.Host, query api.Query) (api.Listing, error) {
	if !host.Remote() {
		listing, err := host.Queue(api.StartAlways).List(ctx, query)
		listing.Runs = runsFor(paths, query)
		return listing, err
	}
	far, err := listingQuestion.Ask(ctx, host, query)
	if err != nil {
		return api.Listing{}, err
	}
	listing := far.Listing.Expand()
	listing.Runs = far.Runs
	listing.TakeFrom(host, query.Detail)
	listing.MarkAsOf(host.Name, time.Now())
	return listing, nil
}

// merge puts the hosts' listings one after another. Whether a queue is paused or hindered stays this machine's, unless one host is listed.
func merge(listings []hostListing) api.Listing {
	first := listings[0]
	if len(listings) == 1 && !first.Host.Remote() {
		return first.Value
	}
	jobs := 0
	for _, listed := range listings {
		jobs += len(listed.Value.Jobs)
	}
	merged := api.Listing{
		Jobs: make([]api.Job, 0, jobs), Sweeps: []api.Sweep{}, Runs: []runs.Run{},
		Counts: map[job.State]int{job.Queued: 0, job.Held: 0, job.Running: 0},
	}
	if len(listings) == 1 || !first.Host.Remote() {
		merged.Paused = first.Value.Paused
		merged.Problem = first.Value.Problem
		merged.Clusters = first.Value.Clusters
	}
	for _, listed := range listings {
		merged.Jobs = append(merged.Jobs, listed.Value.Jobs...)
		merged.Sweeps = append(merged.Sweeps, listed.Value.Sweeps...)
		merged.Runs = append(merged.Runs, listed.Value.Runs...)
		merged.UnreadMetrics += listed.Value.UnreadMetrics
		merged.AddCounts(listed.Value)
		merged.Hosts = append(merged.Hosts, api.HostState{
			Name: listed.Host.Name, Error: whyNoAnswer(listed), Paused: listed.Value.Paused, Problem: listed.Value.Problem,
		})
	}
	for _, listed := range listings {
		if listed.Unknown() != nil {
			merged.ExpectedEnd = config.Maybe[time.Time]{}
		}
	}
	return merged
}
