package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

var errEnding = errors.New("the daemon is ending")

type server struct {
	http     *http.Server
	listener net.Listener
}

// listen makes the socket, or makes it again after it was deleted.
func (d *daemon) listen() error {
	listener, err := instance.Listen(d.Paths)
	if err != nil {
		return err
	}
	if d.server.http == nil {
		d.server.http = &http.Server{Handler: d.handOver(d.routes()), ReadHeaderTimeout: time.Minute}
	} else {
		d.server.listener.Close()
	}
	d.server.listener = listener
	go func(server *http.Server) { _ = server.Serve(listener) }(d.server.http) // which ends when the listener is closed
	return nil
}

// close lets the replies that are on their way arrive. A client that loses one asks the next daemon.
func (s *server) close() {
	if s.http == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
}

// handOver steps down for a client whose binary is newer.
func (d *daemon) handOver(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if theirs, ok := instance.DecodeBuild(r.Header.Get(api.BuildHeader)); ok && !d.Embedded && theirs.NewerThan(d.build) {
			// Unless the file is still the client's binary, the new daemon would be asked to step down again.
			if file, err := os.Stat(theirs.Path); err == nil && file.ModTime().UnixNano() == theirs.Modified {
				d.end(Handover{theirs.Path})
				http.Error(w, errEnding.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func handle[Request, Reply any](serve func(context.Context, Request) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, api.LargestRequest)).Decode(&request); err != nil {
			http.Error(w, "the daemon cannot read the request: "+err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := serve(r.Context(), request)
		listing, lists := any(reply).(api.Listing)
		refusal, _ := errors.AsType[*api.Error](err)
		switch {
		case err == nil && lists && r.Header.Get("Accept") == api.Compact:
			w.Header().Set("Content-Type", api.Compact)
			_ = listing.WriteCompact(w)
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(reply) // a client that has gone needs no answer
		case errors.Is(err, errEnding):
			panic(http.ErrAbortHandler) // to the client, this daemon has died, and it finds the next
		case refusal != nil && refusal.Usage:
			http.Error(w, err.Error(), http.StatusBadRequest)
		default:
			http.Error(w, err.Error(), http.StatusConflict)
		}
	}
}

// onLoop runs a function on the loop, and waits for its result.
func onLoop[T any](d *daemon, work func() (T, error)) (result T, err error) {
	done := make(chan struct{})
	if !d.post(func() { defer close(done); d.lastRequest = time.Now(); result, err = work() }) {
		return result, errEnding
	}
	<-done
	return result, err
}

// awaitPlan waits, for a while, until the plan that a change has asked for is made.
func (d *daemon) awaitPlan(ctx context.Context, patience time.Duration, needed func() bool) {
	planned, _ := onLoop(d, func() (chan struct{}, error) {
		if needed() {
			return d.planned, nil
		}
		return nil, nil
	})
	if planned == nil {
		return
	}
	select {
	case <-planned:
	case <-ctx.Done():
	case <-d.ctx.Done():
	case <-time.After(patience):
	}
}
