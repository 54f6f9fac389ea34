package monitor

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

// Without persistence mode, the driver takes 1 to 3 s for each card, in its start or in the card's first reading.
const startTimeout = 20 * time.Second

// A driver is NVML between a start and a shutdown. The sources of a process share one, and the last to leave shuts it down.
type driver struct {
	version, cuda Text
	lists         processLists
	// Calling a symbol that the driver lacks kills the process. These are the calls added since 2017.
	memoryV2, processUtil, energy, eventReasons, cores, mig, gpm, remapping, initFlags bool

	// opened has an entry for each card. NVML cannot close one card: only a shutdown closes them, and all at once.
	opened []atomic.Bool
	users  atomic.Int32
}

var (
	// driverTurn guards current. It is no mutex, because a start may hang, and those who wait must be able to give up.
	driverTurn = make(chan struct{}, 1)
	current    *driver
)

// openDriver starts NVML unless it runs. skip is nil, or says of each card whether to leave it unopened.
// The caller must close the driver, once none of its calls is under way.
func openDriver(skip []bool, stop <-chan struct{}) (*driver, problem) {
	timeout := time.After(startTimeout)
	select {
	case driverTurn <- struct{}{}:
	case <-stop:
		return nil, driverHung
	case <-timeout:
		return nil, driverHung
	}
	var d *driver
	var p problem
	done := make(chan struct{})
	go func() {
		defer close(done)
		d, p = joinDriver(skip)
		<-driverTurn
	}()
	select {
	case <-done:
		return d, p
	case <-stop:
	case <-timeout:
	}
	go func() {
		<-done
		if d != nil {
			d.close()
		}
	}()
	return nil, driverHung
}

func joinDriver(skip []bool) (*driver, problem) {
	if current == nil {
		d, p := startDriver(skip)
		if d == nil {
			return nil, p
		}
		current = d
	}
	current.users.Add(1)
	return current, problem{}
}

func (d *driver) close() {
	driverTurn <- struct{}{}
	if d.users.Add(-1) == 0 {
		_ = nvml.Shutdown() // if it fails, the next start is counted on top of this one
		current = nil
	}
	<-driverTurn
}

func startDriver(skip []bool) (*driver, problem) {
	if skip != nil && startUnattached(skip) {
		return describeDriver(len(skip)), problem{}
	}
	ret := nvml.Init()
	if ret != nvml.SUCCESS {
		return nil, driverProblem(ret)
	}
	cards, ret := nvml.DeviceGetCount()
	if ret != nvml.SUCCESS || cards == 0 {
		p := noCards
		if ret != nvml.SUCCESS {
			p = driverProblem(ret)
		}
		_ = nvml.Shutdown()
		return nil, p
	}
	d := describeDriver(cards)
	// A plain start may open every card. Where skipping has just failed, another try would be no use.
	for i := range d.opened {
		d.opened[i].Store(skip == nil)
	}
	return d, problem{}
}

// startUnattached starts NVML so that a card is opened only when its handle is asked for.
// It backs out if the cards that are wanted cannot be had that way.
func startUnattached(skip []bool) bool {
	if nvml.InitWithFlags(nvml.INIT_FLAG_NO_ATTACH) != nvml.SUCCESS {
		return false
	}
	cards, ret := nvml.DeviceGetCount()
	works := ret == nvml.SUCCESS && cards == len(skip)
	wanted := slices.Index(skip, false)
	if works && wanted >= 0 {
		_, ret = nvml.DeviceGetHandleByIndex(wanted)
		works = ret == nvml.SUCCESS || ret == nvml.ERROR_GPU_IS_LOST || ret == nvml.ERROR_NO_PERMISSION
	}
	if !works {
		_ = nvml.Shutdown()
	}
	return works
}

func describeDriver(cards int) *driver {
	version, _ := nvml.SystemGetDriverVersion()
	d := &driver{
		version:      Text(version),
		lists:        listsFor(version),
		opened:       make([]atomic.Bool, cards),
		memoryV2:     hasSymbol("nvmlDeviceGetMemoryInfo_v2"),
		processUtil:  hasSymbol("nvmlDeviceGetProcessUtilization"),
		energy:       hasSymbol("nvmlDeviceGetTotalEnergyConsumption"),
		eventReasons: hasSymbol("nvmlDeviceGetCurrentClocksEventReasons"),
		cores:        hasSymbol("nvmlDeviceGetNumGpuCores"),
		mig:          hasSymbol("nvmlDeviceGetMigMode"),
		gpm:          hasSymbol("nvmlGpmQueryDeviceSupport"),
		remapping:    hasSymbol("nvmlDeviceGetRemappedRows"),
		initFlags:    hasSymbol("nvmlInitWithFlags"),
	}
	cuda, ret := nvml.SystemGetCudaDriverVersion()
	if ret == nvml.SUCCESS {
		d.cuda = Text(fmt.Sprintf("%d.%d", cuda/1000, cuda%1000/10))
	}
	return d
}

func hasSymbol(name string) bool { return nvml.Extensions().LookupSymbol(name) == nil }

type integer interface {
	~int | ~uint32 | ~uint64
}

// whole, amount and percent turn an NVML answer into a reading, which is unknown when the call failed.

func whole[N integer](n N, ret nvml.Return) config.Maybe[int] {
	if ret != nvml.SUCCESS {
		return config.Maybe[int]{}
	}
	return config.Known(int(n))
}

func amount[N integer](n N, ret nvml.Return) config.Maybe[float64] {
	if ret != nvml.SUCCESS {
		return config.Maybe[float64]{}
	}
	return config.Known(float64(n))
}

func percent(n uint32, ret nvml.Return) config.Maybe[float64] {
	if n > 100 {
		return config.Maybe[float64]{}
	}
	return amount(n, ret)
}

func fromMilli(m config.Maybe[float64]) config.Maybe[float64] {
	m.Value /= 1000
	return m
}
