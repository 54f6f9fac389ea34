package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// DescriptorPath opens anew what a descriptor of the process refers to.
func (id ID) DescriptorPath(fd int) string { return file(id.PID, "fd/"+strconv.Itoa(fd)) }

// Reads reports whether the process has the reading end of a pipe, as Descriptor names it.
func (id ID) Reads(pipe string) bool {
	open, _ := os.ReadDir(file(id.PID, "fd"))
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if id.Descriptor(fd) != pipe {
			continue
		}
		// The link's own mode says how the file was opened.
		link, err := entry.Info()
		if err == nil && link.Mode()&0o400 != 0 {
			return true
		}
	}
	return false
}

// OwnDescriptors lists this process's, besides the standard three.
func OwnDescriptors() (fds []int, err error) {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if fd > unix.Stderr {
			fds = append(fds, fd)
		}
	}
	return fds, err
}

// CloseOwnOnExec keeps what this process has inherited from the programs that it starts.
func CloseOwnOnExec() error {
	fds, err := OwnDescriptors()
	for _, fd := range fds {
		unix.CloseOnExec(fd)
	}
	return err
}

// Transferred counts the bytes that the process, and the children that it has waited for, have read and written.
func (id ID) Transferred() int64 {
	counts, _ := os.ReadFile(file(id.PID, "io"))
	var read, written int64
	_, _ = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written) // not every kernel counts
	return read + written
}

// Children lists the first hundred or so of a process's first thread, far more cheaply than a Scan. Some kernels list none.
func Children(pid int) (children []int) {
	// Not os.ReadFile, whose garbage would add to every supervisor's memory.
	fd, err := unix.Open(file(pid, "task/"+strconv.Itoa(pid)+"/children"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var listed [1024]byte
	n, _ := unix.Read(fd, listed[:])
	// The last number may be cut short.
	whole := listed[:bytes.LastIndexByte(listed[:max(n, 0)], ' ')+1]
	for word := range strings.FieldsSeq(string(whole)) {
		child, _ := strconv.Atoi(word)
		children = append(children, child)
	}
	return children
}
