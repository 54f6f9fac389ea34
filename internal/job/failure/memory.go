// Package failure reads the end of a failed job's log for the cause. Its functions are pure.
//
// A job ran out of GPU memory when it failed and its last lines hold the message with which PyTorch, TensorFlow,
// JAX, CuPy, vLLM or CUDA itself says so. A message about host memory does not count. Neither does one that
// the job recovered from, which shows in a later, unrelated traceback.
package failure

import (
	"slices"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// Lines is how many of a log's last lines to pass. Launchers print much after the error itself.
const Lines = 300

// An OOM is a failure to get GPU memory.
type OOM struct {
	// Requested is the size of the allocation that failed, on top of what the job held.
	Requested config.Maybe[config.Bytes]
}

// OutOfMemory reports whether a job that failed did so for want of GPU memory.
func OutOfMemory(lines []string) (oom OOM, found bool) {
	lines = cleaned(lines)
	for i, line := range lines {
		if saysOutOfMemory(line) && !recovered(lines[i+1:]) {
			found = true
			if size, known := requested(line); known {
				oom.Requested = config.Known(size)
			}
		}
	}
	return oom, found
}

func saysOutOfMemory(line string) bool {
	switch lower := strings.ToLower(line); {
	case text.ContainsAny(lower, "allocator cpu", "host memory", "pinned", "cudamallochost", "cudahostalloc", "defaultcpuallocator"):
		return false
	case text.ContainsAny(line, `" in str(`, `' in str(`): // a traceback that quotes a handler
		return false
	case strings.Contains(line, "OOM when allocating tensor"):
		return strings.Contains(line, "allocator GPU_")
	case strings.Contains(line, "RESOURCE_EXHAUSTED"):
		return text.ContainsAny(lower, "out of memory", "failed to allocate")
	}
	return text.ContainsAny(line, "CUDA out of memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED",
		"cupy.cuda.memory.OutOfMemoryError", "is less than desired GPU memory utilization",
		"cudaMalloc failed: out of memory", "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")
}

// recovered reports whether the job went on to die of a plain bug, which a larger claim would not cure.
func recovered(after []string) bool {
	for _, line := range after {
		if text.ContainsAny(line, "During handling of the above exception", "was the direct cause of") {
			return false
		}
		if name, ok := exceptionName(line); ok {
			return slices.Contains([]string{
				"AttributeError", "FileNotFoundError", "ImportError", "IndexError", "KeyError", "ModuleNotFoundError",
				"NameError", "PermissionError", "SyntaxError", "TypeError", "ZeroDivisionError",
			}, name)
		}
	}
	return false
}

// requested finds the size in "Tried to allocate 2.00 GiB" and "allocating 1,024 bytes".
func requested(line string) (config.Bytes, bool) {
	words := strings.Fields(strings.ReplaceAll(line, ",", ""))
	for i, word := range words {
		if word != "allocate" && word != "allocating" {
			continue
		}
		rest := words[i+1:]
		if len(rest) > 2 && rest[0] == "request" && rest[1] == "for" {
			rest = rest[2:]
		}
		for n := 1; n <= min(2, len(rest)); n++ {
			amount := strings.Replace(strings.TrimRight(strings.Join(rest[:n], ""), ".:;"), "bytes", "B", 1)
			if size, err := config.ParseBytes(amount); err == nil {
				return size, true
			}
		}
	}
	return 0, false
}

// cleaned gives what a terminal would show of each line.
func cleaned(lines []string) []string {
	shown := make([]string, len(lines))
	for i, line := range lines {
		line = strings.TrimRight(line, " \t\r\n")
		shown[i] = text.Clean(line[strings.LastIndexByte(line, '\r')+1:])
	}
	return shown
}
