// Package failure reads the end of a failed job's log for the cause. Its functions are pure.
//
// A job ran out of GPU memory when it failed and its last lines hold a message with which CUDA, or a library on top
// of it, says so. A message about host memory does not count. Neither does one that the job recovered from, which
// shows in a later, unrelated traceback.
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
	// Ambiguous is set when the log has only a message that bugs and bad installations also cause.
	Ambiguous bool
}

// OutOfMemory reports whether a job that failed did so for want of GPU memory.
func OutOfMemory(lines []string) (OOM, bool) {
	lines = cleaned(lines)
	var oom OOM
	surest := unrelated
	for i, line := range lines {
		meaning := meaningOf(line)
		if meaning == unrelated || recovered(lines[i+1:]) {
			continue
		}
		surest = max(surest, meaning)
		size, known := requested(line)
		if known {
			oom.Requested = config.Known(size)
		}
	}
	if surest == unrelated || surest == ambiguous && slices.ContainsFunc(lines, saysKernelFailed) {
		return OOM{}, false
	}
	oom.Ambiguous = surest == ambiguous
	return oom, true
}

// saysKernelFailed finds a failed assertion or a bad address on the GPU, after which every library fails to start.
func saysKernelFailed(line string) bool {
	if strings.Contains(line, "], thread: [") && strings.Contains(line, "Assertion") {
		return true
	}
	return text.ContainsAny(line, "device-side assert triggered", "an illegal memory access was encountered")
}

// plainBugs are the exceptions that no want of memory raises.
var plainBugs = []string{
	"AttributeError", "FileNotFoundError", "ImportError", "IndexError", "KeyError", "ModuleNotFoundError",
	"NameError", "PermissionError", "SyntaxError", "TypeError", "ZeroDivisionError",
}

// recovered reports whether the job went on to die of a plain bug, which a larger claim would not cure.
func recovered(after []string) bool {
	for _, line := range after {
		if text.ContainsAny(line, "During handling of the above exception", "was the direct cause of") {
			return false
		}
		name, raised := exceptionName(line)
		if raised {
			return slices.Contains(plainBugs, name)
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
			amount := strings.TrimRight(strings.Join(rest[:n], ""), ".:;")
			size, err := config.ParseBytes(strings.Replace(amount, "bytes", "B", 1))
			if err == nil {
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
