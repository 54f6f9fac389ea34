package container

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// jobVariables are those that a job is given, besides its GPUs and its ports.
var jobVariables = strings.Fields(`COTENANT_JOB_ID COTENANT_ATTEMPT COTENANT_WORKER COTENANT_TOKEN COTENANT_GPU_UUIDS COTENANT_MEMORY_BYTES
	COTENANT_PORT CUDA_DEVICE_ORDER PYTHONUNBUFFERED XLA_PYTHON_CLIENT_PREALLOCATE TF_FORCE_GPU_ALLOW_GROWTH`)

// portVariables matter only on the host's network.
var portVariables = []string{"MASTER_PORT", "PET_MASTER_PORT"}

// A Place is what a container is to be kept to.
type Place struct {
	GPUs []GPU
	// Getenv gives the variables that the call is made with.
	Getenv func(string) string
	// Labels are NAME=value, and Terminal says that standard input is one.
	Labels   []string
	Terminal bool
	// Worker is set if the container is one of `map`, which needs its standard input and descriptor 3.
	Worker bool
}

// A Rewritten call starts a container that has the job's GPUs and variables.
type Rewritten struct {
	Argv []string
	// Env is set for the client, on top of what it has.
	Env []string
	// Remarks say what was changed.
	Remarks []string
}

// Rewrite is for a call that Starts. A container that Detaches is not removed by the engine, so that its status can be read first.
func (c Call) Rewrite(place Place) Rewritten {
	if c.Engine == Apptainer {
		return c.rewriteApptainer(place)
	}
	wanted := c.request(place.Getenv)
	gpus, met := wanted.among(place.GPUs)
	inside := asNumbered(gpus)
	if wanted.seesAll {
		inside = gpus
	}
	var kept, dropped options
	for _, o := range c.options {
		strays := o.sets(cudaVariable) && !keepsTo(o.assigned(place.Getenv), inside)
		// The job's own value is only numbered otherwise inside.
		met = met && (!strays || keepsTo(o.assigned(place.Getenv), gpus))
		if strays || c.drops(o, place) {
			dropped = append(dropped, o)
		} else {
			kept = append(kept, o)
		}
	}

	added := wanted.flags(gpus)
	if !slices.ContainsFunc(kept, func(o option) bool { return o.sets(cudaVariable) }) {
		added = append(added, "-e", cudaVariable+"="+visibleInside(inside, wanted.seesAll))
	}
	if place.Worker && c.options.last("preserve-fds") == "" {
		added = append(added, "--interactive", "--preserve-fds=1")
	}
	change := fmt.Sprintf("added %s, a label and the job's variables to %s", text.Command(added), c.title())
	if len(dropped) > 0 {
		change += ", and took out " + text.Command(dropped.words())
	}
	remarks := []string{change}
	if !met || (len(place.GPUs) == 0 && !wanted.none && slices.ContainsFunc(dropped, asksForGPUs)) {
		remarks = append(remarks, c.otherGPUs())
	}
	if wanted.seesAll {
		remarks = append(remarks, "--privileged or --device shows the container other GPUs, so only "+cudaVariable+" keeps it to the job's")
	}
	for _, label := range place.Labels {
		added = append(added, "--label", label)
	}
	// The call's own come last, and so win.
	r := Rewritten{Argv: c.argv(slices.Concat(added, c.variableFlags(place), kept.words())), Remarks: remarks}
	if c.isNVIDIAs() {
		r.Env = []string{wrapperVariable + "=" + joinUUIDs(gpus)}
	}
	return r
}

func (c Call) drops(o option, place Place) bool {
	switch o.name {
	case "tty":
		// Docker refuses this without a terminal.
		return c.options.on("interactive") && !c.Detaches() && !place.Terminal
	case "restart":
		// It would come back without a claim.
		return o.value != "no"
	case "rm":
		return c.Detaches()
	}
	return asksForGPUs(o)
}

// visibleInside has indices where they are safe, because some programs crash on UUIDs.
func visibleInside(gpus []GPU, seesAll bool) string {
	if seesAll {
		return joinUUIDs(gpus)
	}
	var labels []string
	for _, gpu := range gpus {
		labels = append(labels, gpu.Label)
	}
	return strings.Join(labels, ",")
}

// variableFlags keep values off the command line, except through sudo, which empties the environment.
func (c Call) variableFlags(place Place) (flags []string) {
	names := jobVariables
	if cmp.Or(c.options.last("network"), c.options.last("net")) == "host" {
		names = slices.Concat(names, portVariables)
	}
	for _, name := range names {
		value := place.Getenv(name)
		switch {
		case value == "":
		case c.Sudo != nil:
			flags = append(flags, "-e", name+"="+value)
		default:
			flags = append(flags, "-e", name)
		}
	}
	return flags
}

// title is such as "docker run".
func (c Call) title() string {
	composeVerb, _ := c.composeCommand()
	words := slices.Concat([]string{filepath.Base(c.Program)}, c.verbWords, strings.Fields(composeVerb))
	return text.Clean(strings.Join(words, " "))
}

func (c Call) otherGPUs() string {
	return c.title() + " names GPUs of its own, but its container gets none besides the job's: choose them with cotenant's --gpus and --on"
}
