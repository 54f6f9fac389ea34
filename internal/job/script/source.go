package script

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// source reads a file of settings or of commands as a part of the script. Any other, such as an environment's
// activate, is left to each job, and the variables that it may set become late.
func (r *reader) source(fields []field) error {
	args, err := r.known(fields[1:])
	if err != nil && !errors.Is(err, errLate) {
		return err
	}
	suffix := ""
	if r.options["errexit"] || r.tested > 0 {
		suffix = orExit
	}
	if len(args) == 0 || r.dir == "" {
		return r.activate(fields, suffix)
	}
	content, err := readFile(r.resolve(args[0]))
	if err != nil {
		// An environment may be built by an earlier job, or be found on the PATH.
		mayAppear := !r.filesAreKnown() || !strings.Contains(args[0], "/")
		if (mayAppear && strings.Contains(args[0], "activate")) || r.OnCluster || r.forgiven {
			return r.activate(fields, suffix)
		}
		return fmt.Errorf("%w: mend the path or, if an earlier command writes the file, run it with `bash FILE`", err)
	}
	file, err := job.ParseShell(content)
	if err != nil {
		return r.activate(fields, suffix)
	}
	works := startsWork(file)
	if r.filesAreKnown() && (works || r.holdsOnlySettings(file)) {
		return r.include(file, args)
	}
	if works {
		return fmt.Errorf("%s starts programs, and earlier jobs may change it: run it with `bash FILE`, or add it by itself", args[0])
	}
	n := needs{reader: r, inFunction: 1}
	n.walk(file)
	n.err = nil // the file has a shell of its own to ask
	n.inFunction = 0
	if err := r.addSetUp(&n, n.spellFields(fields)+suffix); err != nil {
		return err
	}
	r.markActivated()
	return r.forgetAssignedIn(file, args[0])
}

func (r *reader) include(file *syntax.File, args []string) error {
	callerArgs := r.args
	if len(args) > 1 {
		r.args = args[1:]
		defer func() { r.args = callerArgs }()
	}
	outer := r.lookup("BASH_SOURCE")
	r.variables["BASH_SOURCE"] = listVariable(args[:1])
	err := r.borrow(file)
	r.variables["BASH_SOURCE"] = outer
	if r.depth == 0 {
		delete(r.variables, "BASH_SOURCE")
	}
	return err
}

func (r *reader) activate(fields []field, suffix string) error {
	err := r.setUp(fields, suffix)
	r.markActivated()
	return err
}

func (r *reader) markActivated() {
	r.activated = true
	for name, v := range r.variables {
		if v.Exported && isSetByActivation(name) {
			r.variables[name] = variable{Variable: expand.Variable{Exported: true}, late: true}
		}
	}
}

func (r *reader) forgetAssignedIn(file *syntax.File, path string) (err error) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			return false
		case *syntax.CallExpr:
			if programOf(node) == "cd" {
				r.dir = ""
			}
		case *syntax.CmdSubst, *syntax.Subshell:
			return false
		case *syntax.Assign:
			if node.Name == nil || node.Name.Value == "IFS" {
				break
			}
			if node.Name.Value == visibleDevices {
				err = fmt.Errorf("%s sets %s, which would put jobs on a GPU that they have not claimed: move that line into the script", path, visibleDevices)
			}
			// It counts as exported, so that a later value replaces the file's in the jobs' environment.
			r.variables[node.Name.Value] = variable{Variable: expand.Variable{Exported: true}, late: true}
		}
		return true
	})
	return err
}

func (r *reader) holdsOnlySettings(file *syntax.File) bool {
	return !slices.ContainsFunc(file.Stmts, func(s *syntax.Stmt) bool {
		switch cmd := s.Cmd.(type) {
		case *syntax.DeclClause:
			return r.substitutesWork(s)
		case *syntax.CallExpr:
			return len(cmd.Args) > 0 || r.substitutesWork(s)
		}
		return true
	})
}

// startsWork reports whether a file runs a program that no set-up would, and that each job must not repeat.
func startsWork(file *syntax.File) (starts bool) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl, *syntax.Word:
			return false
		case *syntax.CallExpr:
			starts = starts || text.HasAnyPrefix(programOf(node), "python", "./", "torchrun", "accelerate", "deepspeed", "nohup")
		}
		return !starts
	})
	return starts
}

// readFile reads a regular file that a script names.
func readFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > int64(MaxBytes) {
		return "", fmt.Errorf("%s is not a plain file of at most %s", path, MaxBytes)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(MaxBytes)))
	return string(content), err
}

func (r *reader) eval(fields []field) error {
	args, err := r.known(fields[1:])
	if errors.Is(err, errLate) {
		n := needs{reader: r}
		if text.ContainsAny(n.spellFields(fields), " hook", " init", " shellenv") {
			return r.activate(fields, "")
		}
	}
	if err != nil {
		return err
	}
	file, err := job.ParseShell(strings.Join(args, " "))
	if err != nil {
		return fmt.Errorf("the shell could not read what eval is given: %w", err)
	}
	return r.borrow(file)
}
