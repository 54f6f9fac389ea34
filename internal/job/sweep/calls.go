package sweep

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// setOf makes its set at the first use, so that other commands do not pay for it.
func setOf(names string) func() map[string]bool {
	return sync.OnceValue(func() map[string]bool {
		set := map[string]bool{}
		for name := range strings.FieldsSeq(names) {
			set[name] = true
		}
		return set
	})
}

var (
	shells = setOf("sh bash rbash dash ash ksh mksh zsh fish")
	// builtins has all of Bash's, and its keywords. Any other name is a function or a program.
	builtins = setOf(`. : [ alias bg bind break builtin caller cd command compgen complete compopt continue declare dirs disown echo
		enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout mapfile popd printf pushd pwd read
		readarray readonly return set shift shopt source suspend test times trap true type typeset ulimit umask unalias unset wait
		case coproc do done elif else esac fi for function if in select then time until while`)
)

// A call is what a simple command does with its arguments.
type call struct {
	program bool // it is no shell and no part of one
	keeps   bool // it may put them in variables
	// scripts are the arguments that it runs, which are judged as scripts.
	scripts map[syntax.Node]bool
}

func (r *reader) readCallExpr(expr *syntax.CallExpr) call {
	var words []word
	var sources []syntax.Node
	for _, arg := range expr.Args {
		for _, w := range r.expand(arg) {
			words = append(words, w)
			sources = append(sources, arg)
		}
	}
	c := r.readCall(words, true)
	c.scripts = map[syntax.Node]bool{}
	for i, w := range words {
		c.scripts[sources[i]] = w.isScript
	}
	return c
}

// readCall restricts the values in a command's words, unless it is known to take them as text.
func (r *reader) readCall(words []word, inShell bool) call {
	if len(words) == 0 {
		return call{}
	}
	name := words[0]
	switch {
	case inShell && hasMark(name.text) && strings.ContainsAny(name.text, "=["): // once filled in, it may be an assignment
		r.distrust(words[:1])
		r.readCall(words[1:], true)
		return call{keeps: true}
	case name.unknown && !endsInKnownName(name):
		return r.distrust(words)
	case r.functions[name.text]:
		return call{keeps: true}
	case builtins()[name.text] && (inShell || name.text == "eval"):
		return r.readBuiltin(name.text, words[1:])
	}
	r.run = append(r.run, name.text)
	r.restrictProgram(name, words[1:])
	return r.readProgram(words)
}

// endsInKnownName is true of "$CONDA_PREFIX/bin/python".
func endsInKnownName(w word) bool {
	return strings.Contains(w.text, "/") && !strings.ContainsAny(filepath.Base(w.text), "$*?[{")
}

// distrust is for a command that may do anything with its words.
func (r *reader) distrust(words []word) call {
	r.evaluates = true
	for _, w := range words {
		r.valueMayName = r.valueMayName || hasMark(w.text)
		r.restrict(w.text, quoting{unsafe: "in a command that may evaluate it"})
	}
	return call{keeps: true}
}

// restrictProgram keeps a value that names a program from choosing one that would run the other values.
func (r *reader) restrictProgram(name word, args []word) {
	if !slices.ContainsFunc(args, func(w word) bool { return !w.fixed() }) {
		return
	}
	if strings.Count(name.text, markOpen) > 1 && !strings.Contains(filepath.Base(name.text), ".") {
		r.distrust(args)
	}
	for m := range marksIn(name.text) {
		r.placeholders[m.number].restrict(quoting{
			program: &programName{m.before, m.after},
			unsafe:  "for the program that gets the other values",
		})
	}
}

// readBuiltin lists the builtins that are known to take text, and where.
func (r *reader) readBuiltin(name string, args []word) call {
	switch name {
	case "echo", ":", "true", "false", "exit", "return", "kill", "pwd", "type", "ulimit", "umask", "shift", "break", "continue":
		return call{}
	case "cd", "pushd", "popd", "set":
		return call{keeps: true}
	case "printf":
		if len(args) == 0 || !mayBeOption(args[0]) || args[0].text == "--" || len(args) == 1 && !args[0].splits {
			return call{}
		}
	case "test", "[":
		if testsText(args) {
			return call{}
		}
	case "source", ".":
		r.readScriptFile(args)
		return call{keeps: true}
	case "exec":
		return r.readProgram(args)
	case "command", "builtin":
		for len(args) > 0 && args[0].fixed() && strings.HasPrefix(args[0].text, "-") {
			args = args[1:]
		}
		return r.readCall(args, true)
	case "eval":
		r.readInnerScript(withoutDashes(args))
		return call{}
	case "trap":
		args = withoutDashes(args)
		r.readInnerScript(args[:min(1, len(args))])
		return call{}
	case "read", "unset", "wait", "shopt":
		if !slices.ContainsFunc(args, func(w word) bool { return !namesOwnVariable(w) }) {
			return call{}
		}
	}
	return r.distrust(args)
}

func withoutDashes(args []word) []word {
	if len(args) > 0 && args[0].text == "--" {
		return args[1:]
	}
	return args
}

func namesOwnVariable(w word) bool {
	return w.text == "-r" || w.fixed() && syntax.ValidName(w.text) && !ownedByShell().MatchString(w.text)
}

func mayBeOption(w word) bool {
	return text.HasAnyPrefix(w.text, "-", "+", markOpen, unknownText)
}

// testsText is false if a value could follow -v, which evaluates a subscript.
func testsText(args []word) bool {
	for i, w := range args {
		if w.splits || w.text == "-v" {
			return false
		}
		if i > 0 && !w.fixed() && !args[i-1].fixed() {
			return false
		}
	}
	return true
}

// readProgram looks for a shell among a program's words, as in `timeout 5 bash -ec SCRIPT`.
func (r *reader) readProgram(words []word) call {
	c := call{program: true}
	for i, w := range words {
		rest := words[i+1:]
		match := assignment().FindStringSubmatch(w.text)
		switch {
		case match != nil:
			if ownedByShell().MatchString(match[1]) && !w.fixed() {
				c = r.distrust(words[i : i+1])
			}
		case shells()[filepath.Base(w.text)]:
			shell := r.readShell(rest)
			shell.program = shell.program && c.program
			return shell
		case !w.fixed() && len(rest) > 1 && isCommandOption(rest[0].text): // it may turn out to be a shell
			if w.unknown && !endsInKnownName(w) {
				c = r.distrust(rest[1:2])
			}
			r.restrictProgram(w, rest)
		}
	}
	return c
}

func isCommandOption(option string) bool {
	return strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--") && strings.Contains(option, "c")
}

// readShell reads the arguments of a shell. Those after its script are its $0, $1 and so on.
func (r *reader) readShell(args []word) call {
	takesScript := false
	for len(args) > 0 && text.HasAnyPrefix(args[0].text, "-", "+") {
		option := args[0]
		short := !strings.HasPrefix(option.text, "--")
		if !option.fixed() {
			return r.distrust(args)
		}
		takesScript = takesScript || isCommandOption(option.text) || option.text == "--command"
		readsInput := short && strings.Contains(option.text, "s")
		r.evaluates = r.evaluates || readsInput
		args = args[1:]
		hasValue := short && strings.ContainsAny(option.text, "oO") || option.text == "--rcfile" || option.text == "--init-file"
		if hasValue && len(args) > 0 {
			args = args[1:]
		}
	}
	if !takesScript || len(args) == 0 {
		return r.readScriptFile(args)
	}
	r.readInnerScript(args[:1])
	r.readProgram(args[1:]) // the script may run them, as "$@"
	return call{keeps: true}
}

// readScriptFile takes a script in a file for a program, which answers for what it does with its arguments.
func (r *reader) readScriptFile(args []word) call {
	if len(args) == 0 || text.HasAnyPrefix(args[0].text, "/dev/", "/proc/") {
		r.evaluates = true // it runs its input
		return call{keeps: true}
	}
	if args[0].unknown && !endsInKnownName(args[0]) {
		return r.distrust(args)
	}
	r.run = append(r.run, args[0].text)
	r.restrictProgram(args[0], args[1:])
	return r.readProgram(args[1:]) // it may be a wrapper
}

func (r *reader) readInnerScript(words []word) {
	texts := make([]string, len(words))
	for i := range words {
		words[i].isScript = true
		texts[i] = words[i].text
		r.evaluates = r.evaluates || words[i].unknown
	}
	r.readScript(strings.Join(texts, " "))
}
