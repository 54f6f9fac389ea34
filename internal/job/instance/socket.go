package instance

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/wholefile"
)

const socketName = "daemon.sock"

// A Socket is one that only its user can reach.
type Socket struct{ Folder, Name string }

// Dial connects to the daemon.
func Dial(ctx context.Context, paths config.Paths) (net.Conn, error) {
	return Socket{paths.State, socketName}.Dial(ctx)
}

// Listen replaces the daemon's socket. Only the holder of the lock may call it.
func Listen(paths config.Paths) (net.Listener, error) {
	return Socket{paths.State, socketName}.Listen()
}

// viaDescriptor gives the socket a short name, because a socket's path may have only 107 bytes and a home's may have more.
func viaDescriptor[T any](s Socket, use func(socket string) (T, error)) (T, error) {
	dir, err := os.Open(s.Folder)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), s.Name))
}

// Dial checks who is listening, since a submission holds the user's environment.
func (s Socket) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := viaDescriptor(s, func(socket string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", socket) })
	if err == nil && !sameUser(conn) {
		conn.Close()
		return nil, fmt.Errorf("the daemon in %s is another user's: %w", s.Folder, os.ErrPermission)
	}
	return conn, err
}

// Listen replaces the socket. Other users' connections are dropped.
func (s Socket) Listen() (net.Listener, error) {
	listener, err := viaDescriptor(s, func(socket string) (*net.UnixListener, error) {
		os.Remove(socket)
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // the short name will mean something else by then
		return listener, os.Chmod(socket, 0o600)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket in %s: %w", s.Folder, err)
	}
	return privateListener{listener}, nil
}

// SocketExists reports whether clients can still find the socket.
func SocketExists(paths config.Paths) bool {
	return wholefile.Exists(filepath.Join(paths.State, socketName))
}

type privateListener struct{ net.Listener }

func (l privateListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || sameUser(conn) {
			return conn, err
		}
		conn.Close()
	}
}

func sameUser(conn net.Conn) (same bool) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return same
}
