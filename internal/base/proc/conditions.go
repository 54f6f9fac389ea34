package proc

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// limitCount is how many resources Linux limits.
const limitCount = unix.RLIMIT_RTTIME + 1

// Conditions are what a process inherits besides its environment. Their JSON is stored with jobs.
type Conditions struct {
	// Limits are in the order of the kernel's numbers for them.
	Limits [limitCount]Limit `json:"limits"`
	Nice   int               `json:"nice"`
	Cores  []int             `json:"cores"`
	Groups []int             `json:"groups"`
}

// A Limit is one of ulimit's.
type Limit struct {
	Soft uint64 `json:"soft"`
	Hard uint64 `json:"hard"`
}

// OwnConditions are those that a child of this process would have, as of the first call.
var OwnConditions = sync.OnceValue(readConditions)

func readConditions() Conditions {
	var c Conditions
	for resource := range c.Limits {
		c.Limits[resource] = limitOf(resource)
	}
	c.Limits[unix.RLIMIT_NOFILE] = inheritedFileLimit()

	// The system call gives 20 less the nice value.
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	c.Nice = 20 - priority

	var cores unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cores) // without them, a job has the daemon's
	for core := 0; len(c.Cores) < cores.Count(); core++ {
		if cores.IsSet(core) {
			c.Cores = append(c.Cores, core)
		}
	}

	c.Groups, _ = os.Getgroups()
	c.Groups = append(c.Groups, os.Getegid())
	slices.Sort(c.Groups)
	c.Groups = slices.Compact(c.Groups)
	return c
}

func limitOf(resource int) Limit {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // it fails only for an unknown resource
	return Limit{Soft: limit.Cur, Hard: limit.Max}
}

// inheritedFileLimit is `ulimit -n` as it was before Go raised it at start-up. Go puts that back only for an exec, even one that fails.
func inheritedFileLimit() Limit {
	raised := limitOf(unix.RLIMIT_NOFILE)
	_ = syscall.Exec("", nil, nil)
	inherited := limitOf(unix.RLIMIT_NOFILE)
	// Not Setrlimit, after which children would get the raised limit.
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&raised)), 0, 0, 0)
	return inherited
}

// Like reports whether there is nothing to Assume, going from one to the other.
func (c Conditions) Like(other Conditions) bool {
	return c.Limits == other.Limits && c.Nice == other.Nice && slices.Equal(c.Cores, other.Cores)
}

// Assume takes on all but the groups, as far as is allowed. It is for a locked thread that is about to exec.
func (c Conditions) Assume() {
	var cores unix.CPUSet
	for _, core := range c.Cores {
		cores.Set(core)
	}
	_ = unix.SchedSetaffinity(0, &cores)
	for resource, limit := range c.Limits {
		err := unix.Setrlimit(resource, &unix.Rlimit{Cur: limit.Soft, Max: limit.Hard})
		if err != nil {
			hard := limitOf(resource).Hard
			_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Soft, hard), Max: hard})
		}
	}
	_ = unix.Setpriority(unix.PRIO_PROCESS, 0, c.Nice)
}

// Capable reports whether this process has a capability, such as CAP_SYS_NICE.
func Capable(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}
