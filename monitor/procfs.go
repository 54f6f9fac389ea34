package monitor

import (
	"bytes"
	"math"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
)

// gopsutil reads /proc/PID/stat anew for each field. One read for all of them is what keeps the dashboard light.

const (
	clockTick      = 10 * time.Millisecond // USER_HZ is 100 on every Linux that has CUDA
	longestCommand = 4096
	// A directory server can take long to name a user, who is then shown by number for the moment.
	userPatience = 100 * time.Millisecond
)

// A stat is a line of /proc/PID/stat.
type stat struct {
	name         string
	state        byte
	parent       int
	threads      int
	cpu, started time.Duration // started counts from the boot
	resident     config.Bytes
}

// readProc reads the start of one of a process's files. os.ReadFile would make three more system calls.
func readProc(pid int, file string, buffer []byte) []byte {
	f := openProc(pid, file)
	defer f.close()
	return f.read(buffer)
}

// A procFile stays with its process, even if the PID is given to another. The zero procFile reads as empty.
type procFile struct {
	fd   int
	open bool
}

func openProc(pid int, file string) procFile {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return procFile{fd, err == nil}
}

func (f procFile) read(buffer []byte) []byte {
	if !f.open {
		return nil
	}
	n, _ := unix.Pread(f.fd, buffer, 0)
	return buffer[:max(n, 0)]
}

func (f procFile) close() {
	if f.open {
		_ = unix.Close(f.fd)
	}
}

func readStat(pid int) (stat, bool) {
	f := openProc(pid, "stat")
	defer f.close()
	return f.stat()
}

// stat fails for a process that has ended, even if its parent has yet to collect it.
func (f procFile) stat() (stat, bool) {
	var buffer [1024]byte
	s, ok := parseStat(f.read(buffer[:]))
	return s, ok && (s.state != 'Z' || s.threads > 1)
}

func parseStat(line []byte) (s stat, ok bool) {
	// The name may hold spaces and brackets of its own.
	open, end := bytes.IndexByte(line, '('), bytes.LastIndexByte(line, ')')
	if open < 0 || end < open {
		return s, false
	}
	s.name = string(line[open+1 : end])
	position := 2 // as proc(5) numbers the fields
	for field := range bytes.FieldsSeq(line[end+1:]) {
		number := func() int64 { n, _ := strconv.ParseInt(string(field), 10, 64); return n }
		switch position++; position {
		case 3:
			s.state = field[0]
		case 4:
			s.parent = int(number())
		case 14, 15:
			s.cpu += time.Duration(number()) * clockTick
		case 20:
			s.threads = int(number())
		case 22:
			s.started = time.Duration(number()) * clockTick
		case 24:
			s.resident = config.Bytes(number()) * config.Bytes(os.Getpagesize())
			return s, true
		}
	}
	return s, false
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

var bootTime = sync.OnceValue(func() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // it fails only for an unknown clock
	return time.Now().Add(-time.Duration(up.Nano())).Round(clockTick)
})

type userLookup struct {
	name   string
	done   chan struct{}
	giveUp time.Time
}

var userLookups sync.Map // by UID

func userName(uid int) Text {
	entry, begun := userLookups.LoadOrStore(uid, &userLookup{done: make(chan struct{}), giveUp: time.Now().Add(userPatience)})
	lookup := entry.(*userLookup)
	if !begun {
		go func() {
			defer close(lookup.done)
			lookup.name = strconv.Itoa(uid)
			if u, err := user.LookupId(lookup.name); err == nil {
				lookup.name = u.Username
			}
		}()
	}
	select {
	case <-lookup.done:
	case <-time.After(time.Until(lookup.giveUp)):
	}
	select {
	case <-lookup.done:
		return Text(lookup.name)
	default:
		return Text(strconv.Itoa(uid))
	}
}

func tenths(x float64) float64 { return math.Round(x*10) / 10 }
