package supervisor

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"
)

// waitForOutputFile is how long a job that has ended keeps its claim for the sake of its --output file.
const waitForOutputFile = 5 * time.Second

var errNoAnswer = errors.New("its file system does not answer")

// An outputFile is the user's own, which may be on a mount that hangs. A call into that cannot be interrupted, only left behind.
type outputFile struct {
	file   *os.File
	gaveUp chan struct{}
}

func newOutputFile(file *os.File) *outputFile {
	return &outputFile{file: file, gaveUp: make(chan struct{})}
}

// hurry bounds the time that all further calls take together.
func (o *outputFile) hurry() {
	_ = o.file.SetWriteDeadline(time.Now().Add(flushTime)) // which only a pipe has
	time.AfterFunc(waitForOutputFile, func() { close(o.gaveUp) })
}

func (o *outputFile) Write(printed []byte) (int, error) {
	kept := bytes.Clone(printed)
	err := o.call(func() error {
		_, err := o.file.Write(kept)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(printed), nil
}

func (o *outputFile) Close() error { return o.call(o.file.Close) }

func (o *outputFile) call(mayHang func() error) error {
	done := make(chan error, 1)
	go func() { done <- mayHang() }()
	select {
	case err := <-done:
		return err
	case <-o.gaveUp:
		return &fs.PathError{Op: "write", Path: o.file.Name(), Err: errNoAnswer}
	}
}
