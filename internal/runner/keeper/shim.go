package keeper

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/container"
)

// shimVerb comes before a call that is a job's whole command. In a script, this program is called by the engine's name.
const shimVerb = "--run-container"

// A shell's statuses.
const (
	cannotExecute = 126
	notFound      = 127
)

// Divert makes this process a shim or a keeper if it was started as one, and then never returns.
func Divert() {
	program := filepath.Base(os.Args[0])
	switch {
	case container.Programs[program] != "" || program == "sudo":
		os.Exit(runShim(slices.Concat([]string{program}, os.Args[1:]), false))
	case len(os.Args) > 2 && os.Args[1] == shimVerb:
		os.Exit(runShim(os.Args[2:], true))
	case len(os.Args) == 3 && os.Args[1] == keeperVerb:
		keep()
		os.Exit(0)
	}
}

// A shim is one call to an engine by a job.
type shim struct {
	plan   Plan
	call   container.Call
	engine engine
	// whole is set when the call is the job's whole command.
	whole bool
}

func runShim(argv []string, whole bool) (status int) {
	plan, inJob := readPlan(os.Environ())
	call, isCall := container.Parse(argv)
	setEnvironment(Detach(os.Environ()))
	if !inJob || !isCall {
		return become(argv)
	}
	s := &shim{plan: plan, call: call, engine: call.Client(), whole: whole}
	switch {
	case call.HidesFailure():
		return become(s.composeUp(argv))
	case !call.Starts() || !call.Complete():
		s.recordDismissals()
		s.remarkIfUnfollowed("")
		return become(argv)
	case call.Engine == container.Apptainer:
		return become(s.rewrite())
	case plan.ownerHasGone():
		return fail(engineFailure, "the job that this was a part of has ended, so it starts no container")
	}
	return s.start(argv)
}

func (s *shim) start(argv []string) (status int) {
	// Many machines' docker is a script that runs Podman.
	version, err := s.engine.call("--version")
	if strings.HasPrefix(version, "podman") {
		s.call.Engine = container.Podman
	}
	switch {
	case errors.Is(err, exec.ErrNotFound) || s.remarkIfUnfollowed(s.address()):
		return become(argv)
	case s.isWorker() && (s.call.Engine == container.Docker || s.call.Sudo != nil):
		return fail(engineFailure, "descriptor 3 cannot be passed to this container: have the worker print its results and nothing else, "+
			"and use --shell -- 'docker run -i IMAGE >&3'")
	case err != nil && s.call.Sudo != nil:
		return s.startWithPassword()
	}
	s.clearAfterEarlierAttempts()
	run := strings.ToLower(rand.Text())
	labels := []string{runLabel + "=" + run, jobLabel + "=" + s.jobKey()}
	status, err = s.runClient(s.rewrite(labels...), run)
	if err != nil {
		return fail(engineFailure, "cannot follow the container: "+err.Error())
	}
	return status
}

// startWithPassword does without a keeper, which would have nobody to ask for it.
func (s *shim) startWithPassword() (status int) {
	const cure = "let sudo run it without one, or join the docker group"
	if s.call.Detaches() {
		return fail(engineFailure, "sudo wants a password, so the end of a detached container could not be seen: leave out -d, "+cure)
	}
	say("sudo wants a password, so the container cannot be matched to the job or stopped: " + cure)
	return become(s.rewrite())
}

// isWorker is false in a worker's script, which may keep its tasks to itself and run a container for each.
func (s *shim) isWorker() bool { return s.whole && s.plan.Worker }

func (s *shim) jobKey() string { return cmp.Or(s.plan.Job, filepath.Base(string(s.plan.Set))) }

// address asks Docker where the call does not say, since a context may lead to another machine. That contacts no engine.
func (s *shim) address() string {
	address := s.call.Address(os.Getenv)
	if address == "" && s.call.Engine == container.Docker {
		address, _ = s.engine.call("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
	}
	return address
}

func (s *shim) remarkIfUnfollowed(address string) (unfollowed bool) {
	remark := s.call.Unfollowed(address)
	if remark != "" {
		say(remark)
		s.plan.Set.recordDoubt(s.call.Doubt())
	}
	return remark != ""
}

// composeUp has Compose give the status of a service that fails, if it can.
func (s *shim) composeUp(typed []string) (argv []string) {
	help, _ := s.engine.call(s.call.ComposeHelp()...) // without it, the call runs as typed
	argv, aborts := s.call.Aborting(help)
	if !aborts {
		s.remarkIfUnfollowed("")
		return typed
	}
	say(s.call.Unfollowed(""))
	say("added " + container.AbortOnFailure + ", so that a service which fails stops the others and gives its status")
	return argv
}

// rewrite also says what it changed, and sets the client's variables.
func (s *shim) rewrite(labels ...string) (argv []string) {
	place := container.Place{GPUs: s.plan.GPUs, Getenv: os.Getenv, Labels: labels, Terminal: term.IsTerminal(syscall.Stdin), Worker: s.isWorker()}
	rewritten := s.call.Rewrite(place)
	for _, remark := range rewritten.Remarks {
		say(remark)
	}
	setEnvironment(slices.Concat(os.Environ(), rewritten.Env))
	return rewritten.Argv
}

// clearAfterEarlierAttempts frees the --name and the --cidfile that this job's own ended containers hold. It deletes no container.
func (s *shim) clearAfterEarlierAttempts() {
	if s.call.Name() != "" {
		holder, _ := s.engine.inspect(s.call.Name())
		if holder.Name == s.call.Name() && !holder.lives() && holder.Config.Labels[jobLabel] == s.jobKey() {
			aside := fmt.Sprintf("%s-%.12s", holder.Name, holder.ID)
			_, err := s.engine.call("rename", holder.ID, aside)
			if err == nil {
				say("the job's earlier container " + holder.Name + " is now named " + aside)
			}
		}
	}
	attempt := os.Getenv("COTENANT_ATTEMPT")
	if s.call.IDFile() == "" || attempt == "" || attempt == "1" {
		return
	}
	id, _ := os.ReadFile(s.call.IDFile())
	if !proc.IsContainerID(string(id)) {
		return
	}
	named, err := s.engine.look(string(id))
	if err == nil && !named.lives() && (named.ID == "" || named.Config.Labels[jobLabel] == s.jobKey()) {
		os.Remove(s.call.IDFile())
	}
}

// recordDismissals keeps a detached container that the job itself stops from counting as a failure, unless it has failed already.
func (s *shim) recordDismissals() {
	ended := s.call.Ends()
	if len(ended) == 0 || len(s.plan.Set.Keepers()) == 0 {
		return
	}
	for _, name := range ended {
		found, _ := s.engine.inspect(name)
		run := found.Config.Labels[runLabel]
		if !s.plan.Set.hasDetached(run) {
			continue
		}
		end := ending{Name: found.Name}
		if !found.lives() {
			end.Status = found.State.ExitCode
		}
		s.plan.Set.recordEnd(run, end)
	}
}

// become runs the real program in this process's place. It returns only if that fails, with a shell's status.
func become(argv []string) (status int) {
	env := os.Environ()
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fail(notFound, argv[0]+" was not found in the job's PATH: install it, or activate its environment and add the job again")
	}
	err = syscall.Exec(program, argv, env)
	if errors.Is(err, syscall.ENOEXEC) {
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", program}, argv[1:]), env)
	}
	return fail(cannotExecute, "cannot run "+program+": "+err.Error())
}

func setEnvironment(env job.Words) {
	os.Clearenv()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // it refuses only an entry without a name
	}
}

// say is spelt as a log's other remarks are.
func say(remark string) { fmt.Fprintf(os.Stderr, "[cotenant: %s]\n", text.Clean(remark)) }

// fail is spelt as an error, so that it is taken for the reason why the job ended.
func fail(status int, reason string) int {
	fmt.Fprintf(os.Stderr, "cotenant: error: %s\n", text.Clean(reason))
	return status
}
