package link

import (
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// A stdioListener has one connection, and is closed when that is.
type stdioListener struct {
	conn    stdioConn
	pending chan net.Conn
}

// listenOnStdio makes standard input and output non-blocking. A blocked read would keep the process's one thread from all other work.
func listenOnStdio() (stdioListener, error) {
	err := errors.Join(syscall.SetNonblock(syscall.Stdin, true), syscall.SetNonblock(syscall.Stdout, true))
	pending := make(chan net.Conn, 1)
	conn := stdioConn{
		in:  os.NewFile(uintptr(syscall.Stdin), "standard input"),
		out: os.NewFile(uintptr(syscall.Stdout), "standard output"),
		end: sync.OnceFunc(func() { close(pending) }),
	}
	pending <- conn
	return stdioListener{conn, pending}, err
}

func (l stdioListener) Accept() (net.Conn, error) {
	conn, open := <-l.pending
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (stdioListener) Close() error     { return nil }
func (l stdioListener) Addr() net.Addr { return l.conn.LocalAddr() }

type stdioConn struct {
	in, out *os.File
	end     func()
}

func (c stdioConn) Read(into []byte) (int, error)  { return c.in.Read(into) }
func (c stdioConn) Write(from []byte) (int, error) { return c.out.Write(from) }

// Close leaves the descriptors open, or the next files would get their numbers.
func (c stdioConn) Close() error {
	c.end()
	return c.SetDeadline(time.Now())
}

func (c stdioConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c stdioConn) SetReadDeadline(t time.Time) error  { return c.in.SetReadDeadline(t) }
func (c stdioConn) SetWriteDeadline(t time.Time) error { return c.out.SetWriteDeadline(t) }
func (stdioConn) LocalAddr() net.Addr                  { return &net.UnixAddr{Name: "ssh"} }
func (c stdioConn) RemoteAddr() net.Addr               { return c.LocalAddr() }
