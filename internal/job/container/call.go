// Package container reads a command that starts a container, and rewrites it so that the container keeps to its job.
// It is pure: package keeper runs the result.
package container

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// An Engine is a kind of program that runs containers.
type Engine string

// The engines.
const (
	Docker    Engine = "docker"
	Podman    Engine = "podman"
	Apptainer Engine = "apptainer"
)

// Programs are the engines' clients, by the names that they are called by.
var Programs = map[string]Engine{
	"docker": Docker, "nvidia-docker": Docker, "podman": Podman, "apptainer": Apptainer, "singularity": Apptainer,
	"docker-compose": Docker, "podman-compose": Podman,
}

// NamesEngine reports whether a text has the name of an engine's client in it.
func NamesEngine(text string) bool {
	for program := range Programs {
		if strings.Contains(text, program) {
			return true
		}
	}
	return false
}

// A Call is a command to an engine, in its parts.
type Call struct {
	// Sudo is that program with its own arguments, if the command begins so.
	Sudo    []string
	Program string
	Engine  Engine
	// Verb is such as "run", for `container run` too.
	Verb string
	// Rest begins with the image. Unless the call starts a container, it is all that follows the verb.
	Rest []string

	global    options
	verbWords []string
	options   options
}

// Parse reports false unless the program is an engine's client, or sudo with one.
func Parse(argv []string) (call Call, ok bool) {
	if len(argv) > 0 && filepath.Base(argv[0]) == "sudo" {
		_, rest := sudoFlags.read(argv[1:])
		for len(rest) > 0 && (rest[0] == "--" || strings.Contains(rest[0], "=")) {
			rest = rest[1:]
		}
		call.Sudo = slices.Clone(argv[:len(argv)-len(rest)])
		argv = rest
	}
	if len(argv) == 0 {
		return Call{}, false
	}
	call.Program = argv[0]
	call.Engine, ok = Programs[filepath.Base(argv[0])]
	if !ok {
		return Call{}, false
	}
	if strings.HasSuffix(call.Program, "-compose") {
		call.Verb = "compose"
		call.Rest = argv[1:]
		return call, true
	}
	call.global, call.Rest = globalFlags[call.Engine].read(argv[1:])
	call.readVerb()
	if call.Starts() {
		call.options, call.Rest = runFlags[call.Engine].read(call.Rest)
	}
	return call, true
}

func (c *Call) readVerb() {
	length := min(1, len(c.Rest))
	if len(c.Rest) > 1 && (c.Rest[0] == "container" || c.Rest[0] == "instance") {
		length = 2
	}
	c.verbWords = c.Rest[:length]
	c.Rest = c.Rest[length:]
	if length > 0 {
		c.Verb = c.verbWords[length-1]
	}
}

// Starts reports whether the call makes a new container, and runs it.
func (c Call) Starts() bool {
	if c.Engine == Apptainer {
		return slices.Contains([]string{"run", "exec", "shell", "test", "start"}, c.Verb)
	}
	return c.Verb == "run"
}

// Complete is false for a call that has no image, or only asks for help.
func (c Call) Complete() bool { return len(c.Rest) > 0 && !c.options.on("help") }

// Detaches reports whether the client returns as soon as the container has started.
func (c Call) Detaches() bool { return c.options.on("detach") }

// composeCommand is such as "up", with what follows it. It is "" for any other call than Compose's.
func (c Call) composeCommand() (verb string, rest []string) {
	_, rest = composeFlags.read(c.Rest)
	if c.Verb != "compose" || len(rest) == 0 {
		return "", nil
	}
	return rest[0], rest[1:]
}

// ReturnsAtOnce reports whether the call sets some work going, and does not wait for it.
func (c Call) ReturnsAtOnce() bool {
	composeVerb, composeRest := c.composeCommand()
	switch {
	case c.Engine == Apptainer:
		return false // what it leaves is below the job
	case c.Verb == "exec":
		flags, _ := dockerRunFlags.read(c.Rest)
		return flags.on("detach")
	case c.Verb == "start":
		return !startFlags.hasAny(c.Rest, "attach", "interactive")
	case composeVerb == "up":
		return composeRunFlags.hasAny(composeRest, "detach") || slices.Contains(composeRest, "--wait")
	case composeVerb == "run" || composeVerb == "exec":
		flags, _ := composeRunFlags.read(composeRest)
		return flags.on("detach")
	}
	return c.Detaches() || composeVerb == "start"
}

// OnlyPrepares reports whether the call neither runs a container's work nor waits for it.
func (c Call) OnlyPrepares() bool {
	composeVerb, _ := c.composeCommand()
	return slices.Contains(strings.Fields("build pull load create login network volume stop kill rm down ps"), cmp.Or(composeVerb, c.Verb))
}

// Removes reports whether the container is to be deleted when it ends.
func (c Call) Removes() bool { return c.options.on("rm") }

// Name is the one that the call gives to its container, or "".
func (c Call) Name() string { return c.options.last("name") }

// IDFile is where the call has its container's ID written, or "".
func (c Call) IDFile() string { return c.options.last("cidfile") }

// Ends lists the containers that the call stops or deletes.
func (c Call) Ends() []string {
	if !slices.Contains([]string{"stop", "kill", "rm", "remove"}, c.Verb) {
		return nil
	}
	flags, names := endFlags.read(c.Rest)
	if c.Verb == "kill" && !slices.Contains([]string{"", "KILL", "9", "TERM", "15", "INT", "2"}, strings.TrimPrefix(flags.last("signal"), "SIG")) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(names), isFlag)
}

// Client begins another command to the same engine. It never asks for a password.
func (c Call) Client() []string {
	var sudo []string
	if c.Sudo != nil {
		sudo = slices.Insert(slices.Clone(c.Sudo), 1, "-n")
	}
	return slices.Concat(sudo, []string{c.Program}, c.global.words())
}

func (c Call) argv(flags []string) []string {
	return slices.Concat(c.Sudo, []string{c.Program}, c.global.words(), c.verbWords, flags, c.Rest)
}

// Address is the engine's, where the call or a variable gives one. Otherwise it is "".
func (c Call) Address(getenv func(string) string) string {
	switch {
	case c.Engine == Docker && c.global.last("context") == "":
		return cmp.Or(c.global.last("host"), c.inherited("DOCKER_HOST", getenv))
	case c.Engine == Podman:
		return cmp.Or(c.global.last("url"), c.global.last("connection"), c.inherited("CONTAINER_HOST", getenv), c.inherited("CONTAINER_CONNECTION", getenv))
	}
	return ""
}

// inherited is a variable as the client gets it. Without -E, sudo passes on none of these.
func (c Call) inherited(name string, getenv func(string) string) string {
	if c.Sudo != nil && !slices.Contains(c.Sudo, "-E") && !slices.Contains(c.Sudo, "--preserve-env") {
		return ""
	}
	return getenv(name)
}

// Remote reports whether an engine's address may be another machine's.
func Remote(address string) bool { return address != "" && !strings.HasPrefix(address, "unix:") }
