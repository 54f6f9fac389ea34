package job

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

//go:embed background.sh
var backgroundSource string

// backgroundFunctions is background.sh on one line.
var backgroundFunctions = sync.OnceValue(func() string {
	var joined strings.Builder
	for line := range strings.Lines(backgroundSource) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			joined.WriteString(line + " ")
		}
	}
	return joined.String()
})

// A background is what a line starts with &, whose failures its shell would collect and drop.
type background struct {
	line, shell string
	top         *scope
	// scopes are the line's own shell and its subshells.
	scopes []*scope
	// manages is set if the line waits for or kills anything by its ID.
	manages bool
	// obscuredBy is a command after which a failure could not be told from a helper that was stopped, or would not be heard of.
	obscuredBy string
	// missed is set if some work is started where nothing can collect its status.
	missed bool
	// These are set by awaitAtEnd.
	awaits     bool
	foreground *syntax.Stmt
}

// A scope is the commands of one shell process, which alone can wait for what they start.
type scope struct {
	statements []*syntax.Stmt
	// opening and closing are the brackets of a subshell.
	opening, closing syntax.Pos
	started, exits   []*syntax.Stmt
	waitsForAll      bool
	// onlyHelps is set for a line with no other work, such as `tensorboard &`, whose helpers are then its work.
	onlyHelps bool
}

func mayUseBackground(line string) bool {
	return strings.Count(line, "&") != strings.Count(line, ">&")+2*strings.Count(line, "&&")
}

func readBackground(script *syntax.File, line, shell string) *background {
	b := &background{line: line, shell: shell, top: &scope{statements: script.Stmts}}
	if !mayUseBackground(line) {
		return b
	}
	_, works := survey(script)
	b.top.onlyHelps = !works
	b.readScope(b.top)
	if filepath.Base(shell) == "zsh" && strings.Contains(line, "&!") {
		b.obscuredBy = "&!" // it disowns, where bash's grammar sees a negation of the next command
	}
	return b
}

func (b *background) readScope(s *scope) {
	b.scopes = append(b.scopes, s)
	for _, statement := range s.statements {
		b.read(s, statement)
	}
}

func (b *background) read(s *scope, root syntax.Node) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			if node.Background {
				s.started = append(s.started, node)
				b.readApart(node)
				return false
			}
			b.readCall(s, node)
		case *syntax.FuncDecl:
			// It may be called in a subshell, which could not collect this scope's statuses.
			exits := s.exits
			b.read(s, node.Body)
			s.exits = exits
			return false
		case *syntax.Subshell:
			b.readScope(&scope{statements: node.Stmts, opening: node.Lparen, closing: node.Rparen})
			return false
		case *syntax.CmdSubst:
			b.readScope(&scope{statements: node.Stmts})
			return false
		case *syntax.ProcSubst:
			b.readScope(&scope{statements: node.Stmts})
			return false
		case *syntax.BinaryCmd:
			if IsPipe(node) {
				b.readApart(node.X)
				b.readScope(&scope{statements: []*syntax.Stmt{node.Y}}) // zsh runs this side in its own process
				return false
			}
		}
		return true
	})
}

// readApart is for a statement that gets a process of its own.
func (b *background) readApart(statement *syntax.Stmt) {
	block, isBlock := statement.Cmd.(*syntax.Block)
	if isBlock {
		b.readScope(&scope{statements: block.Stmts, opening: block.Lbrace, closing: block.Rbrace})
		return
	}
	b.readScope(&scope{statements: []*syntax.Stmt{{Cmd: statement.Cmd}}})
}

func (b *background) readCall(s *scope, statement *syntax.Stmt) {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 {
		return
	}
	program := wrappedProgramOf(statement)
	direct := call.Args[0].Lit() == program
	hasOperands := len(call.Args) > 1
	switch program {
	case "exit":
		if direct {
			s.exits = append(s.exits, statement)
		}
	case "wait":
		s.waitsForAll = s.waitsForAll || !hasOperands
		b.manages = b.manages || hasOperands
		if hasOperands && (!direct || strings.IndexAny(call.Args[1].Lit(), "-%") == 0) {
			b.obscuredBy = b.line[call.Args[0].Pos().Offset():call.Args[1].End().Offset()]
		}
	case "kill":
		b.manages = true
		if !direct || s != b.top {
			b.obscuredBy = "kill"
		}
	case "pkill", "killall", "disown":
		b.obscuredBy = program
	case "jobs":
		// The other shells forget the statuses that it has reported.
		if s == b.top && filepath.Base(b.shell) != "bash" {
			b.obscuredBy = program
		}
	case "exec":
		b.missed = b.missed || (hasOperands && len(s.started) > 0)
	}
}

// work lists the commands whose statuses count.
func (s *scope) work() []*syntax.Stmt {
	if s.onlyHelps {
		return slices.Clone(s.started)
	}
	return slices.DeleteFunc(slices.Clone(s.started), isHelper)
}

// mayBlock is true of such as `server | head -1 &`, where a wait for the last command, which has ended, is one for the first too.
func mayBlock(statement *syntax.Stmt) bool {
	pipe, isBinary := statement.Cmd.(*syntax.BinaryCmd)
	return isBinary && IsPipe(pipe) && wrappedProgramOf(pipe.Y) != "tee"
}

// awaitAtEnd makes a line whose last work is done in the background wait for it.
func (b *background) awaitAtEnd() {
	work := b.top.work()
	if b.manages || b.obscuredBy != "" || len(work) == 0 || !lastIsBackground(b.top.statements) {
		return
	}
	b.awaits = true
	if len(work) == 1 && work[0] == b.top.statements[len(b.top.statements)-1] {
		// In the background it would ignore SIGINT, which may be its stop signal.
		b.foreground = work[0]
	}
}

// followed lists the work whose status a scope will collect.
func (b *background) followed(s *scope) []*syntax.Stmt {
	// Before a closing bracket, a new line could fall between a here-document and its command.
	canEnd := s == b.top || (s.closing.IsValid() && !strings.Contains(b.line, "<<"))
	switch {
	case !canEnd || b.obscuredBy != "" || !isShell(b.shell):
		return nil
	case s.waitsForAll || (s == b.top && b.awaits):
		return s.work()
	case s != b.top && lastIsBackground(s.statements):
		return nil
	}
	return slices.DeleteFunc(s.work(), mayBlock)
}

// rewrite gives the line to run, with other edits made too.
func (b *background) rewrite(others []edit) string {
	// Where two edits fall together, their order here is that of their texts.
	var before, after []edit
	prologue := ""
	epilogue := ""
	for _, s := range b.scopes {
		followed := b.followed(s)
		if len(followed) == 0 {
			continue
		}
		if s == b.top && b.foreground != nil {
			after = append(after, edit{at: b.foreground.Semicolon.Offset(), length: 1, text: " "})
			continue
		}
		prologue = b.functions()
		before = append(before, s.edits(followed)...)
		switch {
		case s != b.top:
			after = append(after, edit{at: s.closing.Offset(), text: "\ncotenant_exit; "})
		case b.awaits:
			epilogue = "\n\ncotenant_each cotenant_await; cotenant_exit"
		default:
			epilogue = "\n\ncotenant_exit"
		}
	}
	return prologue + applyEdits(b.line, slices.Concat(before, others, after)) + epilogue
}

func (b *background) functions() string {
	if filepath.Base(b.shell) == "zsh" {
		return strings.NewReplacer("command wait", "builtin wait", "command kill", "builtin kill").Replace(backgroundFunctions())
	}
	return backgroundFunctions()
}

// edits have each PID recorded as it is started, and the statuses collected at an exit.
func (s *scope) edits(followed []*syntax.Stmt) (edits []edit) {
	if s.opening.IsValid() {
		edits = append(edits, edit{at: s.opening.Offset() + 1, text: " cotenant_begin; "})
	}
	for _, statement := range s.started {
		mark := " cotenant_helper; "
		if slices.Contains(followed, statement) {
			mark = " cotenant_work; "
		}
		edits = append(edits, edit{at: statement.Semicolon.Offset() + 1, text: mark})
	}
	for _, statement := range s.exits {
		edits = append(edits, edit{at: statement.Cmd.(*syntax.CallExpr).Args[0].Pos().Offset(), text: "cotenant_"})
	}
	return edits
}

// lastIsBackground passes over a closing echo, and looks into a closing loop.
func lastIsBackground(statements []*syntax.Stmt) bool {
	for _, s := range slices.Backward(statements) {
		if s.Background {
			return true
		}
		switch cmd := s.Cmd.(type) {
		case *syntax.ForClause:
			return lastIsBackground(cmd.Do)
		case *syntax.WhileClause:
			return lastIsBackground(cmd.Do)
		case *syntax.Block:
			return lastIsBackground(cmd.Stmts)
		}
		if programOf(s) != "echo" {
			return false
		}
	}
	return false
}

// backgroundRemarks say where a job's & is needless, and where it could hide a failure.
func (s Spec) backgroundRemarks(c Context) (remarks []string) {
	line, shell := s.shellLine(c)
	if !mayUseBackground(line) {
		return nil
	}
	script, _ := ParseShell(line) // an empty script draws no remark
	b := readBackground(script, line, shell)
	if s.Shell {
		b.awaitAtEnd()
	}
	if s.Shell && lastIsBackground(script.Stmts) {
		remarks = append(remarks, "the command ends in &, which a job does not need: it waits for what it has started")
	}
	missesWork := func(in *scope) bool { return len(b.followed(in)) < len(in.work()) }
	if !b.missed && !slices.ContainsFunc(b.scopes, missesWork) {
		return remarks
	}
	because := ""
	if b.obscuredBy != "" {
		because = ", because of its `" + text.Clean(b.obscuredBy) + "`"
	}
	return append(remarks, "the job may succeed though a command that it starts with & has failed"+because+
		": unless that is only a helper, write COMMAND & pid=$!, and later wait $pid || exit")
}
