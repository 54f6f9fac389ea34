// Package script reads a shell script into the jobs that bash would run. It runs nothing, though it may look at files.
//
// A value is known if it can be worked out while reading, and late if only a running job can tell it. Known values steer
// loops and conditions. Late ones are written into a job's shell line. A script that needs a late value to steer is refused.
package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/config"
	"cotenant/internal/job"
)

// The limits of a script, beside job.MaxSubmission.
const (
	MaxBytes      = 8 * config.MiB  // of its text, of one variable, and of a file that it reads
	maxTotalBytes = 64 * config.MiB // of all its jobs' commands, and of all that it puts in variables
	maxStatements = 2_000_000       // with its loops unrolled
	maxDepth      = 200             // of functions, eval and source within each other
)

// Options say how a script is called.
type Options struct {
	Name    string // its $0
	Args    []string
	Context job.Context
	Now     time.Time
	// AnyOrder keeps only the order between file commands and the rest.
	AnyOrder bool
	// AnyGPU accepts a CUDA_VISIBLE_DEVICES that is not known.
	AnyGPU bool
	// Waits is set if the script is to follow other jobs, which may change files before it starts.
	Waits bool
	// OnCluster leaves Slurm's variables to the jobs.
	OnCluster bool
}

// A Job is one command of a script, with its set-up.
type Job struct {
	Line    int
	Command job.Words
	Shell   bool // Command is one line for bash
	Name    string
	// GPUs is the CUDA_VISIBLE_DEVICES that the script gave it.
	GPUs config.Maybe[string]
	// FilesOnly is set if it needs no GPU.
	FilesOnly bool
	Waits     job.Waits
	// Overwrites is the path of the file that a file command writes anew, if that is plain to see.
	Overwrites string

	gate bool // it stands for many jobs that many others wait for
}

// A Result is what a script comes to.
type Result struct {
	Jobs []Job
	// Sleeps is set if a sleep was left out.
	Sleeps bool
	// Rewritten is a file, in quotes if it needs them, that jobs wait to write anew, where the script only sleeps.
	Rewritten string
}

// An Error refuses a script at one of its lines.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// A shell is the state that a subshell copies.
type shell struct {
	variables map[string]variable // those that the script has touched
	functions map[string]*syntax.FuncDecl
	locals    []map[string]variable // for each function being read, what its local variables hide
	args      []string
	dir       string // empty if it is late
	pushed    []string
	options   map[string]bool // of set -o and shopt
	steps     []step
	// activated is set after set-up that may have set any variable.
	activated bool

	frontier frontier
	children map[string]child // by $!
	lastPID  string
	status   status
	tested   int // above 0 where a failure does not count for set -e
}

type reader struct {
	shell
	Options
	result Result

	inherited expand.Environ
	printer   *syntax.Printer
	expansion expansion

	line       int
	borrowed   int // above 0 in text from eval or source, whose lines are not the script's
	depth      int
	loops      int
	turnsLeft  int // how often the present statement is sure to be read, this time included, if that is known
	statements int
	serial     int // counts steps and background commands
	bytes      config.Bytes
	pairs      int
	// probing makes a command that would be a job fail with errLate.
	probing bool
	// forgiven is set for a command whose failure the script goes on from, as in `source x || true`.
	forgiven  bool
	input     *[]string // the lines that `read` has yet to take
	captures  []*capture
	mkdirRuns map[*syntax.CallExpr]int
	// These are the serials at the last sleep, and at the last write of each file.
	lastSleep  int
	lastWrites map[string]int
}

// Read gives a script's jobs, in the order in which bash would start them.
func Read(text string, options Options) (Result, error) {
	file, err := job.ParseShell(text)
	if err != nil {
		return Result{}, syntaxError(err)
	}
	r := &reader{
		Options:    options,
		inherited:  expand.ListEnviron(options.Context.Env...),
		printer:    syntax.NewPrinter(),
		line:       1,
		mkdirRuns:  map[*syntax.CallExpr]int{},
		lastWrites: map[string]int{},
	}
	r.shell = shell{
		variables: map[string]variable{},
		functions: map[string]*syntax.FuncDecl{},
		options:   map[string]bool{},
		args:      options.Args,
		dir:       string(options.Context.Dir),
	}
	if err := r.file(text, file); err != nil {
		return Result{}, &Error{r.line, err}
	}
	return r.result, nil
}

func (r *reader) file(text string, file *syntax.File) error {
	if err := r.shebang(text); err != nil {
		return err
	}
	if err := r.untilExit(func() error { return r.list(file.Stmts) }); err != nil {
		return err
	}
	for _, c := range r.captures {
		if !c.used && !c.harmless {
			r.line = c.line
			return fmt.Errorf("no job uses $%s, so its $(…) would never run: write the command on a line of its own", c.name)
		}
	}
	if len(r.result.Jobs) == 0 {
		return errors.New("the script ends without having run a command")
	}
	if r.AnyOrder {
		return r.freeOrder()
	}
	return nil
}

func (r *reader) shebang(text string) error {
	first, _, _ := strings.Cut(text, "\n")
	interpreter, found := strings.CutPrefix(first, "#!")
	if !found {
		return nil
	}
	words := strings.Fields(interpreter)
	i := slices.IndexFunc(words, func(word string) bool {
		return slices.Contains([]string{"bash", "sh", "dash"}, word[strings.LastIndex(word, "/")+1:])
	})
	if i < 0 {
		return fmt.Errorf("this is a script for %s, and only bash's can be read: %s", strings.TrimSpace(interpreter), wholeCure)
	}
	flags := slices.DeleteFunc(words[i+1:], func(flag string) bool { return flag == "-l" || flag == "--login" })
	return r.set(flags)
}

const wholeCure = "queue it as one job, with `cotenant add -- ./SCRIPT`"

func syntaxError(err error) error {
	line := 1
	if parseErr, ok := errors.AsType[syntax.ParseError](err); ok {
		line = int(parseErr.Pos.Line())
	}
	if langErr, ok := errors.AsType[syntax.LangError](err); ok {
		line = int(langErr.Pos.Line())
	}
	return &Error{line, fmt.Errorf("the shell could not read this: %w", err)}
}

func (r *reader) print(node syntax.Node) string {
	var out strings.Builder
	_ = r.printer.Print(&out, node) // a Builder takes every write
	return out.String()
}

// spend counts text that is kept.
func (r *reader) spend(size int) error {
	r.bytes += config.Bytes(size)
	if r.bytes > maxTotalBytes {
		return fmt.Errorf("the script's commands and variables come to over %s: split it", maxTotalBytes)
	}
	return nil
}

// fork gives a subshell's state.
func (s shell) fork() shell {
	s.variables = maps.Clone(s.variables)
	for name, v := range s.variables {
		if cap(v.List) > len(v.List) || cap(v.Indexes) > len(v.Indexes) {
			v.List = slices.Clip(v.List)
			v.Indexes = slices.Clip(v.Indexes)
			s.variables[name] = v
		}
	}
	s.locals = slices.Clone(s.locals)
	for i, hidden := range s.locals {
		s.locals[i] = maps.Clone(hidden)
	}
	s.functions = maps.Clone(s.functions)
	s.options = maps.Clone(s.options)
	s.pushed = slices.Clone(s.pushed)
	s.steps = slices.Clone(s.steps)
	s.children = nil
	return s
}
