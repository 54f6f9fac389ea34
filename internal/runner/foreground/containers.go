package foreground

import (
	"context"
	"syscall"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// KeepContainers makes the containers that an order's job starts use this claim.
func (c *Claim) KeepContainers(order *runner.Order, owner proc.ID) error {
	order.PlanContainers(c.admitter.paths, runner.NewID(0, 0), c.Grant, c.admitter.enclosing.Value.ID)
	return order.AttachContainers(owner)
}

// outlastContainers is called when the main process has ended. The job lasts for the containers that it detached, unless it failed.
func (c *Child) outlastContainers() {
	containers := c.order.Containers.Set
	grace := c.order.Grace
	if c.outcome.Succeeded() {
		stop, stopped := c.awaitContainers()
		if stopped {
			grace = stop.grace
			c.outcome.Kind = stop.kind
			c.outcome.Cause = stop.cause
			c.outcome.Code = config.Known(128 + int(syscall.SIGTERM))
		}
	}
	stopper := runner.NewStopper(0, syscall.SIGTERM, grace, time.Now())
	for keepers := containers.Keepers(); len(keepers) > 0; keepers = containers.Keepers() {
		time.Sleep(stopper.Advance(keepers, time.Now()))
	}
	c.outcome.Notes = append(c.outcome.Notes, stopper.Finish()...)
	c.order.OutlastContainers(&c.outcome)
}

func (c *Child) awaitContainers() (stop stopRequest, stopped bool) {
	if len(c.order.Containers.Set.Keepers()) == 0 {
		return stop, false
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		_ = c.order.Containers.Set.Await(ctx) // it fails only when it is no longer wanted
	}()
	select {
	case <-ctx.Done():
		return stop, false
	case stop = <-c.stops:
		return stop, true
	case <-c.interrupts:
		return stopRequest{runner.Stopped, job.StopToCancel, c.order.Grace}, true
	}
}

// stopDetachedContainers answers a signal that no main process is left to take.
func (c *Child) stopDetachedContainers() {
	select {
	case c.interrupts <- struct{}{}:
	default:
	}
}
