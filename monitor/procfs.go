package monitor

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
)

const (
	longestCommand = 4096
	// A directory server can take long to name a user, who is then shown by number for the moment.
	userTimeout = 100 * time.Millisecond
)

// readProc reads the start of one of a process's files. os.ReadFile would make three more system calls.
func readProc(pid int, file string, buffer []byte) []byte {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

func readArguments(pid int) []string {
	var buffer [longestCommand]byte
	line := bytes.TrimRight(readProc(pid, "cmdline", buffer[:]), "\x00 ")
	if len(line) == 0 {
		return nil
	}
	return strings.Split(string(line), "\x00")
}

// readUID gives the real user. The owner of /proc/PID would be root for a process that forbids core dumps.
func readUID(pid int) config.Maybe[int] {
	var buffer [512]byte
	_, rest, _ := bytes.Cut(readProc(pid, "status", buffer[:]), []byte("\nUid:\t"))
	field, _, _ := bytes.Cut(rest, []byte("\t"))
	uid, err := strconv.Atoi(string(field))
	return config.Maybe[int]{Value: uid, Known: err == nil}
}

func userName(uid int) Text { return Text(proc.UserName(uid, userTimeout)) }

func tenths(x float64) float64 { return math.Round(x*10) / 10 }
