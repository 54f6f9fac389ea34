package keeper

import (
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
)

// inheritedDescriptors are those besides the standard three that this process was started with.
func inheritedDescriptors() []int {
	fds, _ := proc.OwnDescriptors()
	return slices.DeleteFunc(fds, func(fd int) bool {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		return err != nil || flags&unix.FD_CLOEXEC != 0
	})
}

func isClaim(fd int) bool { return ledger.IsEntry(proc.ID{PID: os.Getpid()}.Descriptor(fd)) }

// holdOnlyClaim lets go of a script's pipes and locks.
func holdOnlyClaim() {
	for _, fd := range inheritedDescriptors() {
		if isClaim(fd) {
			syscall.CloseOnExec(fd)
		} else {
			syscall.Close(fd)
		}
	}
}
