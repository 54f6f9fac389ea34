package monitor

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static void *find(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static int call_list(void *function, uintptr_t device, unsigned *count, void *records) {
	return ((int (*)(void *, unsigned *, void *))function)((void *)device, count, records);
}
*/
import "C"

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// A processList is one of the driver's lists of a device's processes.
type processList func(nvml.Device) ([]nvml.ProcessInfo, nvml.Return)

type processLists struct {
	compute, graphics, mpsClients processList
}

// listsFor gives the calls that are safe on a driver.
func listsFor(version string) processLists {
	if hasLongRecords(version) {
		return processLists{
			compute:    listBySymbol("nvmlDeviceGetComputeRunningProcesses_v2"),
			graphics:   listBySymbol("nvmlDeviceGetGraphicsRunningProcesses_v2"),
			mpsClients: listBySymbol("nvmlDeviceGetMPSComputeRunningProcesses_v2"),
		}
	}
	lists := processLists{
		compute:    nvml.Device.GetComputeRunningProcesses,
		graphics:   nvml.Device.GetGraphicsRunningProcesses,
		mpsClients: noList,
	}
	if hasSymbol("nvmlDeviceGetMPSComputeRunningProcesses") {
		lists.mpsClients = nvml.Device.GetMPSComputeRunningProcesses
	}
	return lists
}

// hasLongRecords is whether the driver's _v3 lists write 32 bytes for a process, where go-nvml allots 24.
// 535.98 went back to 24. Under WSL the same branch is numbered 536.
func hasLongRecords(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // an unknown version stays 0
	return major == 535 && minor < 98 || major == 536
}

func noList(nvml.Device) ([]nvml.ProcessInfo, nvml.Return) { return nil, nvml.ERROR_NOT_SUPPORTED }

// listBySymbol calls a _v2 list itself, because go-nvml does not export those.
func listBySymbol(symbol string) processList {
	name := C.CString(symbol)
	defer C.free(unsafe.Pointer(name))
	function := C.find(name)
	if function == nil {
		return noList
	}
	return func(device nvml.Device) ([]nvml.ProcessInfo, nvml.Return) {
		handle := C.uintptr_t(reflect.ValueOf(device).FieldByName("Handle").Pointer())
		for room := 16; ; room *= 2 {
			records := make(nvml.ProcessInfo_v2Slice, room)
			count := C.uint(room)
			ret := nvml.Return(C.call_list(function, handle, &count, unsafe.Pointer(&records[0])))
			if ret == nvml.SUCCESS {
				return records[:count].ToProcessInfoSlice(), nvml.SUCCESS
			}
			if ret != nvml.ERROR_INSUFFICIENT_SIZE {
				return nil, ret
			}
		}
	}
}
