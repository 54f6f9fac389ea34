package metrics

import (
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/monitor"
)

// Gather gives the metrics in Prometheus's base units. The queue is unknown when no daemon answers.
func Gather(view machine.View, queue config.Maybe[api.Listing]) []Family {
	var g gathered
	var none labels
	g.add("driver_up", "Whether the NVIDIA driver can be read.", none, truth(view.Error == ""))
	if view.Error == "" {
		g.add("driver_info", "The driver's versions.", none.with("version", string(view.Driver), "cuda", string(view.CUDA)), truth(true))
	}
	g.add("host_cpu_ratio", "Use of all cores together.", none, ratio(view.Host.CPU))
	g.add("host_ram_total_bytes", "The host's memory.", none, plain(view.Host.RAMTotal))
	g.add("host_ram_available_bytes", "Host memory that can be had without swapping.", none, plain(view.Host.RAMAvailable))
	for _, gpu := range view.GPUs {
		on := none.with("gpu", gpu.Label(), "uuid", gpu.UUID)
		g.addGPU(gpu, on)
		g.addTenants(gpu, on)
	}
	waiting := len(view.Waiters)
	for _, waiter := range view.Waiters {
		waiting += waiter.More
	}
	g.add("waiting_jobs", "Queued jobs, in all users' queues that wait for a GPU.", none, plain(config.Known(waiting)))
	g.add("queue_up", "Whether this user's daemon answers.", none, truth(queue.Known))
	if listing, ok := queue.Get(); ok {
		g.add("queue_paused", "Whether the queue is paused.", none, truth(listing.Paused))
		for _, state := range []job.State{job.Running, job.Queued, job.Held} {
			g.add("queue_jobs", "This user's jobs that have not ended.", none.with("state", string(state)), plain(config.Known(listing.Counts[state])))
		}
	}
	return g
}

func (g *gathered) addGPU(gpu machine.GPU, on labels) {
	g.add("gpu_up", "Whether the GPU can be read.", on, truth(gpu.Error == ""))
	g.add("gpu_closed", "Whether a fault keeps new jobs off the GPU.", on, truth(gpu.Closed.Known))
	g.add("gpu_info", "What the GPU is.", on.with("name", gpu.Name, "architecture", string(gpu.Arch)), truth(true))
	g.add("gpu_last_xid", "The code of the latest Xid error since serving began.", on, plain(config.Maybe[int]{Value: gpu.Xid.Value.Code, Known: gpu.Xid.Known}))
	if gpu.Error != "" {
		return
	}
	g.add("gpu_memory_total_bytes", "The GPU's memory.", on, plain(gpu.MemoryTotal))
	g.add("gpu_memory_reserved_bytes", "Memory that the driver keeps.", on, plain(gpu.MemoryReserved))
	g.add("gpu_memory_used_bytes", "Memory in use.", on, plain(gpu.MemoryUsed))
	g.add("gpu_memory_free_bytes", "Memory not in use.", on, plain(gpu.MemoryFree))
	g.add("gpu_memory_promised_bytes", "Memory that is claimed and not yet used.", on, plain(config.Known(gpu.Promised)))
	g.add("gpu_memory_room_bytes", "The largest claim that fits now.", on, plain(gpu.Room))
	g.add("gpu_util_ratio", "Time in which any kernel ran.", on, ratio(gpu.Util))
	g.add("gpu_memory_util_ratio", "Time in which memory was read or written.", on, ratio(gpu.MemoryUtil))
	g.add("gpu_sm_activity_ratio", "Time in which an SM had work, averaged over the SMs.", on, ratio(gpu.SMActivity))
	g.add("gpu_sm_occupancy_ratio", "Resident warps, of the most there can be.", on, ratio(gpu.Occupancy))
	g.add("gpu_tensor_ratio", "Time in which tensor cores worked.", on, ratio(gpu.Tensor))
	g.add("gpu_memory_bandwidth_ratio", "Memory traffic, of the most there can be.", on, ratio(gpu.Bandwidth))
	g.add("gpu_encoder_ratio", "Use of the video encoder.", on, ratio(gpu.Encoder))
	g.add("gpu_decoder_ratio", "Use of the video decoder.", on, ratio(gpu.Decoder))
	g.add("gpu_temperature_celsius", "The GPU's temperature.", on, gpu.Temperature)
	g.add("gpu_fan_ratio", "Fan speed, of its rated most.", on, ratio(gpu.Fan))
	g.add("gpu_power_watts", "Power drawn.", on, gpu.Power)
	g.add("gpu_power_limit_watts", "The power limit in force.", on, gpu.PowerLimit)
	g.add("gpu_energy_joules_total", "Energy used since the driver loaded.", on, gpu.Energy)
	g.add("gpu_sm_clock_hertz", "The SMs' clock.", on, hertz(gpu.SMClock))
	g.add("gpu_memory_clock_hertz", "The memory's clock.", on, hertz(gpu.MemoryClock))
	g.add("gpu_pcie_lanes", "The PCIe link's width now.", on, plain(gpu.PCIeWidth))
	g.add("gpu_pcie_rx_bytes_per_second", "PCIe traffic to the GPU.", on, plain(gpu.PCIeReceived))
	g.add("gpu_pcie_tx_bytes_per_second", "PCIe traffic from the GPU.", on, plain(gpu.PCIeSent))
	g.add("gpu_uncorrected_ecc_errors_total", "Uncorrected memory errors since the driver loaded.", on, plain(gpu.ECCErrors))
	if events, ok := gpu.ClockEvents.Get(); ok {
		slowed := func(reason string, bits monitor.ClockEvents) {
			g.add("gpu_throttled", "Whether this reason holds the clocks down.", on.with("reason", reason), truth(events&bits != 0))
		}
		slowed("power_cap", monitor.PowerCap)
		slowed("thermal", monitor.Thermal)
		slowed("hardware", monitor.HardwareSlowdown|monitor.PowerBrake)
	}
	g.add("gpu_processes", "Processes on the GPU.", on, plain(config.Known(len(gpu.Processes))))
}

// addTenants leaves commands out: their arguments can hold secrets, and a metrics store keeps labels for long.
func (g *gathered) addTenants(gpu machine.GPU, on labels) {
	for _, p := range gpu.Processes {
		of := on.with("pid", strconv.Itoa(p.PID), "user", string(p.User), "name", string(p.Name), "job_id", jobID(p.JobID))
		g.add("process_gpu_memory_bytes", "GPU memory that a process holds.", of, plain(p.Memory))
		g.add("process_gpu_util_ratio", "A process's share of the GPU's time.", of, ratio(p.Util))
	}
	for _, c := range gpu.Claims {
		of := on.with("claim", c.ID, "user", c.User, "name", c.Name, "job_id", jobID(c.JobID))
		if !c.Memory.Known {
			c.Memory = gpu.MemoryTotal
		}
		g.add("claim_memory_bytes", "GPU memory that a job has claimed; all of it for a whole GPU.", of, plain(c.Memory))
	}
}

type gathered []Family

func (g *gathered) add(name, help string, labels labels, value config.Maybe[float64]) {
	if !value.Known {
		return
	}
	name = "cotenant_" + name
	at := slices.IndexFunc(*g, func(f Family) bool { return f.Name == name })
	if at < 0 {
		family := Family{Name: name, Help: help, Type: "gauge"}
		if strings.HasSuffix(name, "_total") {
			family.Type = "counter"
		}
		at = len(*g)
		*g = append(*g, family)
	}
	(*g)[at].Samples = append((*g)[at].Samples, Sample{labels.with(), value.Value})
}

func plain[T int | config.Bytes](m config.Maybe[T]) config.Maybe[float64] {
	return config.Maybe[float64]{Value: float64(m.Value), Known: m.Known}
}

func ratio(percent config.Maybe[float64]) config.Maybe[float64] {
	percent.Value /= 100
	return percent
}

func hertz(mhz config.Maybe[int]) config.Maybe[float64] {
	return config.Maybe[float64]{Value: float64(mhz.Value) * 1e6, Known: mhz.Known}
}

func truth(holds bool) config.Maybe[float64] {
	if holds {
		return config.Known(1.0)
	}
	return config.Known(0.0)
}

func jobID(id config.Maybe[int]) string {
	if !id.Known {
		return ""
	}
	return strconv.Itoa(id.Value)
}
