package link

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
)

const (
	// A request is repeated this often after a cut. One that may have changed the queue is repeated for insistFor.
	quickTries = 6
	insistFor  = 30 * time.Second

	firstPause   = 25 * time.Millisecond
	longestPause = 10 * time.Second

	largestReply   = 256 << 20
	largestRefusal = 4096
	// Every entry takes hundreds of bytes of memory, and can be spelled in three.
	mostEntries = 2_000_000
)

// A request can be repeated, because those that change the queue carry a key.
type request struct {
	path    string
	body    []byte
	changes bool
}

// sendDirectly repeats a request across cuts. Its error is the host's own refusal, that of ctx, or a Failure.
func (h *Host) sendDirectly(ctx context.Context, r request) ([]byte, error) {
	var firstSent time.Time
	wait := firstPause
	for try := 1; ; try++ {
		conn, err := h.connect(ctx, try > 1 || r.changes || h.waiting != nil)
		if err == nil {
			var reply []byte
			reply, err = h.exchange(ctx, conn, r)
			if !errors.Is(err, errCut) {
				return reply, err
			}
			if firstSent.IsZero() {
				firstSent = time.Now()
			}
		}
		inDoubt := r.changes && !firstSent.IsZero()
		switch {
		case ctx.Err() != nil:
			return nil, &Failure{Host: h.Name, Cause: context.Cause(ctx), Unanswered: inDoubt}
		case errors.Is(err, errCut) && try < quickTries:
		case inDoubt && time.Since(firstSent) < insistFor:
		case h.waiting == nil || conn.identity == "":
			return nil, &Failure{Host: h.Name, Cause: err, Unanswered: inDoubt}
		default:
			h.waiting(err)
		}
		_ = pause(ctx, wait) // the next try sees that ctx has ended
		wait = min(2*wait, longestPause)
	}
}

func (h *Host) exchange(ctx context.Context, conn connection, r request) ([]byte, error) {
	response, err := conn.post(ctx, r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, largestReply+1))
	switch {
	case err != nil:
		return nil, conn.cut(ctx)
	case len(reply) > largestReply || bytes.Count(reply, []byte("{")) > mostEntries:
		return nil, h.failuref("its answer is over the limit of %s or %d entries: ask for fewer jobs", config.Bytes(largestReply), mostEntries)
	case response.StatusCode == http.StatusOK:
		return reply, nil
	}
	return nil, h.refusal(response.StatusCode, reply)
}

func (c connection) post(ctx context.Context, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://link"+path, body)
	if err != nil {
		return nil, err
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return nil, c.cut(ctx)
	}
	return response, nil
}

// cut gives up a connection on which a request has failed, unless its caller gave up that request alone.
func (c connection) cut(ctx context.Context) error {
	if ctx.Err() == nil {
		c.Close()
	}
	return fmt.Errorf("unreachable: %w", errCut)
}

// refusal undoes what writeError did over there.
func (h *Host) refusal(status int, body []byte) error {
	lines := strings.Split(strings.TrimSpace(string(body[:min(len(body), largestRefusal)])), "\n")
	for i, line := range lines {
		lines[i] = text.Clean(line)
	}
	switch status {
	case http.StatusNotFound:
		return &Failure{Host: h.Name, Cause: errOlder}
	case statusNoDaemon:
		return stopped{h}
	}
	return &api.Error{Message: h.Name + ": " + h.Hint(strings.Join(lines, "\n")), Usage: status == http.StatusBadRequest}
}

// stopped is api.ErrNoDaemon, of another host.
type stopped struct{ host *Host }

func (s stopped) Error() string { return s.host.Name + ": " + s.host.Hint(api.ErrNoDaemon.Error()) }
func (s stopped) Unwrap() error { return api.ErrNoDaemon }

func (h *Host) failuref(format string, args ...any) error {
	return &Failure{Host: h.Name, Cause: fmt.Errorf(format, args...)}
}

// ask sends a request as JSON, and decodes the reply.
func (h *Host) ask(ctx context.Context, r request, reply any) error {
	encoded, err := h.send(ctx, r)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(encoded, reply); err != nil {
		return h.failuref("its answer cannot be read: %s", text.Clean(err.Error()))
	}
	return nil
}

// Queue gives a client of the host's daemon.
func (h *Host) Queue(starting api.Starting) *api.Client {
	if !h.Remote() {
		return api.NewClient(h.paths, starting)
	}
	return api.NewRelayedClient(relay{h, starting})
}

// A relay has the cotenant over there call its own daemon.
type relay struct {
	*Host
	starting api.Starting
}

func (r relay) Carry(ctx context.Context, route string, body []byte, reply any) error {
	path := route + "?starting=" + strconv.Itoa(int(r.starting))
	return r.ask(ctx, request{path: path, body: body, changes: api.Changes(route)}, reply)
}

// A Question is answered by the cotenant on a host, without its daemon. It must change nothing, since it may be repeated.
type Question[Request, Reply any] struct {
	Name   string
	Answer func(context.Context, config.Paths, Request) (Reply, error)
}

// Ask calls Answer on a host. From another machine, its error comes as an api.Error.
func (q Question[Request, Reply]) Ask(ctx context.Context, h *Host, asked Request) (Reply, error) {
	if !h.Remote() {
		return q.Answer(ctx, h.paths, asked)
	}
	var reply Reply
	body, err := json.Marshal(asked)
	if err == nil {
		err = h.ask(ctx, request{path: "/ask/" + q.Name, body: body}, &reply)
	}
	return reply, err
}
