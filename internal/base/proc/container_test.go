package proc

import (
	"strings"
	"testing"
	"time"
)

func TestContainersAreToldByTheirCgroups(t *testing.T) {
	id := strings.Repeat("4f3a", 16)
	const rootless = "0::/user.slice/user-1000.slice/user@1000.service/user.slice/"
	for cgroups, want := range map[string]Container{
		"5:cpuset:/\n4:memory:/docker/ID\n0::/\n":       {ID: id},
		"4:memory:/system.slice/docker-ID.scope\n":      {ID: id},
		"0::/docker/ID\n":                               {ID: id},
		"0::/system.slice/docker-ID.scope/init.scope\n": {ID: id},
		rootless + "docker-ID.scope\n":                  {ID: id, UID: 1000},
		"0::/machine.slice/libpod-ID.scope/container\n": {ID: id, Podman: true},
		"3:pids:/libpod_parent/libpod-ID\n":             {ID: id, Podman: true},
		rootless + "libpod-ID.scope/container\n":        {ID: id, Podman: true, UID: 1000},
		rootless + "a.scope/libpod-payload-ID\n":        {ID: id, Podman: true, UID: 1000},
		// A user can name what is below their own slice as they like.
		rootless + "user-0.slice/docker-ID.scope\n": {ID: id, UID: 1000},
		rootless + "libpod-conmon-ID.scope\n":       {},
		"0::/system.slice/docker.service\n":         {},
	} {
		var got Container
		if found := parseContainers(strings.ReplaceAll(cgroups, "ID", id)); len(found) > 0 {
			got = found[0]
		}
		if got != want {
			t.Errorf("%q: got %+v, want %+v", cgroups, got, want)
		}
	}
}

func TestInGroup(t *testing.T) {
	if !InGroup(0, time.Minute, "docker", "root") || InGroup(0, time.Minute, "no such group") || InGroup(60001, time.Minute, "root") {
		t.Error("root alone is in the group root, and in none that does not exist")
	}
}
