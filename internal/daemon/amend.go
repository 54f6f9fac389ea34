package daemon

import (
	"errors"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
)

// A claimAmender changes running jobs' claims for one request, and takes that back if the request fails.
type claimAmender struct {
	gate  *admit.Gate
	undos []func()
}

func (c *claimAmender) amend(j *job.Job, changed job.Spec, setsMemory bool) (config.Bytes, error) {
	if j.Stop != "" {
		return 0, errors.New("it is being stopped")
	}
	wanted := admit.Amendment{Memory: config.Maybe[config.Memory]{Value: changed.Memory, Known: setsMemory}, TimeLimit: changed.TimeLimit}
	amended, err := c.gate.Amend(j.Last().ClaimID, wanted)
	if err != nil {
		return 0, err
	}
	c.undos = append(c.undos, amended.Undo)
	return amended.Memory, nil
}

func (c *claimAmender) undo() {
	for _, undo := range slices.Backward(c.undos) {
		undo()
	}
}
