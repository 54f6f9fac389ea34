package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// Starting says when a client starts the daemon, if it finds none.
type Starting int

// The ways to treat a missing daemon.
const (
	StartNever  Starting = iota
	StartIfUsed          // when there is a queue, and the user has not stopped its daemon
	StartAlways
)

// ErrNoDaemon means that no daemon runs, and that the client was not to start one.
var ErrNoDaemon = errors.New("the daemon is not running: `cotenant daemon start` starts it")

// A Client calls the daemon. It rides out a daemon that dies or is replaced, and is safe for concurrent use.
type Client struct {
	paths    config.Paths
	starting Starting
	relay    Relay // set in place of those for another machine's daemon
	// idle holds the connection between requests. It is nil unless the client is a lasting one.
	idle chan net.Conn
}

// NewClient connects to nothing yet.
func NewClient(paths config.Paths, starting Starting) *Client {
	return &Client{paths: paths, starting: starting}
}

// NewLastingClient is for a process that makes many requests. It keeps a connection from one to the next.
func NewLastingClient(paths config.Paths, starting Starting) *Client {
	return &Client{paths: paths, starting: starting, idle: make(chan net.Conn, 1)}
}

// List gives the jobs that a query chooses.
func (c *Client) List(ctx context.Context, query Query) (Listing, error) {
	listing, err := c.list(ctx, query)
	listing.useLocalTime(time.Now())
	return listing, err
}

func (c *Client) list(ctx context.Context, query Query) (Listing, error) {
	// Only listings in detail are printed as JSON, where an empty list must stay one. And gob is not for untrusted input.
	if query.Detail || query.CountsOnly || c.relay != nil {
		return call[Listing](ctx, c, RouteList, query)
	}
	var listing Listing
	read := func(response *http.Response) error {
		if response.Header.Get("Content-Type") == Compact {
			return listing.readCompact(response.Body)
		}
		return json.NewDecoder(response.Body).Decode(&listing) // from a daemon of the first release
	}
	err := c.send(ctx, exchange{route: RouteList, accept: Compact, read: read}, query)
	return listing, err
}

// Show gives one job in detail.
func (c *Client) Show(ctx context.Context, id int) (Job, error) {
	j, err := call[Job](ctx, c, RouteShow, id)
	j.useLocalTime(time.Now())
	return j, err
}

// Source gives what a job was made from.
func (c *Client) Source(ctx context.Context, id int) (Source, error) {
	return call[Source](ctx, c, RouteSource, id)
}

// Submit queues jobs, exactly once, and returns when they are on disk.
func (c *Client) Submit(ctx context.Context, submission job.Submission) (Receipt, error) {
	dependencies := 0
	for _, spec := range submission.Specs {
		dependencies += len(spec.After) + len(spec.AfterAny)
	}
	// Here, because they could be too many even to encode.
	if dependencies > job.MaxDependencies {
		return Receipt{}, UsageErrorf("%v", job.ErrDependencies)
	}
	if submission.Key == "" {
		submission.Key = rand.Text()
	}
	return call[Receipt](ctx, c, RouteSubmit, submission)
}

// Change applies a verb to jobs, exactly once.
func (c *Client) Change(ctx context.Context, change Change) (Changed, error) {
	change.Key = rand.Text()
	changed, err := call[Changed](ctx, c, RouteChange, change)
	changed.useLocalTime(time.Now())
	return changed, err
}

// SetPaused stops or restarts the launching of jobs.
func (c *Client) SetPaused(ctx context.Context, paused bool) error {
	_, err := call[struct{}](ctx, c, RoutePause, paused)
	return err
}

// Wait returns when the targets have ended, or without any, all the jobs that are not held.
func (c *Client) Wait(ctx context.Context, targets Targets) (Progress, error) {
	return c.WaitTelling(ctx, targets, func() {})
}

// WaitTelling is Wait, and calls stalled when the targets come to depend on the release of a held job.
func (c *Client) WaitTelling(ctx context.Context, targets Targets, stalled func()) (Progress, error) {
	awaited := Awaited{Targets: targets, OnlySince: c.relay != nil}
	for {
		progress, err := call[Progress](ctx, c, RouteWait, awaited)
		if err != nil || progress.Done {
			return progress, err
		}
		if progress.Stalled && !awaited.Stalled {
			stalled()
		}
		awaited.OnlySince = false
		awaited.Since = progress.Since
		awaited.Stalled = progress.Stalled
	}
}

// Status asks the daemon about itself.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, RouteStatus, struct{}{})
}
