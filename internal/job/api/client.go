package api

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/instance"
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

const (
	// patience covers a daemon that has a long queue to read, or that is being replaced.
	patience = 30 * time.Second
	// A daemon that has taken a request and says nothing for this long is stuck.
	longestSilence = 2 * time.Minute
)

// A Client calls the daemon. It rides out a daemon that dies or is replaced, and is safe for concurrent use.
type Client struct {
	paths    config.Paths
	starting Starting
}

// NewClient connects to nothing yet.
func NewClient(paths config.Paths, starting Starting) *Client { return &Client{paths, starting} }

// List gives the jobs that a query chooses.
func (c *Client) List(ctx context.Context, query Query) (Listing, error) {
	return call[Listing](ctx, c, RouteList, query)
}

// Show gives one job in detail.
func (c *Client) Show(ctx context.Context, id int) (Job, error) {
	return call[Job](ctx, c, RouteShow, id)
}

// Source gives what a job was made from.
func (c *Client) Source(ctx context.Context, id int) (Source, error) {
	return call[Source](ctx, c, RouteSource, id)
}

// Submit queues jobs, exactly once, and returns when they are on disk.
func (c *Client) Submit(ctx context.Context, submission job.Submission) (Receipt, error) {
	dependencies := 0
	for _, spec := range submission.Specs {
		dependencies += len(spec.After)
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
	return call[Changed](ctx, c, RouteChange, change)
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
	awaited := Awaited{Targets: targets}
	for {
		progress, err := call[Progress](ctx, c, RouteWait, awaited)
		if err != nil || progress.Done {
			return progress, err
		}
		if progress.Stalled && !awaited.Stalled {
			stalled()
		}
		awaited.Since, awaited.Stalled = progress.Since, progress.Stalled
	}
}

// Status asks the daemon about itself.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, RouteStatus, struct{}{})
}

// call repeats a request until a daemon answers it. That is safe, because the requests that change the queue carry a key.
func call[Reply any](ctx context.Context, c *Client, route string, request any) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	if len(body) > LargestRequest {
		return reply, fmt.Errorf("the request is %s, and the limit is %s: queue fewer jobs at once", config.Bytes(len(body)), config.Bytes(LargestRequest))
	}
	accept := "application/json"
	// Only listings in detail are printed as JSON, where an empty list must stay one.
	if query, lists := request.(Query); lists && !query.Detail && !query.CountsOnly {
		accept = Compact
	}
	var giveUp, holdOff time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := c.exchange(ctx, route, accept, body, &reply)
		_, answered := errors.AsType[*Error](err)
		switch {
		case err == nil || answered:
			return reply, err
		case ctx.Err() != nil:
			return reply, ctx.Err()
		case errors.Is(err, os.ErrPermission):
			return reply, fmt.Errorf("the queue in %s is another user's: set $COTENANT_HOME to a folder of your own", c.paths.State)
		case giveUp.IsZero():
			giveUp = time.Now().Add(patience)
		}
		if errors.Is(err, errHandingOver) {
			holdOff = time.Now().Add(2 * time.Second)
		}
		if time.Now().After(holdOff) {
			if err := c.ensureDaemon(); err != nil {
				return reply, err
			}
		}
		if time.Now().After(giveUp) || errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, fmt.Errorf("the daemon does not answer (%w): see %s, or run `cotenant daemon stop` and try again", err, instance.LogPath(c.paths))
		}
		time.Sleep(pause)
	}
}

func (c *Client) ensureDaemon() error {
	switch {
	case instance.Running(c.paths):
		return nil
	case c.starting == StartNever, c.starting == StartIfUsed && (!instance.Used(c.paths) || instance.Stopped(c.paths)):
		return ErrNoDaemon
	}
	if err := instance.MakeState(c.paths); err != nil {
		return err
	}
	if err := instance.SetStopped(c.paths, false); err != nil {
		return err
	}
	return instance.Start(c.paths)
}

var errHandingOver = errors.New("the daemon is handing over to a newer one")

// exchange uses a connection of its own, which for a local socket costs less than a pool would.
func (c *Client) exchange(ctx context.Context, route, accept string, body []byte, reply any) error {
	conn, err := instance.Dial(ctx, c.paths)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	response, err := roundTrip(conn, route, accept, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if listing, lists := reply.(*Listing); lists && response.Header.Get("Content-Type") == Compact {
		return listing.readCompact(response.Body)
	}
	content, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusServiceUnavailable:
		return errHandingOver
	case response.StatusCode != http.StatusOK:
		return &Error{Message: strings.TrimSpace(string(content)), Usage: response.StatusCode == http.StatusBadRequest}
	}
	return json.Unmarshal(content, reply)
}

func roundTrip(conn net.Conn, route, accept string, body []byte) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, "http://daemon"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = true
	request.Header.Set("Accept", accept)
	request.Header.Set(BuildHeader, instance.ThisBuild().Encode())
	if err := conn.SetDeadline(time.Now().Add(longestSilence)); err != nil {
		return nil, err
	}
	// A daemon that answers without reading all of it makes the write fail, and its answer still counts.
	writeErr := request.Write(conn)
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return nil, errors.Join(writeErr, err)
	}
	return response, nil
}
