// Package link reaches the cotenant on another workstation, through the user's own ssh.
//
// The only thing that the remote shell sees is a fixed line, which starts `cotenant link`. That prints a greeting, and then
// answers HTTP/2 on its standard input and output: the routes of the daemon there, and Questions that need no daemon.
// Whatever comes back is untrusted text.
package link

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"cotenant/config"
)

const (
	// Timeout is how long a host has to let us in and greet.
	Timeout = 15 * time.Second
	// sharedFor is how long a connection stays after its last use.
	sharedFor = 2 * time.Minute
	// After a failure, a host is left alone for a pause that doubles between these, because a server may ban a client that keeps failing.
	shortestRest = time.Second
	longestRest  = time.Minute
)

// A Host is a workstation. It connects when it is first asked something, and again when it has to. It is safe for concurrent use.
type Host struct {
	// Name is what the user calls it to ssh, and empty for this machine.
	Name  string
	paths config.Paths
	// waiting, if set, makes requests outlast any loss of the connection, and is told of each.
	waiting func(cause error)
	// kept sends requests through a keeper, where there is one.
	kept          bool
	keeperStarted sync.Once
	heard         atomic.Value // its identity, for those who cannot wait for the turn

	// turn guards the rest. It is a channel, so that a wait for it can be given up.
	turn     chan struct{}
	conn     *http.ClientConn
	identity string // of its queue, once it has been reached
	failure  error
	failedAt time.Time
	rest     time.Duration
}

// To connects to nothing yet. Without a name, the host is this machine, and ssh plays no part.
func To(paths config.Paths, name string) *Host {
	return &Host{Name: name, paths: paths, turn: make(chan struct{}, 1)}
}

// Remote reports whether the host is reached through ssh.
func (h *Host) Remote() bool { return h.Name != "" }

// KeepTrying makes requests wait for a host that has been reached once, however long it is gone. Call it before any request.
func (h *Host) KeepTrying(waiting func(cause error)) { h.waiting = waiting }

// A Failure says that a host could not be asked, so that its state is unknown.
type Failure struct {
	Host  string
	Cause error
	// Unanswered is set if the request may have arrived, and been carried out.
	Unanswered bool
}

func (f *Failure) Error() string { return f.Host + ": " + f.Cause.Error() }
func (f *Failure) Unwrap() error { return f.Cause }

var errOlder = errors.New("its cotenant is older than this one, and cannot do this for another machine: install this version there")

// Greet learns the host's Identity, if it can be reached, and keeps no session.
func (h *Host) Greet(ctx context.Context) {
	if conn, err := h.connect(ctx, false); err == nil {
		conn.Close()
	}
}

// A connection is a host's, as it was at one moment.
type connection struct {
	*http.ClientConn
	identity string
}

// connect gives the last failure again while the host is left alone, unless the caller paces its own tries.
// Even with an error, the connection has the identity of a host that has been reached.
func (h *Host) connect(ctx context.Context, paced bool) (connection, error) {
	select {
	case h.turn <- struct{}{}:
	case <-ctx.Done():
		return connection{}, context.Cause(ctx)
	}
	defer func() { <-h.turn }()
	if h.conn != nil && h.conn.Err() == nil {
		return connection{h.conn, h.identity}, nil
	}
	if !paced && time.Since(h.failedAt) < h.rest {
		return connection{identity: h.identity}, resting{h.failure}
	}
	h.failure = h.dial(ctx)
	switch {
	case h.failure == nil:
		h.rest = 0
	case ctx.Err() == nil && paced:
		// The quick tries after a cut are one failure.
		h.failedAt = time.Now()
		h.rest = max(h.rest, shortestRest)
	case ctx.Err() == nil:
		h.failedAt = time.Now()
		h.rest = min(max(2*h.rest, shortestRest), longestRest)
	}
	return connection{h.conn, h.identity}, h.failure
}

// resting is an earlier failure, given in place of another try. It does not unwrap, since a cut would be tried again.
type resting struct{ error }

func (h *Host) dial(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, errSilent)
	defer cancel()
	_, offset := time.Now().Zone()
	session, err := h.Start(ctx, "link --utc-offset="+strconv.Itoa(offset))
	if err != nil {
		return err
	}
	stopWatching := context.AfterFunc(ctx, func() { session.Close() })
	queue, err := readGreeting(ctx, session)
	stopWatching()
	if err != nil {
		session.Close()
		return err
	}
	transport := &http.Transport{
		Protocols:   protocols(),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return session, nil },
		// ssh notices a dead network, but not a cotenant that is stopped or hangs.
		HTTP2: &http.HTTP2Config{SendPingTimeout: Timeout, PingTimeout: 2 * Timeout},
	}
	conn, err := transport.NewClientConn(ctx, "http", "link:80")
	if err != nil {
		session.Close()
		return fmt.Errorf("unreachable: %w", errCut)
	}
	h.conn = conn
	h.identity = queue
	h.heard.Store(queue)
	return nil
}

// readGreeting passes over whatever the shell's start-up files print. Nothing of cotenant's follows the greeting until it is asked.
func readGreeting(ctx context.Context, session *Session) (identity string, err error) {
	lines := bufio.NewReader(session)
	for err == nil || errors.Is(err, bufio.ErrBufferFull) {
		var line []byte
		line, err = lines.ReadSlice('\n')
		rest, found := bytes.CutPrefix(line, []byte(greeting))
		if found && err == nil {
			return string(bytes.TrimSpace(rest)), nil
		}
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	const wrongUsage = 2
	err = session.Wait(ctx)
	failed, ran := errors.AsType[commandError](err)
	switch {
	case ran && failed.status == wrongUsage && bytes.Contains(session.complaint, []byte("cotenant --help")):
		return "", errOlder
	case err == nil:
		return "", errors.New("its shell left without running cotenant: see whether a start-up file there exits, or starts another shell")
	}
	return "", err
}

func protocols() *http.Protocols {
	var only http.Protocols
	only.SetUnencryptedHTTP2(true)
	return &only
}
