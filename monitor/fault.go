package monitor

import (
	"fmt"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

// A Fault is why a GPU, or the whole driver, cannot be read. It goes with an Error, which has the words.
type Fault string

// The faults of a GPU. Hung, NotPermitted and Unreadable can be the driver's too.
const (
	Lost         Fault = "lost"
	Hung         Fault = "hung"
	NotPermitted Fault = "not permitted"
	Unreadable   Fault = "unreadable"
	// Waking is a GPU that has yet to give its first reading. It is Hung if none comes in 20 s.
	Waking Fault = "waking"
	// Released is a GPU that the source was asked to let go of.
	Released Fault = "released"
)

// The faults of the driver.
const (
	NoDriver        Fault = "no driver"
	VersionMismatch Fault = "version mismatch"
)

// MarshalJSON implements json.Marshaler. No fault is null.
func (f Fault) MarshalJSON() ([]byte, error) { return Text(f).MarshalJSON() }

// A problem is a fault with its cause and its cure. The zero problem is none.
type problem struct {
	fault   Fault
	message Text
}

var (
	cardHung     = problem{Hung, "hung: the driver does not answer for this GPU; look for Xid errors in dmesg, then reset it or reboot"}
	cardWaking   = problem{Waking, "not answering yet: it may be waking; `cotenant doctor` waits for it"}
	cardReleased = problem{Released, "released: it is not watched while it is closed, so that it can be reset"}
	driverHung   = problem{Hung, "the NVIDIA driver does not answer: look for Xid errors in dmesg, and reboot if nvidia-smi hangs too"}
	noCards      = problem{NoDriver, "the NVIDIA driver sees no GPU: check lspci and dmesg, or give the container a GPU (docker run --gpus all)"}
)

func driverProblem(ret nvml.Return) problem {
	switch ret {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return problem{NoDriver, "no NVIDIA driver: libnvidia-ml.so.1 was not found; install the driver, or give the container a GPU (docker run --gpus all)"}
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return problem{NoDriver, "the NVIDIA driver is not loaded: run `sudo modprobe nvidia` or reboot, and after a kernel upgrade reinstall the driver"}
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return problem{VersionMismatch, "NVIDIA driver/library version mismatch: the driver was upgraded while the old one was running; reboot"}
	case nvml.ERROR_NO_PERMISSION:
		return problem{NotPermitted, "no permission to use the NVIDIA driver: ask to join the group that owns /dev/nvidiactl"}
	}
	return problem{Unreadable, Text(fmt.Sprintf("the NVIDIA driver failed to start (%v): see whether nvidia-smi works, and look in dmesg", ret))}
}

func cardProblem(ret nvml.Return) problem {
	switch ret {
	case nvml.ERROR_GPU_IS_LOST:
		return problem{Lost, "lost: it has fallen off the bus; reboot, and check its power and cooling"}
	case nvml.ERROR_RESET_REQUIRED:
		return problem{Lost, "lost: it needs a reset; run `sudo nvidia-smi --gpu-reset` or reboot"}
	case nvml.ERROR_NO_PERMISSION:
		return problem{NotPermitted, "not permitted: this user or container may not open it"}
	}
	return problem{Unreadable, Text("unreadable: the driver answers \"" + ret.Error() + "\"; look in dmesg")}
}

// An Xid is a critical error that the driver reported.
type Xid struct {
	Code int       `json:"code"`
	Time time.Time `json:"time"`
}

// An XidClass is what an Xid means for later work on its GPU. A greater one is worse.
type XidClass int

// The classes of Xids.
const (
	XidApplication XidClass = iota // a program's fault, which leaves the GPU in service
	XidWarning                     // perhaps the card's fault, but it can still work
	XidNeedsReset
	XidNeedsReboot
)

// Class follows NVIDIA's Xid catalogue and its Kubernetes device plugin. A code that neither settles is a warning.
func (x Xid) Class() XidClass {
	switch x.Code {
	case 13, 31, 43, 45, 68:
		return XidApplication
	case 46, 48, 62, 64, 95, 119, 120, 140:
		return XidNeedsReset
	case 79:
		return XidNeedsReboot
	}
	return XidWarning
}

// A cardLog keeps what has been seen of each card, for longer than the driver is held.
type cardLog struct {
	mu     sync.Mutex
	byUUID map[string]cardRecord
}

type cardRecord struct {
	latestXid, latestFatalXid, worstXid config.Maybe[Xid]
	widestLink                          config.Maybe[int]
}

func (l *cardLog) addXid(uuid string, xid Xid) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.byUUID[uuid]
	record.latestXid = config.Known(xid)
	if xid.Class() >= XidNeedsReset {
		record.latestFatalXid = config.Known(xid)
	}
	if !record.worstXid.Known || xid.Class() >= record.worstXid.Value.Class() {
		record.worstXid = config.Known(xid)
	}
	l.byUUID[uuid] = record
}

func (l *cardLog) forgetXids(uuid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byUUID[uuid] = cardRecord{widestLink: l.byUUID[uuid].widestLink}
}

// fill notes the width of a card's link, and adds the card's past to its reading.
func (l *cardLog) fill(r *Reading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := l.byUUID[r.UUID]
	if r.PCIeWidth.Value > record.widestLink.Value {
		record.widestLink = r.PCIeWidth
		l.byUUID[r.UUID] = record
	}
	r.Xid = record.latestXid
	r.FatalXid = record.latestFatalXid
	r.WorstXid = record.worstXid
	r.WidestPCIeWidth = record.widestLink
}
