package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Container is what a process's cgroup tells of the one that it runs in. The zero Container is none.
type Container struct {
	// ID is the engine's, 64 hexadecimal digits.
	ID string
	// Podman is false for Docker, and for the engines that name cgroups as it does.
	Podman bool
	// UID is the user whose rootless engine runs it, or else 0.
	UID int
}

// ContainerOf leaves out the container that this process is in too, which is its whole machine.
func ContainerOf(pid int) Container {
	all := containersOf(pid)
	all = slices.DeleteFunc(all, func(c Container) bool { return slices.Contains(ownContainers(), c) })
	if len(all) == 0 {
		return Container{}
	}
	return all[0]
}

var ownContainers = sync.OnceValue(func() []Container { return containersOf(os.Getpid()) })

func containersOf(pid int) []Container {
	cgroups, _ := os.ReadFile(file(pid, "cgroup"))
	return parseContainers(string(cgroups))
}

// parseContainers reads each line of a process's cgroup file. A container comes before one that is inside it.
func parseContainers(cgroups string) (found []Container) {
	for line := range strings.Lines(cgroups) {
		uid := 0
		for name := range strings.SplitSeq(strings.TrimSpace(line), "/") {
			slice, isUsers := strings.CutPrefix(name, "user-")
			if isUsers && uid == 0 {
				uid, _ = strconv.Atoi(strings.TrimSuffix(slice, ".slice"))
			}
			// libpod-conmon-ID.scope is the cgroup of a container's monitor, and so is left with more than an ID.
			id, podman := strings.CutPrefix(strings.TrimSuffix(name, ".scope"), "libpod-")
			id = strings.TrimPrefix(id, "payload-") // with --cgroups=split
			id = strings.TrimPrefix(id, "docker-")
			if IsContainerID(id) {
				found = append(found, Container{ID: id, Podman: podman, UID: uid})
			}
		}
	}
	return found
}

// IsContainerID reports whether text has the form of a whole one.
func IsContainerID(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

// InContainers lists the living processes of some containers.
func (t Table) InContainers(ids []string) (found []Process) {
	for _, id := range ids {
		found = append(found, t.contained()[id]...)
	}
	return found
}

func byContainer(all []Process) map[string][]Process {
	contained := map[string][]Process{}
	for _, p := range all {
		id := ContainerOf(p.PID).ID
		if id != "" && !p.Dead {
			contained[id] = append(contained[id], p)
		}
	}
	return contained
}
