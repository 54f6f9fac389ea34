package job

import (
	"slices"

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

// checkContainers says which of a command's calls to Docker, Podman or Apptainer will not go as they were typed.
func (s Spec) checkContainers(calls []Words, c Context) (remarks []string, err error) {
	r := s.reviewCalls(calls, c)
	remarks = container.Remarks(r.calls, r.getenv, s.Cluster != "")
	if s.Cluster != "" {
		return remarks, nil
	}
	for _, remark := range r.Notes {
		if !slices.Contains(remarks, remark) {
			remarks = append(remarks, remark)
		}
	}
	return remarks, r.Refusal
}

// ReviewContainers reads a job's shell scripts too. read gives a script's text, or "".
func (s Spec) ReviewContainers(c Context, read func(path string) string) ContainerReview {
	return s.reviewCalls(withScripts(s.Calls(), read), c).ContainerReview
}
