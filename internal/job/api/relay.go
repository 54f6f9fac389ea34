package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
)

// A Relay carries requests to the daemon of another machine.
type Relay interface {
	Hinter
	// Carry sends JSON to a route, and decodes the reply.
	Carry(ctx context.Context, route string, body []byte, reply any) error
}

// A Hinter makes the commands and the ids in a sentence mean those of its machine.
type Hinter interface{ Hint(sentence string) string }

// NewRelayedClient makes a client of another machine's daemon.
func NewRelayedClient(relay Relay) *Client { return &Client{relay: relay} }

// ErrNoRoute means that the daemon is older than a request.
var ErrNoRoute = errors.New("the daemon does not know this request")

// Changes reports whether a route changes the queue, so that a request which got no answer leaves that in doubt.
func Changes(route string) bool {
	return slices.Contains([]string{RouteSubmit, RouteChange, RoutePause, RouteBook, RouteCancelBooking}, route)
}

// Forward sends JSON to a route for another machine's client, and gives the reply as it is.
func (c *Client) Forward(ctx context.Context, route, accept string, body []byte) (reply []byte, err error) {
	read := func(response *http.Response) (err error) {
		reply, err = io.ReadAll(response.Body)
		return err
	}
	err = c.repeat(ctx, exchange{route: route, accept: accept, read: read}, body)
	return reply, err
}

func (c *Client) carry(ctx context.Context, route string, request, reply any) error {
	body, err := encodeRequest(request)
	if err != nil {
		return err
	}
	if err := c.relay.Carry(ctx, route, body, reply); err != nil {
		return err
	}
	query, _ := request.(Query)
	switch reply := reply.(type) {
	case *Job:
		reply.takeFrom(c.relay, true)
	case *Listing:
		reply.TakeFrom(c.relay, query.Detail)
	case *Progress:
		for i := range reply.Examples {
			reply.Examples[i].takeFrom(c.relay, false)
		}
	case *Receipt:
		hintAll(c.relay, reply.Remarks)
	case *Changed:
		hintAll(c.relay, reply.Remarks)
		hintAll(c.relay, reply.Refusals)
	case *BookingReply:
		hintAll(c.relay, reply.Receipt.Remarks)
	}
	return nil
}

// TakeFrom makes another machine's listing fit to show here. A relayed client has done that to those that it gives.
func (l *Listing) TakeFrom(host Hinter, inDetail bool) {
	host = &repeatingHinter{Hinter: host}
	l.Problem = host.Hint(l.Problem)
	for i := range l.Jobs {
		l.Jobs[i].takeFrom(host, inDetail)
	}
	for i := range l.Sweeps {
		l.Sweeps[i].Reason = host.Hint(l.Sweeps[i].Reason)
	}
}

// A repeatingHinter remembers its last sentence, since a queue is mostly of jobs that wait for the same reason.
type repeatingHinter struct {
	Hinter
	last, hinted string
}

func (r *repeatingHinter) Hint(sentence string) string {
	if sentence != r.last {
		r.last = sentence
		r.hinted = r.Hinter.Hint(sentence)
	}
	return r.hinted
}

// takeFrom also makes true what readers of this machine's jobs take for granted.
func (j *Job) takeFrom(host Hinter, inDetail bool) {
	j.Reason = host.Hint(j.Reason)
	if inDetail && j.Detail == nil {
		j.Detail = &Detail{}
	}
	if j.Detail == nil {
		return
	}
	j.Attempts = len(j.History)
	j.MemoryFrom = host.Hint(j.MemoryFrom)
	hintAll(host, j.Notes)
	for i := range j.History {
		j.History[i].Outcome = host.Hint(j.History[i].Outcome)
	}
}

func hintAll(host Hinter, sentences []string) {
	for i, sentence := range sentences {
		sentences[i] = host.Hint(sentence)
	}
}
