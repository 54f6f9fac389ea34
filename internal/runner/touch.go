package runner

import (
	"os"

	"golang.org/x/sys/unix"
)

// TouchFolder returns once the working folder's file system has answered, with an error or without.
func (o Order) TouchFolder() { touch(string(o.Context.Dir), unix.O_DIRECTORY) }

// TouchFiles does the same for the program and the output file.
func (o Order) TouchFiles() {
	program, err := o.findProgram()
	if err == nil && isRegular(program) {
		touch(program, 0)
	}
	if o.Output != "" {
		_, _ = os.Stat(string(o.Output))
	}
}

func isRegular(path string) bool {
	status, err := os.Stat(path)
	return err == nil && status.Mode().IsRegular()
}

// touch opens a file, because NFS can answer a stat from its cache.
func touch(path string, flags int) {
	file, err := os.OpenFile(path, os.O_RDONLY|flags, 0)
	if err == nil {
		file.Close()
	}
}
