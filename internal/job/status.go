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

	beforeStarting = `cotenant_started=; `
	afterStarting  = ` cotenant_started="$cotenant_started $!";`
	awaitStarted   = `for cotenant_pid in $(echo "$cotenant_started"); do ` +
		`wait "$cotenant_pid" || cotenant_status=$?; done`
	exitAsStarted = "\n" + `exit "$cotenant_status"`
)

// An edit replaces some bytes of a line.
type edit struct {
	at     uint
	length uint
	text   string
}

// lineToRun makes a shell line's status tell the truth, and lets it activate an environment.
func lineToRun(line, shell string) string {
	if !ReadsLikeBash(shell) && filepath.Base(shell) != "zsh" {
		return line
	}
	script, err := ParseShell(line)
	if err != nil {
		return line
	}
	return condaHook(line, shell) + applyEdits(line, slices.Concat(teeEdits(script, line), backgroundEdits(script, line)))
}

// argvToRun does the same for tee in `bash -c LINE`, which is how most people write a pipeline for a queue.
func argvToRun(argv Words) Words {
	if len(argv) < 3 || !isShell(argv[0]) || !isCommandFlag(argv[1]) || !strings.Contains(argv[2], "tee") {
		return argv
	}
	script, _ := ParseShell(argv[2]) // an empty script needs no edits
	argv = slices.Clone(argv)
	argv[2] = applyEdits(argv[2], teeEdits(script, argv[2]))
	return argv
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

// isTee looks past the programs that people put before it, to keep it from buffering or to let it write.
func isTee(s *syntax.Stmt) bool {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok {
		return false
	}
	for _, word := range call.Args {
		name := filepath.Base(word.Lit())
		isWrapper := slices.Contains([]string{"stdbuf", "unbuffer", "sudo", "command", "nohup"}, name)
		if !isWrapper && !strings.HasPrefix(name, "-") {
			return name == "tee"
		}
	}
	return false
}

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
			if (node.Op != syntax.Pipe && node.Op != syntax.PipeAll) || !isTee(node.Y) {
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

// backgroundEdits make a line whose last work is done in the background wait for it, and fail if it does.
func backgroundEdits(script *syntax.File, line string) (edits []edit) {
	statements := script.Stmts
	if len(statements) == 0 {
		return nil
	}
	end := len(statements) - 1
	for end > 0 && programOf(statements[end]) == "echo" && !statements[end].Background {
		end--
	}
	last := statements[end]
	call, _ := last.Cmd.(*syntax.CallExpr)
	endsInWait := programOf(last) == "wait" && len(call.Args) == 1 && !last.Background && len(last.Redirs) == 0
	if endsInWait {
		statements = statements[:end]
	}
	started, waits := startedIn(statements)
	if len(started) == 0 || waits || (!endsInWait && !lastIsBackground(statements)) {
		return nil
	}
	if len(started) == 1 && started[0] == statements[len(statements)-1] {
		// In the background it would ignore SIGINT, which may be its stop signal.
		return []edit{{at: last.Semicolon.Offset(), length: 1}}
	}
	edits = append(edits, edit{text: beforeStarting})
	for _, s := range started {
		edits = append(edits, edit{at: s.Semicolon.Offset() + 1, text: afterStarting})
	}
	await := "cotenant_status=0; " + awaitStarted
	if endsInWait {
		return append(edits, edit{last.Pos().Offset(), uint(len("wait")), await}, edit{at: uint(len(line)), text: exitAsStarted})
	}
	return append(edits, edit{at: uint(len(line)), text: "\n" + await + exitAsStarted})
}

// startedIn lists what the line's own shell runs with &, and reports whether the line sees to their ends itself.
func startedIn(statements []*syntax.Stmt) (started []*syntax.Stmt, waits bool) {
	syntax.Walk(&syntax.File{Stmts: statements}, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Word, *syntax.Subshell:
			return false
		case *syntax.Stmt:
			waits = waits || slices.Contains([]string{"wait", "kill", "disown"}, programOf(node))
			if node.Background {
				started = append(started, node)
			}
			return !node.Background
		}
		return true
	})
	return started, waits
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

func endsInBackground(line string) bool {
	if strings.Count(line, "&") == strings.Count(line, ">&")+2*strings.Count(line, "&&") {
		return false
	}
	script, _ := ParseShell(line)
	return lastIsBackground(script.Stmts)
}
