package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/joblog"
	"cotenant/internal/runner"
)

// An output carries what the job prints to its log, and to the user's own file.
type output struct {
	jobsEnd int
	ourEnd  *os.File
	drained chan struct{}
	flood   flood

	log *joblog.Writer
	// extra is the user's file. A failure there is noted, and costs the job nothing.
	extra    *outputFile
	extraErr error
}

func openOutput(paths config.Paths, id runner.ID, order runner.Order) (*output, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(ends[0], true); err != nil {
		return nil, err
	}
	_ = os.Mkdir(filepath.Dir(filepath.Dir(id.Log(paths))), 0o700) // the log says what it could not keep
	o := &output{
		jobsEnd: ends[1], ourEnd: os.NewFile(uintptr(ends[0]), "output"), drained: make(chan struct{}),
		flood: flood{pipe: ends[0]}, log: joblog.NewWriter(id.Log(paths), order.LogSize),
	}
	// Its folders must not bring back a working folder that was deleted.
	if order.Output != "" && order.CheckFolder() == nil {
		o.extra, o.extraErr = openExtra(order.Context.Resolve(string(order.Output)), order.Context.Umask, id.Attempt <= 1)
	}
	return o, nil
}

func openExtra(path string, umask int, fresh bool) (*outputFile, error) {
	defer syscall.Umask(syscall.Umask(umask))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	// A FIFO with no reader would block the open.
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | unix.O_NONBLOCK | unix.O_NOCTTY
	if fresh {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return nil, err
	}
	return newOutputFile(file), nil
}

// name is the pipe's in /proc.
func (o *output) name() string {
	var status unix.Stat_t
	_ = unix.Fstat(o.jobsEnd, &status)
	return fmt.Sprintf("pipe:[%d]", status.Ino)
}

func (o *output) start() {
	unix.Close(o.jobsEnd)
	go o.carry()
}

func (o *output) carry() {
	defer close(o.drained)
	buffer := make([]byte, 32<<10)
	for {
		n, err := o.ourEnd.Read(buffer)
		o.write(buffer[:n])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			o.drain(buffer)
		}
		if err != nil {
			return
		}
		o.flood.count(n, time.Now())
		if n < len(buffer) {
			o.flood.gather()
		}
	}
}

// drain takes what is in the pipe now. Its end might never come, if the job passed it to another process, as ssh does to a shared connection.
func (o *output) drain(buffer []byte) {
	fd := int(o.ourEnd.Fd())
	for left, _ := unix.IoctlGetInt(fd, unix.TIOCINQ); left > 0; {
		n, err := unix.Read(fd, buffer[:min(left, len(buffer))])
		if err != nil {
			return
		}
		o.write(buffer[:n])
		left -= n
	}
}

func (o *output) write(printed []byte) {
	if len(printed) == 0 {
		return
	}
	_, _ = o.log.Write(printed)
	if o.extra != nil {
		if _, err := o.extra.Write(printed); err != nil {
			o.extraErr = err
		}
	}
}

// finish ends the log with the detail, if there is one. It adds what went wrong here to the notes.
func (o *output) finish(detail string, notes []string) []string {
	_ = o.ourEnd.SetReadDeadline(time.Unix(1, 0))
	if o.extra != nil {
		o.extra.hurry()
	}
	<-o.drained
	o.ourEnd.Close()
	if o.extra != nil {
		if detail != "" {
			fmt.Fprintf(o.extra, "[cotenant: %s]\n", detail)
		}
		if err := o.extra.Close(); err != nil {
			o.extraErr = err
		}
	}
	if failed, ok := errors.AsType[*fs.PathError](o.extraErr); ok {
		notes = append(notes, text.Clean(fmt.Sprintf("could not write all of its output to %s: %v", text.Shorten(failed.Path, 500), failed.Err)))
	}
	if detail != "" {
		o.log.Remark(detail)
	}
	if err := o.log.Close(); err != nil {
		notes = append(notes, text.Clean(err.Error()))
	}
	return notes
}
