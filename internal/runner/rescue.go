package runner

import (
	"bytes"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"cotenant/internal/base/proc"
)

const (
	readerCheckEvery = 20 * time.Millisecond
	// rescueTime is how long rescued output gets to reach its place, after the job's end.
	rescueTime = time.Second
)

// An outputRescue lets a program go on printing when the launcher that captures its output dies first.
// Its first line would otherwise kill it, by SIGPIPE, before its checkpoint.
type outputRescue struct {
	pipes  map[string]*os.File
	copies []chan struct{}
}

// cover takes hold of each pipe by which a process prints to one of its ancestors.
func (r *outputRescue) cover(living []proc.Process) {
	byPID := map[int]proc.Process{}
	for _, p := range living {
		r.coverPipe(p, syscall.Stdout, byPID)
		r.coverPipe(p, syscall.Stderr, byPID)
		byPID[p.PID] = p
	}
}

func (r *outputRescue) coverPipe(p proc.Process, fd int, earlier map[int]proc.Process) {
	name := p.Descriptor(fd)
	if !strings.HasPrefix(name, "pipe:") || r.pipes[name] != nil {
		return
	}
	reader, found := earlier[p.Parent]
	for found && !reader.Reads(name) {
		reader, found = earlier[reader.Parent]
	}
	if !found {
		return
	}
	pipe, err := os.OpenFile(p.DescriptorPath(fd), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	if r.pipes == nil {
		r.pipes = map[string]*os.File{}
	}
	r.pipes[name] = pipe
	done := make(chan struct{})
	r.copies = append(r.copies, done)
	openOutput := outputOf(reader, fd)
	go func() {
		defer close(done)
		defer pipe.Close()
		for reader.Alive() {
			time.Sleep(readerCheckEvery)
		}
		output := openOutput()
		defer output.Close()
		copyText(output, pipe)
	}()
}

// outputOf gives a way to where a process prints, which works after its death. The file is nil if there is none.
func outputOf(p proc.Process, fd int) (open func() *os.File) {
	const flags = os.O_WRONLY | os.O_APPEND | syscall.O_NONBLOCK | syscall.O_NOCTTY
	target := p.Descriptor(fd)
	if strings.HasPrefix(target, "pipe:") {
		pipe, _ := os.OpenFile(p.DescriptorPath(fd), flags, 0)
		return func() *os.File { return pipe }
	}
	// Not now, because a file system that hangs must not hold up the signal.
	return func() *os.File {
		file, _ := os.OpenFile(target, flags, 0)
		return file
	}
}

// copyText gives up on data, such as a decoder's frames, whose writer should end with its reader.
func copyText(to io.Writer, from io.Reader) {
	buffer := make([]byte, 4096)
	for {
		n, err := from.Read(buffer)
		if err != nil || bytes.IndexByte(buffer[:n], 0) >= 0 {
			return
		}
		_, _ = to.Write(buffer[:n]) // with nowhere to print, the program can still save its work
	}
}

func (r *outputRescue) finish() {
	giveUp := time.Now().Add(rescueTime)
	for _, done := range r.copies {
		select {
		case <-done:
		case <-time.After(time.Until(giveUp)):
		}
	}
	for _, pipe := range r.pipes {
		pipe.Close()
	}
}
