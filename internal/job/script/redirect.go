package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// redirected reads commands under the redirections of a loop, a group or a function's call.
// Input is for `read`. Output goes to the file from each job, and only the first empties it.
func (r *reader) redirected(redirections []*syntax.Redirect, read func() error) error {
	if len(redirections) == 0 {
		return read()
	}
	outerInput := r.input
	defer func() { r.input = outerInput }()
	n := needs{reader: r}
	var first, again []string
	for _, redirection := range redirections {
		if strings.HasPrefix(redirection.Op.String(), "<") {
			if err := r.openInput(redirection); err != nil {
				return err
			}
			continue
		}
		descriptor, target := n.redirectionParts(redirection)
		op := redirection.Op.String()
		first = append(first, descriptor+op+" "+target)
		if op == ">" || op == "&>" {
			op += ">"
		}
		again = append(again, descriptor+op+" "+target)
	}
	if n.err != nil {
		return n.err
	}
	if first == nil {
		return read()
	}
	s := step{text: n.before("exec " + strings.Join(first, " ") + orExit), uses: n.late}
	if writesFile(redirections) {
		s.again = n.before("exec " + strings.Join(again, " ") + orExit)
	}
	if n.changes {
		s.capture = &capture{name: "(…) in the redirection", line: r.line, jobsBefore: len(r.result.Jobs)}
	}
	r.addStep(s)
	serial := r.serial
	jobsBefore := len(r.result.Jobs)
	err := read()
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool { return s.serial == serial })
	if err == nil && r.AnyOrder && s.again != s.text && s.again != "" && len(r.result.Jobs) > jobsBefore+1 {
		return errors.New("with --any-order, jobs cannot share the redirection around them: use >>, or give each command its own")
	}
	return err
}

func (n *needs) redirectionParts(redirection *syntax.Redirect) (descriptor, target string) {
	if redirection.N != nil {
		descriptor = redirection.N.Value
	}
	fields, err := n.fields([]*syntax.Word{redirection.Word})
	switch {
	case err != nil:
		n.err = err
	case len(fields) != 1:
		n.err = fmt.Errorf("the redirection to %s names %d files: put it in quotes, and see that it is set", n.print(redirection.Word), len(fields))
	}
	return descriptor, n.spellFields(fields)
}

// document gives the text of a here-document or a here-string.
func (r *reader) document(redirection *syntax.Redirect, eager bool) (string, error) {
	if redirection.Op == syntax.WordHdoc {
		content, err := r.text(expand.Literal, redirection.Word, eager)
		return content + "\n", err
	}
	if redirection.Hdoc == nil {
		return "", nil
	}
	if redirection.Op == syntax.DashHdoc {
		return "", errLate // bash strips the tabs
	}
	delimiter := redirection.Word.Lit()
	if delimiter == "" || strings.Contains(delimiter, `\`) {
		return redirection.Hdoc.Lit(), nil
	}
	return r.text(expand.Document, redirection.Hdoc, eager)
}

func isDocument(redirection *syntax.Redirect) bool {
	return strings.HasPrefix(redirection.Op.String(), "<<")
}

func (r *reader) openInput(redirection *syntax.Redirect) error {
	content, err := r.inputText(redirection)
	lines := slices.Collect(strings.Lines(content))
	r.input = &lines
	return err
}

func (r *reader) inputText(redirection *syntax.Redirect) (string, error) {
	if redirection.N != nil {
		return "", errLate
	}
	if isDocument(redirection) {
		return r.document(redirection, true)
	}
	path, err := r.knownText(expand.Literal, redirection.Word)
	switch {
	case err != nil || path == "/dev/null":
		return "", err
	case !r.filesAreKnown():
		return "", errLate
	}
	return readFile(r.resolve(path))
}

// read is the commands read, mapfile and readarray.
func (r *reader) read(fields []field, assigns []*syntax.Assign) error {
	args, err := r.known(fields[1:])
	if err != nil {
		return err
	}
	flags := ""
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		flags += args[0][1:]
		args = args[1:]
	}
	if r.input == nil {
		return errors.New("nobody will be there to answer read: set the variable, or give it a file with <")
	}
	if fields[0].text != "read" && flags == "t" && len(args) == 1 {
		return r.readAll(args[0])
	}
	if fields[0].text != "read" || strings.Trim(flags, "ra") != "" || len(args) == 0 {
		return errors.New("only `read [-r] [-a] NAME…` and `mapfile -t NAME` can be followed: write the values in an array")
	}
	separators := r.lookup("IFS").Str
	for _, assign := range assigns {
		if assign.Name.Value == "IFS" {
			separators, err = r.knownText(expand.AssignValue, assign.Value)
		}
	}
	if err != nil {
		return err
	}
	return r.readLine(args, flags, separators)
}

func (r *reader) readAll(name string) error {
	var lines []string
	for _, line := range *r.input {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	*r.input = nil
	r.status = status{}
	return r.store(name, listVariable(lines))
}

func (r *reader) readLine(names []string, flags, separators string) error {
	line := ""
	if len(*r.input) > 0 {
		line = (*r.input)[0]
		*r.input = (*r.input)[1:]
	}
	line, whole := strings.CutSuffix(line, "\n")
	switch {
	case !whole && line != "":
		return errors.New("the input's last line has no line end, so bash would leave it out: add one")
	case strings.HasSuffix(line, "\r"):
		return errors.New("the input has Windows line ends, which bash would put in the values: convert it with dos2unix")
	case strings.Contains(line, `\`) && !strings.Contains(flags, "r"):
		return errors.New("the input holds a backslash: use read -r")
	case hasEmptyField(line, separators):
		return errors.New("the input has an empty field, which cannot be read here: fill it in")
	}
	r.setStatus(whole)
	config := &expand.Config{Env: expand.ListEnviron("IFS=" + separators)}
	if strings.Contains(flags, "a") {
		return r.store(names[0], listVariable(expand.ReadFields(config, line, -1, true)))
	}
	values := expand.ReadFields(config, line, len(names), true)
	if len(names) == 1 {
		values = []string{strings.TrimFunc(line, func(c rune) bool { return (c == ' ' || c == '\t') && strings.ContainsRune(separators, c) })}
	}
	values = append(values, make([]string, len(names))...)
	for i, name := range names {
		if err := r.setString(name, values[i]); err != nil {
			return err
		}
	}
	return nil
}

func hasEmptyField(line, separators string) bool {
	hard := strings.Trim(separators, " \t\n")
	fields := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(hard, c) })
	return line != "" && len(strings.Join(fields, ",")) != len(line)
}
