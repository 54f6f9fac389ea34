package link

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

// askKeeper writes a line with the path, and then the body. A good answer has a line with the reply's size and the queue's identity.
// That costs both ends much less than HTTP would.
func (h *Host) askKeeper(ctx context.Context, r request) (reply []byte, found bool, err error) {
	conn, err := h.keeperSocket().Dial(ctx)
	if err != nil {
		return nil, false, err
	}
	defer conn.Close()
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	defer stopWatching()
	_, _ = fmt.Fprintf(conn, "%s\n%s", r.path, r.body) // after a failure, no answer comes
	_ = conn.(*net.UnixConn).CloseWrite()
	answer, _ := io.ReadAll(conn) // its size tells whether it is whole
	heading, reply, _ := bytes.Cut(answer, []byte("\n"))
	size, identity, _ := strings.Cut(string(heading), " ")
	if size != strconv.Itoa(len(reply)) {
		return nil, true, errCut
	}
	h.heard.Store(identity)
	return reply, true, nil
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
	lock, err := tryLock(h.file(".kept.lock"), os.O_CREATE)
	if err != nil {
		return err
	}
	defer lock.Close()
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
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		command, err := listener.Accept()
		if err != nil {
			return nil
		}
		go h.passOn(ctx, conn, command)
	}
}

// passOn hangs up on a command for which it has no good answer.
func (h *Host) passOn(ctx context.Context, conn connection, command net.Conn) {
	defer command.Close()
	asked, err := io.ReadAll(io.LimitReader(command, api.LargestRequest))
	if err != nil {
		return
	}
	path, body, _ := bytes.Cut(asked, []byte("\n"))
	reply, err := h.exchange(ctx, conn, request{path: string(path), body: body})
	if err == nil {
		_, _ = fmt.Fprintf(command, "%d %s\n%s", len(reply), conn.identity, reply) // a command that has gone needs no answer
	}
}
