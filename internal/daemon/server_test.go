package daemon

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"cotenant/internal/job/api"
)

func TestAPanicIsAnsweredOnce(t *testing.T) {
	f := newFixture(t)
	go func() {
		for {
			select {
			case work := <-f.loop.inbox:
				work()
			case <-f.loop.ctx.Done():
				return
			}
		}
	}()
	var requests atomic.Int32
	fail := func() error {
		requests.Add(1)
		panic("a mistake")
	}
	mux := http.NewServeMux()
	mux.Handle(api.RouteShow, handle(func(context.Context, int) (api.Job, error) { return api.Job{}, fail() }, writeJSON))
	mux.Handle(api.RouteList, handle(func(context.Context, api.Query) (api.Listing, error) { return api.Listing{}, f.loop.do(fail) }, writeListing))
	socket := newServer(f.paths, mux)
	f.check(socket.listen())
	defer socket.close()

	client := api.NewClient(f.paths, api.StartNever)
	_, offLoop := client.Show(t.Context(), 1)
	_, onLoop := client.List(t.Context(), api.Query{})
	for _, err := range []error{offLoop, onLoop} {
		if err == nil || !strings.Contains(err.Error(), "a bug (a mistake)") {
			t.Errorf("the client was told %v", err)
		}
	}
	if requests.Load() != 2 {
		t.Errorf("2 requests arrived %d times", requests.Load())
	}
	f.check(f.loop.do(func() error { return nil }))
}
