package job

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A shell forgets the failure of a command that it ran with & or piped into tee, and the job would seem to have succeeded.
// So such a line is rewritten before it is run, in POSIX's grammar. The job's record keeps it as it was typed.
const (
	// Both sides of the pipe send their status through descriptor 8, and the first failure is the pipeline's.
	beforeTeed = `{ { ( trap 'echo $? >&8' EXIT; ( `
	aroundPipe = ` ) 8>&- 9>&- ) | ( trap 'echo $? >&8' EXIT; ( `
	afterTee   = ` ) >&9 8>&- 9>&- ); } 8>&1 | ( read -r first; read -r second; ` +
		`[ "$first" = 0 ] && exit "${second:-1}"; exit "${first:-1}" ); } 9>&1`
)

// An edit replaces some bytes of a line.
type edit struct {
	at     uint
	length uint
	text   string
}

// lineToRun makes a shell line's status tell the truth, and lets it activate an environment.
func lineToRun(line, shell string) string {
	if !isShell(shell) {
		return line
	}
	script, err := ParseShell(line)
	if err != nil {
		return line
	}
	background := readBackground(script, line, shell)
	background.awaitAtEnd()
	return condaHook(line, shell) + background.rewrite(teeEdits(script, line))
}

// argvToRun does the same for the status of `bash -c LINE`, which is how most people write a line for a queue.
func argvToRun(argv Words) Words {
	if !runsLine(argv) || (!strings.Contains(argv[2], "tee") && !mayUseBackground(argv[2])) {
		return argv
	}
	script, _ := ParseShell(argv[2]) // an empty script needs no edits
	argv = slices.Clone(argv)
	argv[2] = readBackground(script, argv[2], argv[0]).rewrite(teeEdits(script, argv[2]))
	return argv
}

// shellLine gives the job's line and the shell that runs it, if the job is one.
func (s Spec) shellLine(c Context) (line, shell string) {
	if s.Shell {
		return strings.Join(s.Command, " "), s.shell(c)
	}
	_, argv := splitAssignments(s.Command)
	if runsLine(argv) {
		return argv[2], argv[0]
	}
	return "", ""
}

func applyEdits(line string, edits []edit) string {
	slices.SortStableFunc(edits, func(a, b edit) int { return int(a.at) - int(b.at) })
	var out strings.Builder
	done := uint(0)
	for _, e := range edits {
		out.WriteString(line[done:e.at])
		out.WriteString(e.text)
		done = e.at + e.length
	}
	return out.String() + line[done:]
}

func programOf(s *syntax.Stmt) string {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return ""
	}
	return filepath.Base(call.Args[0].Lit())
}

// People put these before another program, as to keep it from buffering or to let it write.
var wrappers = []string{"stdbuf", "unbuffer", "sudo", "command", "builtin", "nohup", "setsid", "xargs"}

func wrappedProgramOf(s *syntax.Stmt) string {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok {
		return ""
	}
	for _, word := range call.Args {
		name := filepath.Base(word.Lit())
		if !slices.Contains(wrappers, name) && !strings.HasPrefix(name, "-") {
			return name
		}
	}
	return ""
}

// IsPipe reports whether two commands are joined by | or |&.
func IsPipe(cmd *syntax.BinaryCmd) bool { return cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll }

// teeEdits give a pipeline that ends in tee the status that it would have without it.
func teeEdits(script *syntax.File, line string) (edits []edit) {
	if strings.Contains(line, "pipefail") {
		return nil
	}
	syntax.Walk(script, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Word:
			return false
		case *syntax.Stmt:
			return !node.Negated
		case *syntax.BinaryCmd:
			if !IsPipe(node) || wrappedProgramOf(node.Y) != "tee" {
				break
			}
			pipe := edit{node.OpPos.Offset(), uint(len(node.Op.String())), aroundPipe}
			if node.Op == syntax.PipeAll {
				pipe.text = " 2>&1" + aroundPipe
			}
			edits = append(edits, edit{at: node.X.Pos().Offset(), text: beforeTeed}, pipe, edit{at: node.Y.End().Offset(), text: afterTee})
		}
		return true
	})
	return edits
}
