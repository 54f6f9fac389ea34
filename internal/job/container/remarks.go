package container

import (
	"fmt"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// Find gives the call to an engine in a simple command, behind whatever runs it, such as timeout or sudo.
func Find(words []string) (Call, bool) {
	for i := range words {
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

// Unfollowed says why the work that a call starts is not the job's, and the cure. It is "" if it is, or if it starts none.
func (c Call) Unfollowed(address string) string {
	const consequence = "not kept to the job's GPUs, waited for if detached, or stopped"
	composeVerb, _ := c.composeCommand()
	switch {
	case c.Engine == Apptainer:
		return ""
	case c.Starts() && Remote(address):
		return fmt.Sprintf("%s goes to %s, and is run as typed: its container is %s", c.title(), text.Clean(address), consequence)
	case composeVerb == "up" || composeVerb == "run" || composeVerb == "start" || c.Verb == "start":
		return fmt.Sprintf("the containers of %s are not the job's, so they are %s: use `%s run`", c.title(), consequence, c.Engine)
	case !c.Starts() && c.ReturnsAtOnce():
		return c.title() + " returns at once, so the job neither waits for that work nor hears of its failure: leave out -d"
	}
	return ""
}

// Bypassed says what follows when a call that Starts does not go through the job's shim, for a reason and with a cure.
func (c Call) Bypassed(reason, cure string) string {
	return fmt.Sprintf("%s %s its container is not kept to the job's GPUs, waited for if detached, or stopped: %s", c.title(), reason, cure)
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
