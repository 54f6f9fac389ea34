package admit

import (
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/job"
	"cotenant/monitor"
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

// numberingCanDiffer reports whether CUDA could count the GPUs otherwise than NVML does: it skips those that it cannot open.
func numberingCanDiffer(gpus []monitor.GPU) bool {
	for i, gpu := range gpus {
		if gpu.Error != "" || gpu.Partitioned || gpu.Index != i {
			return true
		}
	}
	return false
}

// Env adds the variables that put a job on its GPUs and keep it from its neighbours' memory and ports.
func (g *Grant) Env(base job.Words) job.Words {
	var visible, uuids []string
	for _, device := range g.Devices {
		visible, uuids = append(visible, strconv.Itoa(device.Index)), append(uuids, device.UUID)
	}
	// Indices where they are safe, because some programs crash on UUIDs.
	if g.ByUUID {
		visible = uuids
	}
	// A job that queues others passes on its own port, which is ours to replace and not the user's choice.
	inherited, _ := base.Lookup("COTENANT_PORT")
	env := slices.DeleteFunc(slices.Clone(base), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == "COTENANT_MEMORY_BYTES" || (strings.HasSuffix(name, "MASTER_PORT") && value == inherited)
	})
	env = env.With("CUDA_VISIBLE_DEVICES", strings.Join(visible, ",")).
		With("CUDA_DEVICE_ORDER", "PCI_BUS_ID").
		With("COTENANT_GPU_UUIDS", strings.Join(uuids, ","))
	if port, found := freePort(); found {
		env = env.With("COTENANT_PORT", port)
		env = env.WithDefault("MASTER_PORT", port)
		chosen, _ := env.Lookup("MASTER_PORT")
		env = env.WithDefault("PET_MASTER_PORT", chosen)
	}
	if g.Memory > 0 {
		env = env.With("COTENANT_MEMORY_BYTES", strconv.FormatInt(int64(g.Memory), 10))
	}
	if g.Frugal {
		env = env.WithDefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false").WithDefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
	}
	return env
}

// Ports come from below the kernel's own range, so that no outgoing connection takes one before its job does.
const firstPort, portCount = 20000, 9000

// Ports go round from a random start, so that none is given twice while a job may still be on its way to it.
var (
	portOffset = rand.Int64N(portCount)
	portsGiven atomic.Int64
)

func freePort() (string, bool) {
	for range 100 {
		port := firstPort + int((portOffset+portsGiven.Add(1))%portCount)
		if listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: port, IP: net.IPv4(127, 0, 0, 1)}); err == nil {
			listener.Close()
			return strconv.Itoa(port), true
		}
	}
	return "", false
}
