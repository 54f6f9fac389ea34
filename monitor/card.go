package monitor

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

// The driver updates its gauges no faster than this, so refreshes in quick succession share one reading of them.
const gaugeLife = 50 * time.Millisecond

// A card reads one GPU and its MIG slices. Any call may block for ever, so only its poller makes them.
type card struct {
	driver    *driver
	index     int
	processes processTable

	devices []device // the card, then its slices; empty until it has answered
	gauged  time.Time
	// shared is devices, for the sampler.
	shared atomic.Pointer[[]device]
}

// A device is a card or a slice, with the readings that are carried from one poll to the next.
type device struct {
	handle   nvml.Device
	reading  Reading
	instance int // a slice's GPU instance
}

// read gives the card, followed by its slices, or one row with an error.
func (c *card) read(request request) []GPU {
	now := time.Now()
	if request.onInterval || now.Sub(c.gauged) >= gaugeLife {
		ret := c.gauge(request.onInterval || c.gauged.IsZero())
		if ret != nvml.SUCCESS {
			return c.fail(ret, now)
		}
		c.gauged = now
	}
	gpus := make([]GPU, len(c.devices))
	mode := computeMode(c.devices[0].handle)
	for i, d := range c.devices {
		gpu := &gpus[i]
		gpu.Reading = d.reading
		gpu.ReadAt = now
		gpu.Mode = mode
		ret := c.readMemory(d.handle, &gpu.Reading)
		switch {
		case ret == nvml.SUCCESS:
		case gpu.Partitioned && (ret == nvml.ERROR_NO_PERMISSION || ret == nvml.ERROR_NOT_SUPPORTED):
		case gpu.Slice.Known:
			gpu.Reading = failed(gpu.Reading, cardProblem(ret), now)
			continue
		case ret == nvml.ERROR_NOT_SUPPORTED:
			gpu.Unified = true
		default:
			return c.fail(ret, now)
		}
		if gpu.Partitioned {
			continue // its processes are listed under its slices
		}
		rates, ret := d.handle.GetUtilizationRates()
		gpu.Util = percent(rates.Gpu, ret)
		gpu.MemoryUtil = percent(rates.Memory, ret)
		gpu.Processes, ret = c.listProcesses(d.handle, gpu.Util.Value, now)
		if ret == nvml.ERROR_GPU_IS_LOST {
			return c.fail(ret, now)
		}
	}
	c.processes.describe(gpus, request, now)
	return gpus
}

func (c *card) fail(ret nvml.Return, now time.Time) []GPU {
	last := Reading{Index: c.index}
	if len(c.devices) > 0 {
		last = c.devices[0].reading
	}
	c.gauged = time.Time{}
	return []GPU{{Reading: failed(last, cardProblem(ret), now)}}
}

// failed keeps what a GPU is, and forgets how it was doing.
func failed(last Reading, problem problem, at time.Time) Reading {
	return Reading{
		Index: last.Index, Slice: last.Slice, UUID: last.UUID, Name: last.Name, Arch: last.Arch, SMs: last.SMs,
		Partitioned: last.Partitioned, Error: problem.message, Fault: problem.fault, ReadAt: at,
	}
}

// gauge reads what changes slowly, and finds the card first if it is new.
func (c *card) gauge(all bool) nvml.Return {
	if len(c.devices) == 0 {
		found, ret := c.identify()
		if ret != nvml.SUCCESS {
			return ret
		}
		c.devices = []device{found}
	}
	devices := []device{c.devices[0]}
	c.readGauges(devices[0].handle, &devices[0].reading)
	if all {
		c.readHardware(devices[0].handle, &devices[0].reading)
		devices = append(devices, slicesOf(devices[0])...)
	} else {
		devices = append(devices, c.devices[1:]...)
	}
	c.devices = devices
	c.shared.Store(&devices)
	return nvml.SUCCESS
}

func (c *card) identify() (device, nvml.Return) {
	c.driver.opened[c.index].Store(true)
	handle, ret := nvml.DeviceGetHandleByIndex(c.index)
	if ret != nvml.SUCCESS {
		return device{}, ret
	}
	r := Reading{Index: c.index}
	r.UUID, ret = handle.GetUUID()
	if ret != nvml.SUCCESS {
		return device{}, ret
	}
	r.Name, _ = handle.GetName()
	r.MaxSMClock = whole(handle.GetMaxClockInfo(nvml.CLOCK_SM))
	r.MaxPCIeWidth = whole(handle.GetMaxPcieLinkWidth())
	major, minor, ret := handle.GetCudaComputeCapability()
	if ret == nvml.SUCCESS {
		r.Arch = Text(fmt.Sprintf("sm_%d%d", major, minor))
		if c.driver.cores {
			r.SMs = whole(handle.GetNumGpuCores())
			r.SMs.Value /= coresPerSM(major, minor)
		}
	}
	return device{handle: handle, reading: r}, nvml.SUCCESS
}

// NVML counts a card's cores, and not its SMs.
func coresPerSM(major, minor int) int {
	switch {
	case major == 3:
		return 192
	case major == 7, minor == 0 && (major == 6 || major == 8):
		return 64
	}
	return 128
}

func (c *card) readGauges(handle nvml.Device, r *Reading) {
	r.Temperature = amount(handle.GetTemperature(nvml.TEMPERATURE_GPU))
	r.Power = fromMilli(amount(handle.GetPowerUsage()))
	r.PowerLimit = fromMilli(amount(handle.GetEnforcedPowerLimit()))
	if c.driver.energy {
		r.Energy = fromMilli(amount(handle.GetTotalEnergyConsumption()))
	}
	r.SMClock = whole(handle.GetClockInfo(nvml.CLOCK_SM))
	r.MemoryClock = whole(handle.GetClockInfo(nvml.CLOCK_MEM))
	reasons := handle.GetCurrentClocksThrottleReasons
	if c.driver.eventReasons {
		reasons = handle.GetCurrentClocksEventReasons
	}
	events := whole(reasons())
	r.ClockEvents = config.Maybe[ClockEvents]{Value: ClockEvents(events.Value), Known: events.Known}
}

// computeMode is never carried over, because a job may start on any reading.
func computeMode(handle nvml.Device) ComputeMode {
	mode, _ := handle.GetComputeMode()
	switch mode {
	case nvml.COMPUTEMODE_DEFAULT:
		return Shared
	case nvml.COMPUTEMODE_PROHIBITED:
		return Prohibited
	}
	return Exclusive
}

// readHardware takes the readings that a refresh carries over, because some take a real driver milliseconds.
func (c *card) readHardware(handle nvml.Device, r *Reading) {
	r.Fan = amount(handle.GetFanSpeed())
	r.Encoder = engine(handle.GetEncoderUtilization())
	r.Decoder = engine(handle.GetDecoderUtilization())
	r.PCIeWidth = whole(handle.GetCurrPcieLinkWidth())
	r.ECCErrors = whole(handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC))
	if c.driver.remapping {
		_, _, pending, failed, ret := handle.GetRemappedRows()
		r.RemapPending = config.Maybe[bool]{Value: pending, Known: ret == nvml.SUCCESS}
		r.RemapFailed = config.Maybe[bool]{Value: failed, Known: ret == nvml.SUCCESS}
	}
	if c.driver.mig {
		mode, _, ret := handle.GetMigMode()
		r.Partitioned = ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
}

func engine(util, _ uint32, ret nvml.Return) config.Maybe[float64] { return percent(util, ret) }

// slicesOf gives each slice its card's heat and clocks, which hold for it too, but not its power, which would be counted twice.
func slicesOf(parent device) (slices []device) {
	if !parent.reading.Partitioned {
		return nil
	}
	slots, _ := parent.handle.GetMaxMigDeviceCount()
	for slot := range slots {
		handle, ret := parent.handle.GetMigDeviceHandleByIndex(slot)
		if ret != nvml.SUCCESS {
			continue // an empty slot
		}
		p := parent.reading
		r := Reading{
			Index: p.Index, Slice: config.Known(slot), Arch: p.Arch, Temperature: p.Temperature,
			SMClock: p.SMClock, MaxSMClock: p.MaxSMClock, MemoryClock: p.MemoryClock,
		}
		r.UUID, ret = handle.GetUUID()
		if ret != nvml.SUCCESS {
			continue
		}
		r.Name, _ = handle.GetName()
		attributes, ret := handle.GetAttributes()
		r.SMs = whole(attributes.MultiprocessorCount, ret)
		slices = append(slices, device{handle, r, whole(handle.GetGpuInstanceId()).Or(-1)})
	}
	return slices
}

func (c *card) readMemory(handle nvml.Device, r *Reading) nvml.Return {
	known := func(n uint64) config.Maybe[config.Bytes] { return config.Known(config.Bytes(n)) }
	if c.driver.memoryV2 {
		m, ret := handle.GetMemoryInfo_v2()
		if ret == nvml.SUCCESS {
			r.MemoryTotal = known(m.Total)
			r.MemoryReserved = known(m.Reserved)
			r.MemoryUsed = known(m.Used)
			r.MemoryFree = known(m.Free)
			return nvml.SUCCESS
		}
	}
	// The older call cannot tell the driver's share from what is used.
	m, ret := handle.GetMemoryInfo()
	if ret == nvml.SUCCESS {
		r.MemoryTotal = known(m.Total)
		r.MemoryUsed = known(m.Used)
		r.MemoryFree = known(m.Free)
	}
	return ret
}
