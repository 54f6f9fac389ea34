package supervisor

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A job floods its log when it prints floodSize within floodWindow.
const (
	floodSize   = 1 << 20
	floodWindow = 100 * time.Millisecond
	// A pipe this wide holds what a job can print in gatherFor. It counts against the user's allowance, so only a flood gets one.
	widePipe  = 1 << 20
	gatherFor = time.Millisecond
)

// A flood lets a job's many small writes gather in its pipe. Waking for each costs both sides more than the copying does.
type flood struct {
	pipe    int
	since   time.Time
	printed int
	widened bool
}

func (f *flood) count(printed int, now time.Time) {
	if now.Sub(f.since) > floodWindow {
		f.since = now
		f.printed = 0
	}
	f.printed += printed
}

// gather waits a moment, if the job is flooding and its pipe has room for that.
func (f *flood) gather() {
	if f.printed < floodSize {
		return
	}
	if !f.widened {
		_, err := unix.FcntlInt(uintptr(f.pipe), unix.F_SETPIPE_SZ, widePipe)
		f.widened = err == nil
		return
	}
	// During time.Sleep or an ordinary call, the runtime would watch the pipe, and be woken by each write after all.
	moment := unix.NsecToTimespec(gatherFor.Nanoseconds())
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&moment)), 0, 0)
}
