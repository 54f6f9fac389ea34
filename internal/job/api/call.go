package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/job/instance"
)

const (
	// retryFor covers a daemon that has a long queue to read, or that is being replaced.
	retryFor = 30 * time.Second
	// longestPause is between two tries.
	longestPause = 100 * time.Millisecond
	// A daemon that hands over is given this long, before a client starts one itself.
	handoverTime = 2 * time.Second
	// A daemon that has taken a request and says nothing for this long is stuck.
	longestSilence = 2 * time.Minute
)

var errHandingOver = errors.New("the daemon is handing over to a newer one")

var thisBuild = sync.OnceValue(func() string { return instance.ThisBuild().Encode() })

// An exchange says where a request goes, and how its reply is read.
type exchange struct {
	route  string
	accept string
	read   func(*http.Response) error
}

// call sends a request, and decodes the JSON that answers it.
func call[Reply any](ctx context.Context, c *Client, route string, request any) (Reply, error) {
	var reply Reply
	if c.relay != nil {
		err := c.carry(ctx, route, request, &reply)
		return reply, err
	}
	read := func(response *http.Response) error { return json.NewDecoder(response.Body).Decode(&reply) }
	err := c.send(ctx, exchange{route: route, accept: "application/json", read: read}, request)
	return reply, err
}

func (c *Client) send(ctx context.Context, e exchange, request any) error {
	body, err := encodeRequest(request)
	if err != nil {
		return err
	}
	return c.repeat(ctx, e, body)
}

func encodeRequest(request any) ([]byte, error) {
	body, err := json.Marshal(request)
	if len(body) > LargestRequest {
		return nil, fmt.Errorf("the request is %s, and the limit is %s: queue fewer jobs at once", config.Bytes(len(body)), config.Bytes(LargestRequest))
	}
	return body, err
}

// repeat sends a request until a daemon answers it. That is safe, because the requests that change the queue carry a key.
func (c *Client) repeat(ctx context.Context, e exchange, body []byte) error {
	var giveUp, startFrom time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		err := c.try(ctx, e, body)
		_, answered := errors.AsType[*Error](err)
		switch {
		case err == nil || answered || errors.Is(err, ErrNoRoute):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, os.ErrPermission):
			return fmt.Errorf("the queue in %s is another user's: set $COTENANT_HOME to a folder of your own", c.paths.State)
		case errors.Is(err, errHandingOver):
			startFrom = time.Now().Add(handoverTime)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(retryFor)
		}
		if time.Now().After(startFrom) {
			if err := c.ensureDaemon(); err != nil {
				return err
			}
		}
		if time.Now().After(giveUp) || errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("the daemon does not answer (%w): see %s, or run `cotenant daemon stop` and try again", err, instance.LogPath(c.paths))
		}
		time.Sleep(pause)
	}
}

func (c *Client) ensureDaemon() error {
	switch {
	case instance.Running(c.paths):
		return nil
	case c.starting == StartNever:
		return ErrNoDaemon
	case c.starting == StartIfUsed && (!instance.Used(c.paths) || instance.Stopped(c.paths)):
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

// try may fail because an idle connection's daemon has gone. The next try has a new one.
func (c *Client) try(ctx context.Context, e exchange, body []byte) (err error) {
	var conn net.Conn
	select {
	case conn = <-c.idle:
	default:
		conn, err = instance.Dial(ctx, c.paths)
	}
	if err != nil {
		return err
	}
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	err = e.carryOut(conn, body, c.idle != nil)
	if stopWatching() && err == nil {
		select {
		case c.idle <- conn:
			return nil
		default:
		}
	}
	conn.Close()
	return err
}

func (e exchange) carryOut(conn net.Conn, body []byte, keepAlive bool) error {
	response, err := e.roundTrip(conn, body, keepAlive)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return e.read(response)
	case http.StatusServiceUnavailable:
		return errHandingOver
	case http.StatusNotFound:
		return ErrNoRoute
	}
	message, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return &Error{Message: strings.TrimSpace(string(message)), Usage: response.StatusCode == http.StatusBadRequest}
}

func (e exchange) roundTrip(conn net.Conn, body []byte, keepAlive bool) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, "http://daemon"+e.route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = !keepAlive
	request.Header.Set("Accept", e.accept)
	request.Header.Set(BuildHeader, thisBuild())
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
