package link

import (
	"context"

	"cotenant/config"
	"cotenant/internal/job/joblog"
)

var logPart = Question[joblog.PartQuery, joblog.Part]{
	Name: "log",
	Answer: func(_ context.Context, _ config.Paths, query joblog.PartQuery) (joblog.Part, error) {
		return joblog.ReadPart(query)
	},
}

// Logs is the Fetch of joblog.Options that reads the host's logs. It is nil for this machine.
func (h *Host) Logs() joblog.Fetch {
	if !h.Remote() {
		return nil
	}
	return func(ctx context.Context, query joblog.PartQuery) (joblog.Part, error) {
		return logPart.Ask(ctx, h, query)
	}
}
