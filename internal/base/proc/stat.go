package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Find looks a PID up. It finds zombies too.
func Find(pid int) (Process, bool) {
	stat, found := OpenStat(pid)
	if !found {
		return Process{}, false
	}
	defer stat.Close()
	return stat.Read()
}

// A Stat is an open /proc/PID/stat. It stays with its process even if the PID is given to another,
// and reading it again costs less than opening it.
type Stat struct {
	pid, fd int
}

// OpenStat fails when there is no such process.
func OpenStat(pid int) (Stat, bool) {
	fd, err := unix.Open(file(pid, "stat"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return Stat{pid, fd}, err == nil
}

// Read fails once the process has ended and been collected.
func (s Stat) Read() (Process, bool) {
	var line [1024]byte
	n, _ := unix.Pread(s.fd, line[:], 0)
	p, ok := parseStat(line[:max(0, n)])
	p.PID = s.pid
	return p, ok
}

// Close must be called once.
func (s Stat) Close() { _ = unix.Close(s.fd) }

// exitingFlag is the kernel's PF_EXITING.
const exitingFlag = 0x4

func parseStat(line []byte) (Process, bool) {
	// The name may hold anything, parentheses included.
	opens := bytes.IndexByte(line, '(')
	closes := bytes.LastIndexByte(line, ')')
	if opens < 0 || closes < opens {
		return Process{}, false
	}
	const (
		state           = 0
		parent          = 1
		group           = 2
		session         = 3
		flags           = 6
		userTime        = 11
		systemTime      = 12
		childUserTime   = 13
		childSystemTime = 14
		threads         = 17
		start           = 19
		pages           = 21
		ignored         = 30
	)
	fields := strings.SplitN(strings.TrimSpace(string(line[closes+1:])), " ", ignored+2)
	if len(fields) <= pages {
		return Process{}, false
	}
	number := func(field int) int {
		if field >= len(fields) {
			return 0
		}
		n, _ := strconv.Atoi(fields[field])
		return n
	}
	return Process{
		ID:           ID{Start: time.Duration(number(start)) * tick},
		Parent:       number(parent),
		Group:        number(group),
		Session:      number(session),
		Name:         string(line[opens+1 : closes]),
		Resident:     int64(number(pages)) * int64(os.Getpagesize()),
		CPU:          time.Duration(number(userTime)+number(systemTime)) * tick,
		CollectedCPU: time.Duration(number(childUserTime)+number(childSystemTime)) * tick,
		Running:      fields[state] == "R",
		Background:   number(ignored)&(1<<(unix.SIGHUP-1)|1<<(unix.SIGQUIT-1)) != 0,
		Blocked:      fields[state] == "D",
		Exiting:      number(flags)&exitingFlag != 0,
		// A process whose first thread has exited looks like a zombie while the others run.
		Dead: (fields[state] == "Z" || fields[state] == "X") && number(threads) <= 1,
	}, true
}
