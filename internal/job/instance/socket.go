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

// viaDescriptor gives the socket a short name, because a socket's path may have only 107 bytes and a home's may have more.
func viaDescriptor[T any](paths config.Paths, use func(socket string) (T, error)) (T, error) {
	dir, err := os.Open(paths.State)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// Dial connects to the daemon. A submission holds the user's environment, so it checks who is listening.
func Dial(ctx context.Context, paths config.Paths) (net.Conn, error) {
	conn, err := viaDescriptor(paths, func(socket string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", socket) })
	if err == nil && !sameUser(conn) {
		conn.Close()
		return nil, fmt.Errorf("the daemon in %s is another user's: %w", paths.State, os.ErrPermission)
	}
	return conn, err
}

// Listen replaces the socket. Only the holder of the lock may call it. Other users' connections are dropped.
func Listen(paths config.Paths) (net.Listener, error) {
	listener, err := viaDescriptor(paths, func(socket string) (*net.UnixListener, error) {
		os.Remove(socket)
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // the short name will mean something else by then
		return listener, os.Chmod(socket, 0o600)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket in %s: %w", paths.State, err)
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
