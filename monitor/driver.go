package monitor

import (
	"errors"
	"fmt"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

// Without persistence mode, the driver takes a second or more for each card.
const driverPatience = 20 * time.Second

// A driver is NVML after a successful start. It is never shut down, because a call to a hung GPU may still be inside it.
type driver struct {
	version, cuda Text
	cards         int
	// Calling a symbol that the driver lacks kills the process. These are the calls added since 2017.
	memoryV2, mpsList, processUtil, energy, eventReasons, cores, mig, gpm bool
}

var (
	// starting guards started. It is no mutex, because a start may hang, and those who wait must be able to give up.
	starting = make(chan struct{}, 1)
	started  *driver
)

// loadDriver starts NVML, once for the process. Its errors give the cause and the cure.
func loadDriver(stop <-chan struct{}) (*driver, error) {
	type outcome struct {
		driver *driver
		err    error
	}
	done := make(chan outcome, 1)
	for giveUp, turn := time.After(driverPatience), starting; ; {
		select {
		case turn <- struct{}{}:
			turn = nil
			go func() {
				var err error
				if started == nil {
					started, err = startDriver()
				}
				done <- outcome{started, err}
				<-starting
			}()
			continue
		case result := <-done:
			return result.driver, result.err
		case <-stop:
		case <-giveUp:
		}
		return nil, errors.New("the NVIDIA driver does not answer: look for Xid errors in dmesg, and reboot if nvidia-smi hangs too")
	}
}

func startDriver() (*driver, error) {
	if ret := nvml.Init(); ret != nvml.SUCCESS {
		return nil, driverProblem(ret)
	}
	cards, ret := nvml.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, driverProblem(ret)
	}
	if cards == 0 {
		return nil, errors.New("the NVIDIA driver sees no GPU: check lspci and dmesg, or give the container a GPU (docker run --gpus all)")
	}
	has := func(symbol string) bool { return nvml.Extensions().LookupSymbol(symbol) == nil }
	d := &driver{
		cards:        cards,
		memoryV2:     has("nvmlDeviceGetMemoryInfo_v2"),
		mpsList:      has("nvmlDeviceGetMPSComputeRunningProcesses"),
		processUtil:  has("nvmlDeviceGetProcessUtilization"),
		energy:       has("nvmlDeviceGetTotalEnergyConsumption"),
		eventReasons: has("nvmlDeviceGetCurrentClocksEventReasons"),
		cores:        has("nvmlDeviceGetNumGpuCores"),
		mig:          has("nvmlDeviceGetMigMode"),
		gpm:          has("nvmlGpmQueryDeviceSupport"),
	}
	version, _ := nvml.SystemGetDriverVersion()
	d.version = Text(version)
	if cuda, ret := nvml.SystemGetCudaDriverVersion(); ret == nvml.SUCCESS {
		d.cuda = Text(fmt.Sprintf("%d.%d", cuda/1000, cuda%1000/10))
	}
	return d, nil
}

func driverProblem(ret nvml.Return) error {
	switch ret {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return errors.New("no NVIDIA driver: libnvidia-ml.so.1 was not found; install the driver, or give the container a GPU (docker run --gpus all)")
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return errors.New("the NVIDIA driver is not loaded: run `sudo modprobe nvidia` or reboot, and after a kernel upgrade reinstall the driver")
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return errors.New("NVIDIA driver/library version mismatch: the driver was upgraded while the old one was running; reboot")
	case nvml.ERROR_NO_PERMISSION:
		return errors.New("no permission to use the NVIDIA driver: ask to join the group that owns /dev/nvidiactl")
	}
	return fmt.Errorf("the NVIDIA driver failed to start (%w): see whether nvidia-smi works, and look in dmesg", ret)
}

const hung Text = "hung: the driver does not answer for this GPU; look for Xid errors in dmesg, then reset it or reboot"

func cardProblem(ret nvml.Return) Text {
	switch ret {
	case nvml.ERROR_GPU_IS_LOST:
		return "lost: it has fallen off the bus; reboot, and check its power and cooling"
	case nvml.ERROR_RESET_REQUIRED:
		return "lost: it needs a reset; run `sudo nvidia-smi --gpu-reset` or reboot"
	case nvml.ERROR_NO_PERMISSION:
		return "not permitted: this user or container may not open it"
	}
	return Text("unreadable: the driver answers \"" + ret.Error() + "\"; look in dmesg")
}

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
