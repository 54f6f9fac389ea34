package script

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/config"
	"cotenant/internal/job"
)

// A command is what one job runs after its set-up, with the known values written in.
type command struct {
	needs
	text string
	// words are its assignments and arguments, if it needs no shell.
	words job.Words
	argv  job.Words // of the program that names it
	works bool      // it may need a GPU
	gpus  config.Maybe[string]
	lists bool // it has several commands in a row

	overwrites string
}

func (r *reader) emitCall(assigns []*syntax.Assign, fields []field, redirections []*syntax.Redirect) error {
	if r.probing {
		return errLate
	}
	c := command{needs: needs{reader: r}}
	if file := r.overwritten(texts(fields), redirections); file != "" {
		c.overwrites = joinDirs(r.dir, file)
		r.awaitReaders(c.overwrites)
	}
	c.text = c.simple(assigns, fields) + c.redirections(redirections)
	if len(redirections) > 0 {
		c.words = nil
	}
	return r.emit(&c)
}

// emitStatements makes one job of a pipeline, an if, or an && or || list.
func (r *reader) emitStatements(chain ...link) error {
	if r.probing {
		return errLate
	}
	c := command{needs: needs{reader: r}}
	for i, l := range chain {
		if i > 0 {
			c.text += " " + l.op.String() + " "
		}
		c.text += c.statement(l.statement)
	}
	c.words = nil
	return r.emit(&c)
}

func (r *reader) emit(c *command) error {
	if c.err != nil {
		return c.err
	}
	steps, err := r.stepsFor(c.late)
	if err != nil {
		return err
	}
	j := Job{Name: job.DefaultName(c.argv), FilesOnly: !c.works, Overwrites: c.overwrites}
	for _, s := range steps {
		j.FilesOnly = j.FilesOnly && (s.capture == nil || s.capture.harmless)
	}
	if !j.FilesOnly {
		j.GPUs = c.gpus
	}
	if c.words != nil && !slices.ContainsFunc(steps, func(s step) bool { return s.entry == "" }) {
		for _, s := range steps {
			j.Command = append(j.Command, s.entry)
		}
		j.Command = append(j.Command, c.words...)
	} else {
		j.Command = job.Words{c.line(steps)}
		j.Shell = true
	}
	spelledMark := strings.Trim(quote(pidMark), "$'")
	if slices.ContainsFunc(j.Command, func(word string) bool { return strings.Contains(word, pidMark) || strings.Contains(word, spelledMark) }) {
		return errors.New("a job has no $! until it runs, so only wait can take one: remove this, and use `cotenant cancel` to stop a job")
	}
	if j.FilesOnly {
		// Later jobs wait for this one, and must not bring back a folder that it removes.
		r.steps = slices.DeleteFunc(r.steps, isMkdir)
	}
	return r.add(j)
}

func (c *command) line(steps []step) string {
	var parts []string
	for _, s := range steps {
		parts = append(parts, s.text)
	}
	if c.options["pipefail"] && strings.Contains(c.text, "|") {
		parts = append(parts, "set -o pipefail")
	}
	if c.options["errexit"] && c.lists && c.tested == 0 {
		parts = append(parts, "set -e")
	}
	if c.options["nounset"] && len(c.seen) > 0 {
		parts = append(parts, "set -u")
	}
	return strings.Join(append(parts, c.before(c.text)), "; ")
}

func (c *command) statement(s *syntax.Stmt) string {
	text := ""
	switch cmd := s.Cmd.(type) {
	case nil:
		text = "true"
	case *syntax.CallExpr:
		if c.changesShell(cmd) {
			return c.verbatim(s)
		}
		fields, err := c.fields(cmd.Args)
		if err == nil && (len(fields) == 0 || c.isForShell(texts(fields))) {
			err = fmt.Errorf("%s is no program: write the command out", c.print(cmd.Args[0]))
		}
		if err != nil {
			c.err = cmp.Or(c.err, err)
			return ""
		}
		text = c.simple(cmd.Assigns, fields)
	case *syntax.BinaryCmd:
		text = c.statement(cmd.X) + " " + cmd.Op.String() + " " + c.statement(cmd.Y)
	case *syntax.IfClause:
		if c.changesShell(cmd) {
			return c.verbatim(s)
		}
		text = "if " + c.branches(cmd) + "fi"
	default:
		return c.verbatim(s)
	}
	if s.Negated {
		text = "! " + text
	}
	return text + c.redirections(s.Redirs)
}

func (c *command) branches(clause *syntax.IfClause) string {
	text := c.list(clause.Cond) + "then " + c.list(clause.Then)
	switch {
	case clause.Else == nil:
		return text
	case len(clause.Else.Cond) == 0:
		return text + "else " + c.list(clause.Else.Then)
	}
	return text + "elif " + c.branches(clause.Else)
}

func (c *command) list(statements []*syntax.Stmt) (text string) {
	c.lists = c.lists || len(statements) > 1
	for _, s := range statements {
		text += c.statement(s) + "; "
	}
	return text
}

// verbatim leaves a statement to the job's shell as it was written.
func (c *command) verbatim(s *syntax.Stmt) string {
	c.lists = true
	if c.doesWork(s) {
		c.pin(c.exportedGPUs())
		c.works = true
	}
	text := c.spell(s)
	if strings.Contains(text, "<<") {
		return "{ " + text + "\n}"
	}
	return text
}

func (n *needs) spellFields(fields []field) string {
	words := make([]string, len(fields))
	for i, f := range fields {
		if f.late != nil {
			words[i] = n.spell(f.late)
		} else {
			words[i] = quote(f.text)
		}
	}
	return strings.Join(words, " ")
}

func (c *command) simple(assigns []*syntax.Assign, fields []field) string {
	gpus := c.exportedGPUs()
	fields = withoutGPUs(fields, &gpus)
	prefix, plain := c.prefix(assigns, &gpus)
	argv := texts(fields)
	if strings.HasPrefix(argv[0], "-") {
		c.err = cmp.Or(c.err, fmt.Errorf("%s is no program: end the line above in a backslash, with no space or comment after it", argv[0]))
	}
	works := !needsNoGPU(argv)
	for _, f := range fields {
		if f.late != nil {
			plain = false
			works = works || c.doesWork(f.late)
		}
	}
	if c.argv == nil || (works && !c.works) {
		c.argv = argv
	}
	if works {
		c.pin(gpus)
		c.works = true
	}
	onlyInShell := slices.Contains([]string{":", "command", "type", "hash"}, argv[0]) || strings.Contains(argv[0], "=")
	if plain && !onlyInShell {
		c.words = append(c.words, argv...)
	} else {
		c.words = nil
	}
	return prefix + c.spellFields(fields)
}

// prefix spells the assignments before a command. Each sees those before it.
func (c *command) prefix(assigns []*syntax.Assign, gpus *config.Maybe[string]) (text string, plain bool) {
	if len(assigns) == 0 {
		return "", true
	}
	plain = true
	var earlier []string
	for _, assign := range assigns {
		name := assign.Name.Value
		value, err := c.reader.text(expand.AssignValue, assign.Value, name == visibleDevices)
		if err != nil && !errors.Is(err, errLate) {
			c.err = cmp.Or(c.err, err)
		}
		late := err != nil || assign.Append || mentions(assign, earlier)
		switch {
		case name == visibleDevices && !late:
			*gpus = config.Known(value)
		case name == visibleDevices && !mentions(assign, []string{visibleDevices}):
			c.err = cmp.Or(c.err, c.checkLateGPUs())
		case late:
			if assign.Append {
				c.variable(name)
			}
			text += c.spell(assign) + " "
			plain = false
		default:
			text += name + "=" + quote(value) + " "
			c.words = append(c.words, name+"="+value)
		}
		earlier = append(earlier, name)
	}
	return text, plain
}

func mentions(assign *syntax.Assign, names []string) bool {
	return len(names) > 0 && assign.Value != nil && anyNode(assign.Value, func(node syntax.Node) bool {
		use, ok := node.(*syntax.ParamExp)
		return ok && use.Param != nil && slices.Contains(names, use.Param.Value)
	})
}

// withoutGPUs takes CUDA_VISIBLE_DEVICES out of the arguments of env.
func withoutGPUs(fields []field, gpus *config.Maybe[string]) []field {
	i := 0
	if fields[0].text == "nohup" && len(fields) > 1 {
		i++
	}
	if fields[i].text != "env" {
		return fields
	}
	for i++; i < len(fields) && strings.Contains(fields[i].text, "="); i++ {
		if value, found := strings.CutPrefix(fields[i].text, visibleDevices+"="); found {
			*gpus = config.Known(value)
			return slices.Delete(slices.Clone(fields), i, i+1)
		}
	}
	return fields
}

func (c *command) exportedGPUs() config.Maybe[string] {
	if v := c.variables[visibleDevices]; v.Exported && v.IsSet() {
		return config.Known(v.Str)
	}
	return config.Maybe[string]{}
}

func (c *command) pin(gpus config.Maybe[string]) {
	if c.works && c.gpus.Known && gpus.Known && gpus != c.gpus && !c.AnyGPU {
		c.err = cmp.Or(c.err, errors.New("these commands make one job, and name different GPUs: put them on lines of their own, or give --any-gpu"))
	}
	if gpus.Known && len(gpus.Value) >= len(c.gpus.Value) {
		c.gpus = gpus
	}
}

func (c *command) redirections(redirections []*syntax.Redirect) (text string) {
	for _, redirection := range redirections {
		if isDocument(redirection) {
			text += " " + c.hereDocument(redirection)
			continue
		}
		descriptor, target := c.redirectionParts(redirection)
		if op := redirection.Op; op != syntax.DplOut && op != syntax.DplIn {
			target = " " + target
		}
		text += " " + descriptor + redirection.Op.String() + target
	}
	return text
}

// hereDocument spells one so that more can follow it on the line.
func (c *command) hereDocument(redirection *syntax.Redirect) string {
	descriptor := ""
	if redirection.N != nil {
		descriptor = redirection.N.Value
	}
	content, err := c.document(redirection, false)
	switch {
	case errors.Is(err, errLate):
		toCat := *redirection
		toCat.N = nil
		cat := &syntax.CallExpr{Args: []*syntax.Word{{Parts: []syntax.WordPart{&syntax.Lit{Value: "cat"}}}}}
		c.walk(redirection)
		printed := c.print(&syntax.Stmt{Position: redirection.Pos(), Cmd: cat, Redirs: []*syntax.Redirect{&toCat}})
		return descriptor + "< <(" + printed + "\n)"
	case content == "":
		c.err = cmp.Or(c.err, err)
		return descriptor + "< /dev/null"
	}
	return descriptor + "<<< " + quote(strings.TrimSuffix(content, "\n"))
}
