package job

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// Argv gives the VAR=value words that the command begins with, and the program and arguments to run.
func (s Spec) Argv(c Context) (assignments, argv Words) {
	if s.Shell {
		shell := s.shell(c)
		return nil, Words{shell, "-c", lineToRun(strings.Join(s.Command, " "), shell)}
	}
	assignments, argv = splitAssignments(s.Command)
	return assignments, argvToRun(argv)
}

func (s Spec) shell(c Context) string {
	if s.Bash {
		return "bash"
	}
	return cmp.Or(c.Getenv("SHELL"), "/bin/sh")
}

func splitAssignments(words Words) (assignments, rest Words) {
	n := slices.IndexFunc(words, func(word string) bool { return !isAssignment(word) })
	if n < 0 {
		n = len(words)
	}
	return words[:n:n], words[n:]
}

func isAssignment(word string) bool {
	name, _, found := strings.Cut(word, "=")
	return found && syntax.ValidName(name)
}

// Line spells the command as the user would type it. It is untrusted text.
func (s Spec) Line() string {
	if s.Shell {
		return strings.Join(s.Command, " ")
	}
	assignments, argv := splitAssignments(s.Command)
	var line strings.Builder
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		line.WriteString(name + "=" + text.Command([]string{value}) + " ")
	}
	return line.String() + text.Command(argv)
}

// SetLine makes a typed line the command. Plain words become arguments, and anything more, such as a
// pipe, a variable or a glob, is left to the user's shell.
func (s *Spec) SetLine(line string, c Context) error {
	script, err := ParseShell(line)
	if err != nil && ReadsLikeBash(s.shell(c)) {
		return fmt.Errorf("the shell could not read this: %w", err)
	}
	s.Command = Words{line}
	s.Shell = true
	if err == nil && len(script.Stmts) == 0 {
		return errors.New("there is no command")
	}
	if words, plain := plainWords(script); plain {
		s.Command = words
		s.Shell = false
	}
	return nil
}

// ReadsLikeBash reports whether bash's grammar tells what a shell would refuse. An empty name stands for sh.
func ReadsLikeBash(shell string) bool {
	return slices.Contains([]string{"bash", "sh", "dash"}, filepath.Base(cmp.Or(shell, "sh")))
}

// A parser's buffers cost more than a short line does, and a submission can have 100,000 lines.
var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// ParseShell reads bash's grammar. With an error it gives an empty script.
func ParseShell(line string) (*syntax.File, error) {
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	script, err := parser.Parse(strings.NewReader(line), "")
	if err != nil {
		return &syntax.File{}, err
	}
	return script, nil
}

func plainWords(script *syntax.File) (Words, bool) {
	if len(script.Stmts) != 1 {
		return nil, false
	}
	statement := script.Stmts[0]
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || len(call.Assigns)+len(statement.Redirs) > 0 || statement.Negated || statement.Background {
		return nil, false
	}
	words := make(Words, len(call.Args))
	for i, arg := range call.Args {
		words[i], ok = literal(arg)
		if !ok {
			return nil, false
		}
	}
	return words, !slices.Contains([]string{"cd", "source", ".", "exec", "exit", "eval", "ulimit", "command"}, words[0])
}

const unquotedSpecials = `*?[{~\`

// literal gives a word's text, unless the shell would expand or unescape something in it.
func literal(word *syntax.Word) (string, bool) {
	if value := word.Lit(); value != "" {
		return value, !strings.ContainsAny(value, unquotedSpecials)
	}
	var out strings.Builder
	for _, part := range word.Parts {
		value := ""
		plain := false
		switch part := part.(type) {
		case *syntax.Lit:
			value = part.Value
			plain = !strings.ContainsAny(part.Value, unquotedSpecials)
		case *syntax.SglQuoted:
			value = part.Value
			plain = !part.Dollar
		case *syntax.DblQuoted:
			value = (&syntax.Word{Parts: part.Parts}).Lit()
			plain = !part.Dollar && (value != "" || len(part.Parts) == 0) && !strings.Contains(value, `\`)
		}
		if !plain {
			return "", false
		}
		out.WriteString(value)
	}
	return out.String(), true
}

// Calls lists the simple commands that the job runs, each with its leading assignments, as far as that can be
// told without running a shell. Words that a shell would expand are given as they were written.
func (s Spec) Calls() []Words {
	if !s.Shell {
		_, argv := splitAssignments(s.Command)
		if runsLine(argv) {
			return append([]Words{s.Command}, shellCalls(argv[2])...)
		}
		return []Words{s.Command}
	}
	return shellCalls(strings.Join(s.Command, " "))
}

// runsLine reports whether a command is as in sh -c LINE.
func runsLine(argv Words) bool { return len(argv) >= 3 && isShell(argv[0]) && isCommandFlag(argv[1]) }

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(program))
}

// runsScript reports whether a command runs the shell script that it is given.
func runsScript(program string) bool {
	return isShell(program) || program == "source" || program == "."
}

func isCommandFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, "c")
}

func shellCalls(line string) []Words {
	script, err := ParseShell(line)
	if err != nil {
		return []Words{strings.Fields(line)}
	}
	spell := func(word *syntax.Word) string {
		if word == nil {
			return ""
		}
		if value, ok := literal(word); ok {
			return value
		}
		return line[word.Pos().Offset():min(word.End().Offset(), uint(len(line)))]
	}
	spellAll := func(assigns []*syntax.Assign) (words Words) {
		for _, assign := range assigns {
			if assign.Name != nil && !assign.Naked {
				words = append(words, assign.Name.Value+"="+spell(assign.Value))
			}
		}
		return words
	}
	var calls []Words
	syntax.Walk(script, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DeclClause:
			calls = append(calls, spellAll(node.Args))
		case *syntax.CallExpr:
			words := spellAll(node.Assigns)
			for _, arg := range node.Args {
				words = append(words, spell(arg))
			}
			calls = append(calls, words)
		case *syntax.Word:
			return len(node.Parts) != 1 || node.Lit() == "" // plain text holds no command
		}
		return true
	})
	return calls
}
