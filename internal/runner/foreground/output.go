package foreground

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// An outputCopy also writes what a command prints to a file. A failure there costs the command nothing.
type outputCopy struct {
	file   *os.File
	failed chan error
}

func openCopy(path string) (c outputCopy, err error) {
	if path == "" {
		return c, nil
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // the open reports it
	c.failed = make(chan error, 1)
	c.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	return c, err
}

// attach empties the file, which until now has kept the last run's output in case this one never started.
func (c outputCopy) attach(cmd *exec.Cmd) {
	if c.file != nil {
		_ = c.file.Truncate(0) // it may be a device or a pipe
		cmd.Stdout = io.MultiWriter(c, os.Stdout)
		cmd.Stderr = io.MultiWriter(c, os.Stderr)
		cmd.WaitDelay = time.Second
	}
}

func (c outputCopy) Write(printed []byte) (int, error) {
	if _, err := c.file.Write(printed); err != nil {
		select {
		case c.failed <- err:
		default:
		}
	}
	return len(printed), nil
}

func (c outputCopy) close(remark func(string)) {
	if c.file == nil {
		return
	}
	err := c.file.Close()
	if len(c.failed) > 0 {
		err = errors.Join(<-c.failed, err)
	}
	if err != nil {
		remark("--output is not complete: " + err.Error())
	}
}
