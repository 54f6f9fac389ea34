package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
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

// Transferred counts the bytes that the process, and the children that it has waited for, have read and written.
func (id ID) Transferred() int64 {
	counts, _ := os.ReadFile(file(id.PID, "io"))
	var read, written int64
	_, _ = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written) // not every kernel counts
	return read + written
}

// Children lists those of a process's first thread, far more cheaply than a Scan. Some kernels list none.
func Children(pid int) (children []int) {
	listed, _ := os.ReadFile(file(pid, "task/"+strconv.Itoa(pid)+"/children"))
	for word := range strings.FieldsSeq(string(listed)) {
		child, _ := strconv.Atoi(word)
		children = append(children, child)
	}
	return children
}
