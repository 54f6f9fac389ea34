package job

import (
	"path/filepath"
	"slices"
	"strings"
)

// dockerRemarks warns of a `docker run` that would get round its job. A container is a child of
// Docker's daemon, so it sees neither the job's variables nor its end.
func dockerRemarks(call Words) (remarks []string) {
	start := slices.IndexFunc(call, func(word string) bool { return filepath.Base(word) == "docker" })
	if start < 0 || !slices.Contains(call[start+1:min(start+3, len(call))], "run") {
		return nil
	}
	flags := call[start+1:]
	mentions := func(names ...string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(flag, name) })
		})
	}
	if !mentions("COTENANT_GPU_UUIDS", visibleDevices) {
		remarks = append(remarks, "docker run ignores the GPUs that the job is given: "+
			`use --shell, and pass it --gpus "\"device=$COTENANT_GPU_UUIDS\""`)
	}
	if slices.ContainsFunc(flags, detaches) {
		remarks = append(remarks, "docker run --detach returns at once, so the container would outlive its job and its claim: leave it out")
	}
	return remarks
}

func detaches(flag string) bool {
	short, isShort := strings.CutPrefix(flag, "-")
	if isShort && strings.Trim(short, "dit") == "" {
		return strings.Contains(short, "d")
	}
	return flag == "--detach" || flag == "--detach=true"
}
