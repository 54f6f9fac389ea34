package script

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/job"
)

// A jump is an exit, return, break or continue on its way to what it leaves.
type jump struct {
	word   string
	levels int
}

func (j jump) Error() string {
	return j.word + " is outside what it could leave: remove it"
}

// pidMark begins the value of $!, so that no job is given it for a real one.
const pidMark = "\x01pid"

func (r *reader) untilExit(read func() error) error { return r.untilExitSince(0, read) }

// untilExitSince reads a shell to its end. Folders that it asked for since a serial, and that no job makes, get a job.
func (r *reader) untilExitSince(serial int, read func() error) error {
	err := read()
	j, jumped := errors.AsType[jump](err)
	if err != nil && (!jumped || j.levels > 0) {
		return err
	}
	if slices.ContainsFunc(r.steps, func(s step) bool { return s.serial > serial && r.unmade(s) }) {
		return r.makeFolders()
	}
	return nil
}

func (r *reader) list(statements []*syntax.Stmt) error {
	for _, statement := range statements {
		if err := r.statement(statement); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) at(node syntax.Node) {
	if r.borrowed == 0 {
		r.line = int(node.Pos().Line())
	}
}

func (r *reader) count() error {
	r.statements++
	if r.statements > maxStatements {
		return fmt.Errorf("the script has not ended after %d commands: give the loop an end, or %s", maxStatements, wholeCure)
	}
	return nil
}

func (r *reader) statement(s *syntax.Stmt) error {
	r.at(s)
	if err := r.count(); err != nil {
		return err
	}
	switch {
	case s.Background:
		return r.background(s)
	case s.Negated:
		return r.negated(s)
	}
	var err error
	switch cmd := s.Cmd.(type) {
	case nil:
		err = r.emitStatements(link{statement: s})
	case *syntax.CallExpr:
		err = r.call(cmd, s.Redirs)
	case *syntax.BinaryCmd:
		if !job.IsPipe(cmd) {
			return r.andOr(flatten(s))
		}
		err = r.pipeline(s)
	case *syntax.Subshell, *syntax.DeclClause, *syntax.TestClause, *syntax.ArithmCmd, *syntax.LetClause:
		err = r.redirected(s.Redirs, func() error { return r.command(s) })
	default:
		return r.redirected(s.Redirs, func() error { return r.command(s) })
	}
	if err != nil {
		return err
	}
	return r.checkStatus()
}

// checkStatus applies set -e.
func (r *reader) checkStatus() error {
	switch {
	case !r.options["errexit"] || r.tested > 0:
	case r.status.pending != nil:
		r.require()
	case r.status.code != 0:
		return errors.New("this fails, so under set -e the script would stop here: mend it, or add `|| true`")
	}
	return nil
}

func (r *reader) command(s *syntax.Stmt) error {
	switch cmd := s.Cmd.(type) {
	case *syntax.Block:
		return r.list(cmd.Stmts)
	case *syntax.Subshell:
		c, err := r.subshell(func() error { return r.list(cmd.Stmts) })
		r.join(c)
		return err
	case *syntax.TimeClause:
		if cmd.Stmt == nil {
			return nil
		}
		return r.statement(cmd.Stmt)
	case *syntax.FuncDecl:
		if cmd.Name == nil {
			return errors.New("this function has no name: write one before the ()")
		}
		r.functions[cmd.Name.Value] = cmd
		r.status = status{}
		return nil
	case *syntax.DeclClause:
		return r.declare(cmd)
	case *syntax.IfClause:
		return r.ifClause(cmd)
	case *syntax.ForClause:
		return r.forLoop(cmd)
	case *syntax.WhileClause:
		return r.whileLoop(cmd)
	case *syntax.CaseClause:
		return r.caseClause(cmd)
	case *syntax.ArithmCmd:
		return r.arithmeticCommand(cmd.X)
	case *syntax.LetClause:
		return r.arithmeticCommand(cmd.Exprs...)
	case *syntax.TestClause:
		holds, err := r.doubleBrackets(cmd.X)
		if errors.Is(err, errLate) {
			return r.emitStatements(link{statement: &syntax.Stmt{Cmd: cmd}})
		}
		r.setStatus(holds)
		return err
	}
	return errors.New("this cannot be split into jobs: " + wholeCure)
}

func (r *reader) setStatus(succeeded bool) {
	r.status = status{}
	if !succeeded {
		r.status.code = 1
	}
}

func (r *reader) background(s *syntax.Stmt) error {
	inner := *s
	inner.Background = false
	if slices.ContainsFunc(r.steps, func(s step) bool { return s.again != "" }) {
		return errors.New("jobs that run together cannot share the redirection around them: give each command its own")
	}
	c, err := r.subshell(func() error { return r.statement(&inner) })
	if r.children == nil {
		r.children = map[string]child{}
	}
	r.serial++
	r.lastPID = pidMark + strconv.Itoa(r.serial)
	r.children[r.lastPID] = c
	r.status = status{}
	return err
}

func (r *reader) negated(s *syntax.Stmt) error {
	inner := *s
	inner.Negated = false
	holds, err := r.decide(&inner)
	if errors.Is(err, errLate) && !r.changesShell(s) {
		return r.emitStatements(link{statement: s})
	}
	r.setStatus(!holds)
	return err
}

// decide reads a condition, or fails with errLate if it takes a job to.
func (r *reader) decide(condition ...*syntax.Stmt) (bool, error) {
	was := r.probing
	r.probing = true
	r.tested++
	err := r.list(condition)
	r.tested--
	r.probing = was
	if err == nil && r.status.pending != nil {
		err = errLate
	}
	return r.status.code == 0, err
}

// pipeline makes one job, unless it would hide many in it.
func (r *reader) pipeline(s *syntax.Stmt) error {
	for _, stage := range stages(s) {
		switch stage.Cmd.(type) {
		case *syntax.ForClause, *syntax.WhileClause:
			if r.doesWork(stage) {
				return errors.New("a loop in a pipeline cannot be split into jobs: read its input with `done < FILE`, and redirect each command")
			}
		}
	}
	return r.emitStatements(link{statement: s})
}

func stages(s *syntax.Stmt) []*syntax.Stmt {
	if cmd, ok := s.Cmd.(*syntax.BinaryCmd); ok && job.IsPipe(cmd) {
		return append(stages(cmd.X), stages(cmd.Y)...)
	}
	return []*syntax.Stmt{s}
}

// A link is a command of an && or || list, with the operator before it.
type link struct {
	op        syntax.BinCmdOperator
	statement *syntax.Stmt
}

func flatten(s *syntax.Stmt) []link {
	cmd, ok := s.Cmd.(*syntax.BinaryCmd)
	if !ok || job.IsPipe(cmd) {
		return []link{{statement: s}}
	}
	return append(flatten(cmd.X), link{cmd.Op, cmd.Y})
}

func (r *reader) andOr(chain []link) error {
	for i := 0; i < len(chain); i++ {
		switch {
		case i > 0 && r.status.pending != nil:
			if err := r.afterJob(chain[i]); err != nil {
				return err
			}
			continue
		case i > 0 && (r.status.code == 0) != (chain[i].op == syntax.AndStmt):
			continue
		case i == len(chain)-1:
			return r.statement(chain[i].statement)
		}
		taken, err := r.startOfChain(chain[i:])
		if err != nil {
			return err
		}
		i += taken - 1
	}
	if r.status.pending != nil {
		return r.checkStatus()
	}
	return nil
}

// startOfChain reads a chain's first command. If that is a job, those that depend on its status go into the same one.
func (r *reader) startOfChain(chain []link) (taken int, err error) {
	first := chain[0].statement
	r.forgiven = chain[1].op == syntax.OrStmt && !r.reports(chain[1].statement).exits
	defer func() { r.forgiven = false }()
	if r.changesShell(first) {
		r.tested++
		defer func() { r.tested-- }()
		return 1, r.statement(first)
	}
	if _, err := r.decide(first); !errors.Is(err, errLate) {
		return 1, err
	}
	if r.isGuarded(chain) {
		return len(chain), r.emitStatements(asIf(chain))
	}
	taken = len(chain)
	for taken > 1 && r.reports(chain[taken-1].statement).only {
		taken--
	}
	if i := slices.IndexFunc(chain[:taken], func(l link) bool { return r.changesShell(l.statement) }); i >= 0 {
		taken = i
	}
	return taken, r.emitStatements(chain[:taken]...)
}

// isGuarded is true of `[ ! -f done ] && train`, in which a test that does not hold is no failure.
func (r *reader) isGuarded(chain []link) bool {
	return isTest(chain[0].statement) && !slices.ContainsFunc(chain, func(l link) bool {
		return l.op == syntax.OrStmt || r.changesShell(l.statement)
	})
}

func isTest(s *syntax.Stmt) bool {
	switch cmd := s.Cmd.(type) {
	case *syntax.TestClause:
		return true
	case *syntax.CallExpr:
		name := programOf(cmd)
		return name == "[" || name == "test" || (name == "grep" && slices.Contains(literals(cmd), "-q"))
	}
	return false
}

// asIf turns a guarded chain into an if.
func asIf(chain []link) link {
	tests := 1
	for tests < len(chain)-1 && isTest(chain[tests].statement) {
		tests++
	}
	clause := &syntax.IfClause{Cond: []*syntax.Stmt{allOf(chain[:tests])}, Then: []*syntax.Stmt{allOf(chain[tests:])}}
	return link{statement: &syntax.Stmt{Cmd: clause}}
}

func allOf(chain []link) *syntax.Stmt {
	all := chain[0].statement
	for _, l := range chain[1:] {
		all = &syntax.Stmt{Cmd: &syntax.BinaryCmd{Op: syntax.AndStmt, X: all, Y: l.statement}}
	}
	return all
}

// afterJob reads what follows a job in a chain. It can only print, or end the script at a failure.
func (r *reader) afterJob(l link) error {
	report := r.reports(l.statement)
	switch {
	case !report.only || (report.exits && l.op == syntax.AndStmt):
		return errors.New("whether this happens depends on how a job ends: put it on a line of its own, after `|| exit` or under set -e")
	case report.exits:
		r.require()
	case l.op == syntax.OrStmt:
		r.status = status{}
	}
	return nil
}

// A report says whether a statement only prints and perhaps exits.
type report struct{ only, exits bool }

func (r *reader) reports(s *syntax.Stmt) report {
	if s.Background || writesFile(s.Redirs) || r.substitutesWork(s) {
		return report{}
	}
	switch cmd := s.Cmd.(type) {
	case *syntax.Block:
		all := report{only: true}
		for _, inner := range cmd.Stmts {
			one := r.reports(inner)
			all = report{all.only && one.only, all.exits || one.exits}
		}
		return all
	case *syntax.CallExpr:
		name := programOf(cmd)
		if function := r.functions[name]; function != nil && r.depth < maxDepth {
			r.depth++
			defer func() { r.depth-- }()
			return r.reports(function.Body)
		}
		return report{only: name == "exit" || slices.Contains(printers, name), exits: name == "exit"}
	}
	return report{}
}
