package api

import (
	"context"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// RouteProspect answers an Enquiry with a Prospect, and queues nothing.
const RouteProspect = "/v1/prospect"

// MostEnquired is how many of a submission's first jobs stand for them all.
const MostEnquired = 1000

// An Enquiry asks when the jobs of a submission would start, if it were queued now.
// It goes to machines that may not get the jobs, so Kinds stand in for their context and commands.
type Enquiry struct {
	Submission job.Submission `json:"submission"`
	Kinds      []job.Kind     `json:"kinds"`
	// Takes is how long like jobs have taken on other machines. It counts only where none has run.
	Takes config.Maybe[time.Duration] `json:"takes"`
}

// A Prospect has spans and no times, so that those of machines whose clocks differ can be compared.
type Prospect struct {
	// Wait is until the last of the jobs would start. It is unknown behind what has no end, such as a process without a claim.
	Wait config.Maybe[time.Duration] `json:"wait"`
	// Guessed says that Wait counts on the end of a job of unknown length.
	Guessed bool `json:"guessed"`
	// Shares says that the last job would start beside another.
	Shares bool `json:"shares"`
	// Takes is how long jobs like the first have taken on this machine.
	Takes config.Maybe[time.Duration] `json:"takes"`

	Paused bool `json:"paused"`
	Queued int  `json:"queued"`
	GPUs   int  `json:"gpus"`
}

// Prospect fails, as Submit would, for a job that could never run.
func (c *Client) Prospect(ctx context.Context, enquiry Enquiry) (Prospect, error) {
	return call[Prospect](ctx, c, RouteProspect, enquiry)
}
