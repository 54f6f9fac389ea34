package script

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

var errLate = errors.New("this needs a value that is not known without running something (a $(…), a job's variable or status, " +
	"or files that earlier jobs may change): write the value out, or work it out in the shell that runs `cotenant add` and export it")

// An expansion is the state of one call into the shell library.
type expansion struct {
	late     bool // it met a late value
	assigned bool
	// eager lets it look at files and at the clock, which in a job's arguments are left to the job.
	eager bool
}

// A field is one argument, or else a late word, which may come to any number of them.
type field struct {
	text string
	late *syntax.Word
}

// expanding runs a call into the shell library, and fails with errLate if its result is not known.
func (r *reader) expanding(node syntax.Node, eager bool, call func(*expand.Config) error) error {
	outer := r.expansion
	r.expansion = expansion{eager: eager}
	defer func() { r.expansion = outer }()
	if err := r.screen(node); err != nil {
		return err
	}
	err := call(&expand.Config{
		Env:       environment{r},
		NoUnset:   r.options["nounset"],
		NullGlob:  r.options["nullglob"],
		GlobStar:  r.options["globstar"],
		DotGlob:   r.options["dotglob"],
		CmdSubst:  r.substitute,
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", r.markLate() },
		ReadDir2:  r.readDir,
	})
	switch {
	case r.expansion.late && r.expansion.assigned:
		return errors.New("this changes a variable beside a value that only a job can tell: do that on a line of its own")
	case r.expansion.late:
		return errLate
	case err != nil:
		return fmt.Errorf("%w: mend this, or %s", err, wholeCure)
	}
	return nil
}

func (r *reader) markLate() error {
	r.expansion.late = true
	return errLate
}

// Bash expands the tilde of an argument that looks like an assignment.
var tildeAfterName = text.Pattern(`^\w+=(.*:)?~`)

// screen finds what the library would expand otherwise than the script's author meant.
func (r *reader) screen(node syntax.Node) (err error) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			return false
		case *syntax.ExtGlob:
			err = cmp.Or(err, errLate)
		case *syntax.Lit:
			if strings.Contains(node.Value, "~") && tildeAfterName().MatchString(node.Value) {
				err = cmp.Or(err, errLate)
			}
		case *syntax.ParamExp:
			err = cmp.Or(err, r.screenVariable(node))
		}
		return err == nil
	})
	return err
}

func (r *reader) screenVariable(use *syntax.ParamExp) error {
	if use.Param == nil {
		return errLate
	}
	name := use.Param.Value
	if name == "PWD" && r.dir == "" {
		return errLate
	}
	v := r.lookup(name)
	hasDefault := use.Exp != nil && use.Exp.Op >= syntax.AlternateUnset && use.Exp.Op <= syntax.AssignUnsetOrNull
	if v.IsSet() || v.late || hasDefault {
		return nil
	}
	_, touched := r.variables[name]
	_, notNumber := strconv.Atoi(name)
	switch {
	case notNumber == nil && len(r.locals) == 0 && len(r.Args) == 0 && !r.probing:
		return fmt.Errorf("the script uses $%s, and has no arguments: give them after --, as in `cotenant add --file FILE -- ARGS`", name)
	case strings.HasPrefix(name, "SLURM_") && !r.probing:
		return fmt.Errorf("only Slurm sets $%s: put a value or a loop in its place", name)
	case r.activated && !touched && notNumber != nil && !r.probing:
		return errLate
	}
	return nil
}

// filesAreKnown reports whether bash would find the files as they are now.
func (r *reader) filesAreKnown() bool { return len(r.result.Jobs) == 0 && !r.Waits && r.dir != "" }

func (r *reader) readDir(path string) ([]fs.DirEntry, error) {
	if !r.expansion.eager || !r.filesAreKnown() {
		return nil, r.markLate()
	}
	return os.ReadDir(path)
}

// resolve finds a path from the script's folder. It leaves .. to the kernel, which follows links first.
func (r *reader) resolve(path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return r.dir + "/" + path
}

// plainWord expands the commonest words, those of plain text and plain $NAMEs, several times faster than the library.
func (r *reader) plainWord(word *syntax.Word) (value string, plain bool) {
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			value += part.Value
		case *syntax.ParamExp:
			if !part.Short || part.Index != nil || part.Param.Value == visibleDevices {
				return "", false
			}
			v := r.variables[part.Param.Value]
			if v.late || v.Kind != expand.String {
				return "", false
			}
			value += v.Str
		default:
			return "", false
		}
	}
	return value, value != "" && !strings.ContainsAny(value, "*?[{~\\ \t\n")
}

func (r *reader) expandWord(word *syntax.Word, eager bool) (values []string, err error) {
	if value, plain := r.plainWord(word); plain {
		return []string{value}, nil
	}
	err = r.expanding(word, eager, func(config *expand.Config) error {
		values, err = expand.Fields(config, word)
		return err
	})
	// So that a loop without an end is soon refused, however much each turn expands.
	const fieldsPerStatement = 16
	r.statements += len(values) / fieldsPerStatement
	return values, err
}

// fields expands a command's words as far as they are known.
func (r *reader) fields(words []*syntax.Word) ([]field, error) {
	fields := make([]field, 0, len(words))
	for _, word := range words {
		values, err := r.expandWord(word, false)
		if errors.Is(err, errLate) {
			fields = append(fields, field{late: word})
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			fields = append(fields, field{text: value})
		}
	}
	return fields, nil
}

func (r *reader) knownFields(words ...*syntax.Word) (all []string, err error) {
	for _, word := range words {
		values, err := r.expandWord(word, true)
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	return all, nil
}

// known gives the text of fields, looking at files for those that need it.
func (r *reader) known(fields []field) (values []string, err error) {
	for _, f := range fields {
		if f.late == nil {
			values = append(values, f.text)
			continue
		}
		more, err := r.knownFields(f.late)
		if err != nil {
			return nil, err
		}
		values = append(values, more...)
	}
	return values, nil
}

// An expander is one of the library's ways to expand a word without splitting it.
type expander func(*expand.Config, *syntax.Word) (string, error)

func (r *reader) knownText(how expander, word *syntax.Word) (string, error) {
	return r.text(how, word, true)
}

func (r *reader) text(how expander, word *syntax.Word, eager bool) (value string, err error) {
	if word == nil {
		return "", nil
	}
	err = r.expanding(word, eager, func(config *expand.Config) error {
		value, err = how(config, word)
		return err
	})
	return value, err
}

func (r *reader) arithmetic(expression syntax.ArithmExpr) (value int, err error) {
	if expression == nil {
		return 0, nil
	}
	err = r.expanding(expression, true, func(config *expand.Config) error {
		value, err = expand.Arithm(config, expression)
		return err
	})
	return value, err
}

func quote(value string) string { return text.Command([]string{value}) }
