package admit

import (
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
)

// A Grant is the right to start a job. Its holder must release the claim, or hand it to the job.
type Grant struct {
	ID      int // the request's
	Devices []Device
	Memory  config.Bytes // on each GPU; 0 for whole GPUs
	Claim   *ledger.Entry

	// ByUUID is set where the GPUs' indices are not safe to give to CUDA.
	ByUUID bool
	// Frugal is set for a job that shares, or whose use will be the claim of others that do.
	Frugal bool
	// Trial is set when Memory is only the room in which the job is tried.
	Trial bool
}

// A Device is a GPU that a job was given.
type Device struct {
	Index int
	Label string
	UUID  string
}

// UUIDs are those of its GPUs.
func (g *Grant) UUIDs() (uuids []string) {
	for _, device := range g.Devices {
		uuids = append(uuids, device.UUID)
	}
	return uuids
}

// Visible is the value of CUDA_VISIBLE_DEVICES. It has indices where they are safe, because some programs crash on UUIDs.
func (g *Grant) Visible() string {
	if g.ByUUID {
		return strings.Join(g.UUIDs(), ",")
	}
	var indices []string
	for _, device := range g.Devices {
		indices = append(indices, strconv.Itoa(device.Index))
	}
	return strings.Join(indices, ",")
}

// numberCanDiffer reports whether CUDA could give a GPU another number than NVML does. In PCI order, it skips
// the cards that it cannot open, which shifts only the later ones. MIG on any card changes its whole list.
func (o *Observer) numberCanDiffer(device Device) bool {
	for i, gpu := range o.snapshot.GPUs {
		mayBeSkipped := gpu.Error != "" || o.closureOf(gpu).Known
		if gpu.Partitioned || gpu.Index != i || gpu.Index < device.Index && mayBeSkipped {
			return true
		}
	}
	return false
}
