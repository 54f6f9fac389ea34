package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// call reads a simple command.
func (r *reader) call(call *syntax.CallExpr, redirections []*syntax.Redirect) error {
	fields, err := r.fields(call.Args)
	if err != nil {
		return err
	}
	if len(fields) == 0 {
		return r.assignAll(call.Assigns, redirections)
	}
	argv := texts(fields)
	name := argv[0]
	switch {
	case r.functions[name] != nil:
		args, err := r.known(fields[1:])
		if err != nil {
			return err
		}
		return r.redirected(redirections, func() error { return r.callFunction(r.functions[name], call.Assigns, args) })
	case name == "read" || name == "mapfile" || name == "readarray":
		return r.redirected(redirections, func() error { return r.read(fields, call.Assigns) })
	case name == "exec" && len(fields) > 1:
		if err := r.emitCall(call.Assigns, fields[1:], redirections); err != nil {
			return err
		}
		return jump{word: "exit"}
	case r.isForShell(argv):
		if len(call.Assigns) > 0 || writesFile(redirections) {
			return fmt.Errorf("a variable or a redirection on %s cannot be followed: put it on the commands, or use --output", name)
		}
		return r.builtin(fields)
	case writesFile(redirections):
	case name == "mkdir" && (slices.Contains(argv, "-p") || slices.Contains(argv, "--parents") || slices.Contains(argv, "-pv")):
		return r.mkdir(call, fields)
	case name == "test" || name == "[" || name == "false":
		if err := r.testCommand(fields); !errors.Is(err, errLate) {
			return err
		}
	case name == "printf" && slices.Index(argv, "-v") == 1:
		return errors.New("printf -v cannot be read: write NAME=$(printf …)")
	case watches(argv), slices.Contains(printers, name) && !r.substitutesWork(call) && !r.printsToFile(name):
		if name == "sleep" {
			r.result.Sleeps = true
			r.lastSleep = r.serial
		}
		r.status = status{}
		return nil
	}
	return r.emitCall(call.Assigns, fields, redirections)
}

func (r *reader) printsToFile(name string) bool {
	prints := name == "echo" || name == "printf" || name == "date"
	return prints && slices.ContainsFunc(r.steps, func(s step) bool { return s.again != "" })
}

// texts gives the fields' text, which is empty for late ones.
func texts(fields []field) []string {
	values := make([]string, len(fields))
	for i, f := range fields {
		values[i] = f.text
	}
	return values
}

func (r *reader) assignAll(assigns []*syntax.Assign, redirections []*syntax.Redirect) error {
	for _, assign := range assigns {
		if err := r.declareOne(assign, attributes{}); err != nil {
			return err
		}
	}
	r.status = status{}
	if writesFile(redirections) {
		return r.emitCall(nil, []field{{text: "true"}}, redirections)
	}
	return nil
}

func (r *reader) testCommand(fields []field) error {
	args, err := r.known(fields[1:])
	if err != nil {
		return err
	}
	if fields[0].text == "[" {
		if len(args) == 0 || args[len(args)-1] != "]" {
			return errors.New("[ has no ]: put a space before it")
		}
		args = args[:len(args)-1]
	}
	holds, err := r.test(args)
	r.setStatus(holds && fields[0].text != "false")
	return err
}

func (r *reader) builtin(fields []field) error {
	name := fields[0].text
	switch name {
	case "cd":
		return r.cd(fields[1:])
	case "pushd":
		r.pushed = append(r.pushed, r.dir)
		return r.cd(fields[1:])
	case "source", ".":
		return r.source(fields)
	case "eval":
		return r.eval(fields)
	case "ulimit", "umask":
		return r.setUp(fields, "")
	case "exit", "return":
		return r.leave(name, fields[1:])
	}
	if activates(texts(fields)) {
		if strings.Contains(strings.Join(texts(fields), " "), "deactivate") {
			return r.activate(fields, "")
		}
		return r.activate(fields, orExit)
	}
	args, err := r.known(fields[1:])
	if err != nil {
		return err
	}
	r.status = status{}
	return r.builtinWithKnownArgs(name, args)
}

func (r *reader) builtinWithKnownArgs(name string, args []string) error {
	switch name {
	case "popd":
		if len(r.pushed) == 0 || len(args) > 0 {
			return errors.New("popd has no pushd to undo: use cd")
		}
		dir := r.pushed[len(r.pushed)-1]
		r.pushed = r.pushed[:len(r.pushed)-1]
		return r.returnTo(dir)
	case "set":
		return r.set(args)
	case "shopt":
		return r.shopt(args)
	case "unset":
		return r.unset(args)
	case "wait":
		return r.wait(args)
	case "shift":
		n := countIn(args)
		r.setStatus(n <= len(r.args))
		if n <= len(r.args) {
			r.args = r.args[n:]
		}
		return nil
	case "break", "continue":
		return jump{name, max(countIn(args), 1)}
	case "trap":
		return checkTrap(args)
	}
	return fmt.Errorf("%s needs the script's own shell, which no job has: remove it, or %s", name, wholeCure)
}

// countIn reads the argument of shift or break.
func countIn(args []string) int {
	if len(args) == 0 {
		return 1
	}
	n, _ := strconv.Atoi(args[0])
	return max(n, 0)
}

func (r *reader) leave(word string, fields []field) error {
	passesOn := len(fields) == 0 || (fields[0].late != nil && strings.Trim(r.print(fields[0].late), `"`) == "$?")
	if !passesOn {
		args, err := r.known(fields)
		if err != nil {
			return err
		}
		r.status = status{code: countIn(args)}
	}
	if word == "exit" && r.status.code != 0 {
		return fmt.Errorf("the script would exit here, with status %d: see the condition above, and give its arguments after --", r.status.code)
	}
	return jump{word: word}
}

// checkTrap accepts the traps that the queue does the work of: those for signals, and those that stop what was started.
func checkTrap(args []string) error {
	atEnd := slices.ContainsFunc(args, func(arg string) bool { return slices.Contains([]string{"EXIT", "0", "ERR", "DEBUG", "RETURN"}, arg) })
	if atEnd && !text.HasAnyPrefix(args[0], "kill", "echo", "-") {
		return errors.New("a trap at the script's end has no shell to run in: write its commands as the last lines")
	}
	return nil
}

var optionLetters = map[rune]string{'e': "errexit", 'u': "nounset", 'a': "allexport", 'x': "xtrace", 'v': "verbose", 'E': "errtrace", 'm': "monitor"}

func (r *reader) set(args []string) error {
	for len(args) > 0 {
		flag := args[0]
		if flag == "--" {
			r.args = args[1:]
			return nil
		}
		if !text.HasAnyPrefix(flag, "-", "+") {
			r.args = args
			return nil
		}
		args = args[1:]
		for _, letter := range flag[1:] {
			name := optionLetters[letter]
			if letter == 'o' && len(args) > 0 {
				name = args[0]
				args = args[1:]
			}
			if name != "pipefail" && !slices.Contains(slices.Collect(maps.Values(optionLetters)), name) {
				return fmt.Errorf("the option %s cannot be followed: remove it, or %s", strings.TrimSpace(flag+" "+name), wholeCure)
			}
			r.options[name] = flag[0] == '-'
		}
	}
	return nil
}

func (r *reader) shopt(args []string) error {
	if len(args) < 2 || (args[0] != "-s" && args[0] != "-u") {
		return errors.New("only shopt -s and shopt -u can be read: remove this one")
	}
	for _, name := range args[1:] {
		if !slices.Contains([]string{"nullglob", "globstar", "dotglob"}, name) {
			return fmt.Errorf("the option %s cannot be followed: remove it, or %s", name, wholeCure)
		}
		r.options[name] = args[0] == "-s"
	}
	r.addStep(step{text: "shopt " + text.Command(args)})
	return nil
}

func (r *reader) unset(args []string) error {
	for _, name := range args {
		switch {
		case name == "-v" || name == "-f":
		case args[0] == "-f":
			delete(r.functions, name)
		case !syntax.ValidName(name):
			return fmt.Errorf("unset %s cannot be read: assign the whole array again", name)
		default:
			if r.activated && name != visibleDevices {
				r.addStep(step{text: "unset " + name, defines: name, exported: true})
			}
			if err := r.store(name, variable{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) wait(pids []string) error {
	if r.probing {
		return errLate
	}
	if len(pids) == 0 {
		r.join(slices.Collect(maps.Values(r.children))...)
		r.children = nil
		r.status = status{}
		return nil
	}
	var children []child
	for _, pid := range pids {
		c, started := r.children[pid]
		if !started {
			return errors.New("wait can be followed only alone, or with the $! of a command that still runs: " +
				"if it limits how many run at once, remove it, since the queue does that")
		}
		children = append(children, c)
	}
	r.join(children...)
	return nil
}
