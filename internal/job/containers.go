package job

import (
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job/container"
)

// ContainerEngine is "docker", "podman" or "apptainer" if the command itself starts a container, and otherwise "".
func (s Spec) ContainerEngine() string {
	for _, words := range s.Calls() {
		call, found := container.Find(words)
		if found && call.Starts() {
			return string(call.Engine)
		}
	}
	return ""
}

// containerRemarks say which of a job's calls to Docker, Podman or Apptainer will not go as they were typed.
func (s Spec) containerRemarks(calls []Words, c Context) []string {
	var found []container.Call
	var assigned Words
	var remarks []string
	for _, words := range calls {
		assignments, argv := splitAssignments(words)
		assigned = append(assigned, assignments...)
		call, ok := container.Find(argv)
		if ok {
			found = append(found, call)
		}
		// Only a job's whole command is rewritten without the PATH.
		whole := !s.Shell && len(calls) == 1 && ok && argv[0] == call.Program
		if ok && !whole && call.Starts() && call.Sudo == nil && strings.Contains(call.Program, "/") {
			remarks = append(remarks, text.Clean(call.Program)+" is called by its path, so its container is not kept to the job: call it by its name")
		}
	}
	getenv := func(name string) string {
		value, set := assigned.Lookup(name)
		if !set {
			return c.Getenv(name)
		}
		return value
	}
	return append(remarks, container.Remarks(found, getenv, s.Cluster != "")...)
}
