package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

// A server carries requests and replies over the daemon's socket.
type server struct {
	paths    config.Paths
	http     *http.Server
	listener net.Listener
}

func newServer(paths config.Paths, handler http.Handler) *server {
	return &server{paths: paths, http: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}}
}

// listen makes the socket, or makes it again if it was deleted.
func (s *server) listen() error {
	if s.listener != nil && instance.SocketExists(s.paths) {
		return nil
	}
	listener, err := instance.Listen(s.paths)
	if err != nil {
		return err
	}
	if s.listener != nil {
		s.listener.Close()
	}
	s.listener = listener
	go func() { _ = s.http.Serve(listener) }() // which ends when the listener is closed
	return nil
}

// close lets the replies that are on their way arrive. A client that loses one asks the next daemon.
func (s *server) close() {
	ctx, cancel := context.WithTimeout(context.Background(), replyGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
}

// handOver ends the daemon for a client whose binary is newer.
func handOver(ours instance.Build, end func(error), next http.Handler) http.Handler {
	same := ours.Encode()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := r.Header.Get(api.BuildHeader)
		if header == same {
			next.ServeHTTP(w, r)
			return
		}
		theirs, given := instance.DecodeBuild(header)
		if !given || !theirs.NewerThan(ours) || !isInstalled(theirs) {
			next.ServeHTTP(w, r)
			return
		}
		end(Handover{theirs.Path})
		http.Error(w, errEnding.Error(), http.StatusServiceUnavailable)
	})
}

// isInstalled reports whether a build's file is still that build. If not, the new daemon would be asked to step down again.
func isInstalled(build instance.Build) bool {
	file, err := os.Stat(build.Path)
	return err == nil && file.ModTime().UnixNano() == build.Modified
}

// A writeReply encodes a reply. A client that has gone needs no answer, so it has no error.
type writeReply[Reply any] func(http.ResponseWriter, *http.Request, Reply)

func writeJSON[Reply any](w http.ResponseWriter, _ *http.Request, reply Reply) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func writeListing(w http.ResponseWriter, r *http.Request, listing api.Listing) {
	switch r.Header.Get("Accept") {
	case api.Compact:
		w.Header().Set("Content-Type", api.Compact)
		_ = listing.WriteCompact(w)
	case api.FirstCompact:
		w.Header().Set("Content-Type", api.FirstCompact)
		_ = listing.WriteFirstCompact(w)
	case api.CompactJSON:
		writeJSON(w, r, listing.InRows())
	default:
		writeJSON(w, r, listing)
	}
}

func handle[Request, Reply any](serve func(context.Context, Request) (Reply, error), write writeReply[Reply]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// A panic must be answered, or its client would take the daemon for dead, and ask again.
		err := catchPanic(func() error {
			var request Request
			err := json.NewDecoder(http.MaxBytesReader(w, r.Body, api.LargestRequest)).Decode(&request)
			if err != nil {
				return api.UsageErrorf("the daemon cannot read the request: %v", err)
			}
			reply, err := serve(r.Context(), request)
			if err == nil {
				write(w, r, reply)
			}
			return err
		})
		if errors.Is(err, errEnding) {
			panic(http.ErrAbortHandler) // to the client, this daemon has died, and it finds the next
		}
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
		}
	}
}

func statusOf(err error) int {
	if _, panicked := errors.AsType[bug](err); panicked {
		return http.StatusInternalServerError
	}
	refusal, refused := errors.AsType[*api.Error](err)
	if refused && refusal.Usage {
		return http.StatusBadRequest
	}
	return http.StatusConflict
}
