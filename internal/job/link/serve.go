package link

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job/api"
)

// greeting begins a line, and the queue's identity ends it.
const greeting = "cotenant link 1 "

const statusNoDaemon = http.StatusFailedDependency

// identity is the same for two processes only if they use one queue.
func identity(paths config.Paths) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(proc.Boot()+paths.State)))
}

// A Service is something that a host does for another. Each Question is one.
type Service interface {
	register(*http.ServeMux, config.Paths)
}

// Serve is the far end of a link, on standard input and output. It returns when the near end has gone, or has been silent for a minute.
func Serve(paths config.Paths, services ...Service) error {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/", func(w http.ResponseWriter, r *http.Request) { forward(w, r, paths) })
	var commands attachments
	routes.HandleFunc("POST "+routeAttach, commands.attach)
	routes.HandleFunc("POST "+routeControl, commands.control)
	// A command that is being stopped keeps its output until it has ended.
	defer commands.running.Wait()
	for _, service := range append(services, inspect, logPart) {
		service.register(routes, paths)
	}
	stdio, err := listenOnStdio()
	if err != nil {
		return err
	}
	// What the shell's start-up files have printed may lack its newline.
	if _, err := fmt.Fprintf(stdio.conn, "\n%s%s\n", greeting, identity(paths)); err != nil {
		return err
	}
	server := http.Server{
		Handler:   routes,
		Protocols: protocols(),
		ErrorLog:  log.New(io.Discard, "", 0),
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: Timeout,
			PingTimeout:     3 * Timeout,
			// Input that a command does not read must leave room for its signals.
			MaxReceiveBufferPerStream:     1 << 20,
			MaxReceiveBufferPerConnection: 3 << 20,
		},
	}
	err = server.Serve(stdio)
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// forward calls the daemon as any command here would, so it starts one, and rides out one that is replaced.
func forward(w http.ResponseWriter, r *http.Request, paths config.Paths) {
	starting, _ := strconv.Atoi(r.URL.Query().Get("starting")) // without it, none is started
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.LargestRequest))
	if err != nil {
		writeError(w, err)
		return
	}
	reply, err := api.NewClient(paths, api.Starting(starting)).Forward(r.Context(), r.URL.Path, "application/json", body)
	if err != nil {
		writeError(w, err)
		return
	}
	_, _ = w.Write(reply) // a client that has gone asks again
}

func (q Question[Request, Reply]) register(routes *http.ServeMux, paths config.Paths) {
	routes.HandleFunc("POST /ask/"+q.Name, func(w http.ResponseWriter, r *http.Request) {
		var asked Request
		if decodeKnown(http.MaxBytesReader(w, r.Body, api.LargestRequest), &asked) != nil {
			http.NotFound(w, r)
			return
		}
		reply, err := q.Answer(r.Context(), paths, asked)
		if err == nil {
			err = writeReply(w, reply)
		}
		if err != nil {
			writeError(w, err)
		}
	})
}

// Encoded is a reply that is JSON already. Unlike a json.RawMessage, it is not parsed again on its way out.
type Encoded []byte

func writeReply(w io.Writer, reply any) error {
	encoded, ready := reply.(Encoded)
	if !ready {
		return json.NewEncoder(w).Encode(reply)
	}
	_, err := w.Write(encoded)
	return err
}

// decodeKnown fails if a newer cotenant has asked for something that this one would leave out.
func decodeKnown(from io.Reader, value any) error {
	decoder := json.NewDecoder(from)
	decoder.DisallowUnknownFields()
	return decoder.Decode(value)
}

func writeError(w http.ResponseWriter, err error) {
	refusal, refused := errors.AsType[*api.Error](err)
	status := http.StatusConflict
	switch {
	case errors.Is(err, context.Canceled):
		panic(http.ErrAbortHandler) // it is no refusal, and the request may yet have been carried out
	case errors.Is(err, api.ErrNoDaemon):
		status = statusNoDaemon
	case errors.Is(err, api.ErrNoRoute):
		status = http.StatusNotFound
	case refused && refusal.Usage:
		status = http.StatusBadRequest
	}
	http.Error(w, err.Error(), status)
}
