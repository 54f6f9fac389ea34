package container

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// Find gives the call to an engine in a simple command, behind whatever runs it, such as timeout or sudo.
func Find(words []string) (Call, bool) {
	for i, word := range words {
		if filepath.Base(word) == "docker-compose" {
			return Parse(slices.Concat([]string{"docker", "compose"}, words[i+1:]))
		}
		call, ok := Parse(words[i:])
		if ok {
			return call, true
		}
	}
	return Call{}, false
}

// Remarks say, before a job has its GPUs, what will not go as its calls have it. Words are as they were typed, with any $VARIABLE in them.
func Remarks(calls []Call, getenv func(string) string, onCluster bool) (remarks []string) {
	startsOne := slices.ContainsFunc(calls, Call.Starts)
	for _, c := range calls {
		unfollowed := c.Unfollowed(c.Address(getenv))
		switch {
		case onCluster && c.Starts() && c.Engine != Apptainer:
			remarks = append(remarks, "on a cluster, "+c.title()+" is run as typed: its container is not kept to the job's GPUs, and outlives a cancel")
		case onCluster:
		case unfollowed != "":
			remarks = append(remarks, unfollowed)
		case c.Verb == "exec" && !startsOne:
			remarks = append(remarks, c.title()+" works in a container that the job did not start, so that work is not kept to the job's GPUs, "+
				"counts as someone else's, and outlives a cancel: use `run`")
		case c.namesGPUs(getenv):
			remarks = append(remarks, c.otherGPUs())
		}
	}
	return slices.Compact(remarks)
}

// Unfollowed says why the containers that a call starts are not the job's. It is "" if they are, or if it starts none.
func (c Call) Unfollowed(address string) string {
	const consequence = "not kept to the job's GPUs, waited for if detached, or stopped"
	composes := c.Verb == "compose" && slices.ContainsFunc(c.Rest, func(word string) bool { return word == "up" || word == "run" || word == "start" })
	switch {
	case c.Engine == Apptainer:
		return ""
	case c.Starts() && Remote(address):
		return fmt.Sprintf("%s goes to %s, and is run as typed: its container is %s", c.title(), text.Clean(address), consequence)
	case composes || c.Verb == "start":
		return fmt.Sprintf("the containers of %s are not the job's, so they are %s: use `%s run`", c.title(), consequence, c.Engine)
	}
	return ""
}

// namesGPUs reports whether the call chooses particular GPUs, other than through a variable.
func (c Call) namesGPUs(getenv func(string) string) bool {
	names := c.request(getenv).names
	if c.Engine == Apptainer {
		for _, o := range c.options {
			named, _ := splitApptainerEnv(o)
			names = append(names, named)
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return name != "" && !strings.Contains(name, "$") })
}
