package link

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

// Even on a shared connection, a session starts two ssh processes here, and a shell and a cotenant there, which costs many
// times what a listing does. So a keeper holds one session open, for the commands that follow one that has asked a host.
//
// A keeper is only a short cut. It carries nothing that changes a queue, and when it has no good answer, the command asks
// for itself. It leaves after keptFor however much it is used, so it is never far behind the settings and binaries.
const keptFor = 2 * time.Minute

// KeepCommand and the host's name are the arguments on which cotenant calls Keep.
const KeepCommand = "keep-link"

const identityHeader = "Cotenant-Queue"

// UseKeeper is for a short command that others like it may follow. Call it before any request.
func (h *Host) UseKeeper() { h.kept = true }

func (h *Host) file(suffix string) string {
	return filepath.Join(h.folder(), h.fileName(suffix))
}

func (h *Host) fileName(suffix string) string {
	return fmt.Sprintf("%.8x%s", sha256.Sum256([]byte(h.Name)), suffix)
}

func (h *Host) keeperSocket() instance.Socket {
	return instance.Socket{Folder: h.folder(), Name: h.fileName(".kept")}
}

// send tries the keeper first, and leaves one behind if there was none.
func (h *Host) send(ctx context.Context, r request) ([]byte, error) {
	if !h.kept || r.changes {
		return h.sendDirectly(ctx, r)
	}
	reply, found, err := h.askKeeper(ctx, r)
	if err == nil {
		return reply, nil
	}
	reply, err = h.sendDirectly(ctx, r)
	if err == nil && !found {
		h.keeperStarted.Do(h.startKeeper)
	}
	return reply, err
}

func (h *Host) askKeeper(ctx context.Context, r request) (reply []byte, found bool, err error) {
	conn, err := h.keeperSocket().Dial(ctx)
	if err != nil {
		return nil, false, err
	}
	defer conn.Close()
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	defer stopWatching()
	asked, err := http.NewRequest(http.MethodPost, "http://keeper"+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, true, err
	}
	if err := asked.Write(conn); err != nil {
		return nil, true, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), asked)
	if err != nil {
		return nil, true, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, true, errCut
	}
	h.heard.Store(response.Header.Get(identityHeader))
	reply, err = io.ReadAll(response.Body)
	return reply, true, err
}

func (h *Host) startKeeper() {
	// Within a job, it would be a process that the job has left behind.
	if os.Getenv(instance.TokenVariable) != "" {
		return
	}
	keeper, err := instance.Detached(h.paths, KeepCommand, h.Name)
	if err == nil && keeper.Start() == nil {
		go func() { _ = keeper.Wait() }()
	}
}

// Keep is the keeper. It returns when its time is up or its session has ended, and at once if there is another.
func (h *Host) Keep(ctx context.Context) error {
	ctx, leave := context.WithTimeout(ctx, keptFor)
	defer leave()
	socket := h.keeperSocket()
	if err := h.makeFolder(); err != nil {
		return err
	}
	lock, err := os.OpenFile(h.file(".kept.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return err
	}
	conn, err := h.connect(ctx, false)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.SetStateHook(func(changed *http.ClientConn) {
		if changed.Err() != nil {
			leave()
		}
	})
	listener, err := socket.Listen()
	if err != nil {
		return err
	}
	defer os.Remove(h.file(".kept"))
	server := http.Server{Handler: h.passOn(conn), ReadHeaderTimeout: Timeout}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // which ends when it is closed
	<-ctx.Done()
	return nil
}

func (h *Host) passOn(conn connection) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.LargestRequest))
		var reply []byte
		if err == nil {
			reply, err = h.exchange(r.Context(), conn, request{path: r.URL.RequestURI(), body: body})
		}
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		w.Header().Set(identityHeader, conn.identity)
		_, _ = w.Write(reply) // a command that has gone needs no answer
	}
}
