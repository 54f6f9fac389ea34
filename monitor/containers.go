package monitor

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"time"

	"cotenant/internal/base/lookup"
	"cotenant/internal/base/proc"
)

const (
	// A single reading waits this long for containers' names. In a stream none waits, and later ones have them.
	containerNameWait = 2 * time.Second
	engineTimeout     = 10 * time.Second
	shortContainerID  = 12
)

var containerNames lookup.Table[proc.Container, Text]

// Container is what people call the process's container: its name if that is known, or the start of its ID. It is untrusted text.
func (p Process) Container() string {
	if p.ContainerName != "" {
		return string(p.ContainerName)
	}
	return string(p.ContainerID[:min(len(p.ContainerID), shortContainerID)])
}

// containerName is "" until the engine has answered.
func containerName(c proc.Container, wait time.Duration) Text {
	if c.ID == "" {
		return ""
	}
	name, _ := containerNames.Get(c, wait, askEngineForName)
	return name
}

// awaitContainerNames waits once for all, since the reading has asked for each already.
func awaitContainerNames(gpus []GPU) {
	for _, gpu := range gpus {
		for i, p := range gpu.Processes {
			if p.ContainerID != "" {
				gpu.Processes[i].ContainerName = containerName(proc.ContainerOf(p.PID), containerNameWait)
			}
		}
	}
}

// askEngineForName gives "" unless the engine is on this machine, and this user may ask it.
func askEngineForName(c proc.Container) Text {
	own := c.UID == os.Geteuid()
	if !own && (c.Podman || c.UID != 0) {
		return ""
	}
	program := "docker"
	address := os.Getenv("DOCKER_HOST")
	if c.Podman {
		program = "podman"
		address = os.Getenv("CONTAINER_HOST")
	}
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
	defer cancel()
	args := []string{"container", "inspect", "--format", "{{.Name}}", c.ID}
	switch {
	case address != "" && !strings.HasPrefix(address, "unix:"):
		return ""
	case address == "" && !c.Podman && c.UID == 0:
		// The user's own context may be another machine.
		args = append([]string{"--context", "default"}, args...)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	name, err := cmd.Output()
	if err != nil {
		return ""
	}
	return Text(strings.TrimPrefix(strings.TrimSpace(string(name)), "/"))
}
