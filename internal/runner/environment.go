package runner

import (
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/runner/keeper"
	"cotenant/internal/runner/memcap"
)

// A Place is where, and as what, a job runs.
type Place struct {
	// ID is zero outside the queue, and Worker outside `map`.
	ID     ID
	Worker int
	// Grant is nil on a cluster, where Slurm chooses the GPUs and the batch script the port.
	Grant *admit.Grant
	// SharesGPU and NoGPU stand in for it there.
	SharesGPU, NoGPU bool
	// Port is from FreePort, for a caller that records it. With 0, one is chosen here.
	Port int
	// OwnOutput is set when the job prints straight to where its user sent it, and not to a log.
	OwnOutput bool
	Cap       Preload
}

// Environment is a job's variables: the submitter's, and those that put it on its GPUs and keep it from its
// neighbours' memory and ports. Each is there once, because programs differ on which of two counts.
func Environment(submitted job.Words, place Place) job.Words {
	env := keeper.Detach(withoutEnclosingJob(lastOfEach(submitted)))
	if place.Grant != nil {
		env = withPort(withGrant(env, place.Grant), place.Port)
	}
	env = withCap(env, place)
	if place.NoGPU {
		env = env.With("CUDA_VISIBLE_DEVICES", "")
	}
	if place.SharesGPU || (place.Grant != nil && place.Grant.Frugal) {
		// Or these frameworks take nearly all of the GPU's memory at their start.
		env = env.WithDefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
		env = env.WithDefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
	}
	if place.ID.Job != 0 {
		env = env.With("COTENANT_JOB_ID", strconv.Itoa(place.ID.Job))
		env = env.With("COTENANT_ATTEMPT", strconv.Itoa(place.ID.Attempt))
	}
	if place.Worker != 0 {
		env = env.With("COTENANT_WORKER", strconv.Itoa(place.Worker))
	}
	if !place.OwnOutput {
		env = env.WithDefault("PYTHONUNBUFFERED", "1") // Python holds back its output from a pipe
	}
	return env
}

func lastOfEach(env job.Words) job.Words {
	var kept job.Words
	seen := make(map[string]bool, len(env))
	for _, entry := range slices.Backward(env) {
		name, _, _ := strings.Cut(entry, "=")
		if !seen[name] {
			seen[name] = true
			kept = append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

// withoutEnclosingJob drops what describes the submitter's own room. A job that queues others passes on its port,
// which is ours to replace and not the user's choice.
func withoutEnclosingJob(env job.Words) job.Words {
	port, _ := env.Lookup("COTENANT_PORT")
	return slices.DeleteFunc(env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		switch name {
		case "CUDA_VISIBLE_DEVICES", "COTENANT_GPU_UUIDS", "COTENANT_MEMORY_BYTES":
			return true
		}
		return strings.HasSuffix(name, "MASTER_PORT") && value == port
	})
}

// withCap leaves a job under its submitter's cap only if it has borrowed that one's claim too.
func withCap(env job.Words, place Place) job.Words {
	switch {
	case place.Cap != Preload{}:
		return memcap.Environment(env, place.Cap.Library, place.Cap.Counter)
	case place.Grant != nil && place.Grant.Claim == nil:
		return env
	}
	return memcap.WithoutCap(env)
}

func withGrant(env job.Words, grant *admit.Grant) job.Words {
	env = env.With("CUDA_VISIBLE_DEVICES", grant.Visible())
	env = env.With("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
	env = env.With("COTENANT_GPU_UUIDS", strings.Join(grant.UUIDs(), ","))
	if grant.Memory > 0 {
		env = env.With("COTENANT_MEMORY_BYTES", strconv.FormatInt(int64(grant.Memory), 10))
	}
	return env
}

func withPort(env job.Words, number int) job.Words {
	if number == 0 {
		number = FreePort()
	}
	if number == 0 {
		return env
	}
	port := strconv.Itoa(number)
	env = env.With("COTENANT_PORT", port)
	env = env.WithDefault("MASTER_PORT", port)
	chosen, _ := env.Lookup("MASTER_PORT")
	return env.WithDefault("PET_MASTER_PORT", chosen)
}

// Ports come from below the kernel's own range, so that no outgoing connection takes one before its job does.
const (
	firstPort = 20000
	portCount = 9000
)

// Ports go round from a random start, so that none is given twice while a job may still be on its way to it.
var (
	portOffset = rand.Int64N(portCount)
	portsGiven atomic.Int64
)

// FreePort gives a port for a job on this machine, or 0 if it finds none.
func FreePort() int {
	for range 100 {
		port := firstPort + int((portOffset+portsGiven.Add(1))%portCount)
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: port, IP: net.IPv4(127, 0, 0, 1)})
		if err == nil {
			listener.Close()
			return port
		}
	}
	return 0
}
