package job

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job/container"
)

// A ContainerReview is what can be told, before a job runs, of the calls to engines that its shims cannot follow.
type ContainerReview struct {
	// Notes are about the calls to Docker and Podman that no shim will see, or whose work nothing waits for.
	Notes []string
	// Doubt says why the job's success would not show that its work was done, or is "".
	Doubt string
	// Cleaners are the calls to Apptainer that no shim will see, and that would lose the job's variables.
	Cleaners []container.Call
	// Refusal is set for a job that has GPUs, and does nothing but start work that it would not wait for.
	Refusal error
}

// setUpCommands are never a job's work.
var setUpCommands = strings.Fields(": [ cd chmod date dirname echo exit id mkdir ml module printf pwd readlink realpath set shift test true whoami")

// inLoginShell is a reason that holds on some systems only, such as Debian.
const inLoginShell = "is in a login shell, and if that resets the PATH,"

// A reviewer goes through a job's commands in order.
type reviewer struct {
	ContainerReview
	context  Context
	assigned Words
	// whole is set if the job is one plain command, which is rewritten without the PATH.
	whole bool
	// hiddenBy is the command that has put an engine before the shims.
	hiddenBy string
	loggedIn bool

	calls []container.Call
	// abandons is the remark on a call that returns at once, and is not followed.
	abandons string
	mayWork  bool
}

func (s Spec) reviewCalls(calls []Words, c Context) *reviewer {
	r := &reviewer{context: c, whole: !s.Shell && len(calls) == 1}
	for _, words := range calls {
		r.take(words)
	}
	if r.abandons != "" && !r.mayWork && s.GPUs > 0 {
		r.Refusal = errors.New("the job would succeed at once, with its work not done, because " + r.abandons)
	}
	return r
}

func (r *reviewer) getenv(name string) string {
	value, set := r.assigned.Lookup(name)
	if !set {
		return r.context.Getenv(name)
	}
	return value
}

func (r *reviewer) take(words Words) {
	assignments, argv := splitAssignments(words)
	r.assigned = append(r.assigned, assignments...)
	if hidesShims(assignments, argv) {
		r.hiddenBy = strings.Join(words[:min(len(words), 3)], " ")
	}
	if len(argv) == 0 {
		return
	}
	argv = r.withProgramExpanded(argv)
	call, found := container.Find(argv)
	switch {
	case slices.Contains(setUpCommands, argv[0]):
	case runsLine(argv):
		r.loggedIn = r.loggedIn || logsIn(argv[1])
	case !found:
		r.mayWork = true
	default:
		r.takeCall(call, argv[0])
	}
}

// withProgramExpanded follows the likes of DOCKER=/usr/bin/docker.
func (r *reviewer) withProgramExpanded(argv Words) Words {
	name, isVariable := strings.CutPrefix(strings.Trim(argv[0], `"`), "$")
	value, _ := r.assigned.Lookup(strings.Trim(name, "{}"))
	if !isVariable || strings.TrimSpace(value) == "" || strings.ContainsAny(value, "$`") {
		return argv
	}
	return slices.Concat(strings.Fields(value), argv[1:])
}

// takeCall is given the first word of the command too, which may be a program that runs the call.
func (r *reviewer) takeCall(call container.Call, first string) {
	r.calls = append(r.calls, call)
	remark := call.Unfollowed(call.Address(r.getenv))
	reason, cure := r.bypass(call, first)
	if reason != "" && call.CleansEnvironment() {
		r.Cleaners = append(r.Cleaners, call)
	}
	if reason != "" && remark == "" && call.Starts() && call.Engine != container.Apptainer {
		remark = call.Bypassed(reason, cure)
	}
	// A shim remarks on the others, though perhaps into a pipe.
	if remark != "" && (reason != "" || call.ReturnsAtOnce()) && !slices.Contains(r.Notes, remark) {
		r.Notes = append(r.Notes, remark)
		r.Doubt = cmp.Or(r.Doubt, call.Doubt())
	}
	direct := first == call.Program || slices.Contains([]string{"sudo", "exec", "nohup", "env", "timeout"}, filepath.Base(first))
	switch {
	case direct && remark != "" && call.ReturnsAtOnce() && reason != inLoginShell:
		r.abandons = remark
	case !direct || !call.OnlyPrepares():
		r.mayWork = true
	}
}

// bypass says why a call will not go through a shim, or is "".
func (r *reviewer) bypass(call container.Call, first string) (reason, cure string) {
	program := call.Program
	if call.Sudo != nil {
		program = call.Sudo[0]
	}
	switch {
	case r.whole && first == program:
	case strings.Contains(program, "/"):
		return "is called by its path, so", "call it by its name"
	case r.hiddenBy != "":
		return "comes after `" + text.Clean(r.hiddenBy) + "`, so", "do that before the job is added"
	case r.loggedIn:
		return inLoginShell, "leave out -l"
	}
	return "", ""
}

// logsIn is given a word of a shell's command.
func logsIn(word string) bool {
	return word == "--login" || (strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.Contains(word, "l"))
}

// hidesShims reports whether a command puts an engine's own folder first on the PATH.
func hidesShims(assignments, argv Words) bool {
	if len(argv) > 0 {
		loadsModule := argv[0] == "ml" || (argv[0] == "module" && len(argv) > 1 && (argv[1] == "load" || argv[1] == "add"))
		return loadsModule && container.NamesEngine(strings.ToLower(strings.Join(argv, " ")))
	}
	search, _ := assignments.Lookup("PATH")
	before, _, _ := strings.Cut(strings.Trim(search, `"`), "$PATH")
	before, _, _ = strings.Cut(before, "${PATH")
	return slices.Contains(filepath.SplitList(before), "/usr/bin")
}
