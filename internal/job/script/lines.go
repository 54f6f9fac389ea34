package script

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// Marks reports whether a line makes its file a script: it begins a construct of several lines, or is only set-up or wait.
func Marks(line string) bool {
	file, err := job.ParseShell(line)
	if err != nil {
		return syntax.IsIncomplete(err) || strings.Contains(line, "<<")
	}
	if strings.Contains(line, "<<") && anyNode(file, isOpenDocument) {
		return true
	}
	return len(file.Stmts) > 0 && !slices.ContainsFunc(file.Stmts, func(s *syntax.Stmt) bool { return !isSetUp(s) })
}

// Parses reports whether bash could read a text.
func Parses(text string) bool {
	_, err := job.ParseShell(text)
	return err == nil
}

func isOpenDocument(node syntax.Node) bool {
	redirection, ok := node.(*syntax.Redirect)
	return ok && (redirection.Op == syntax.Hdoc || redirection.Op == syntax.DashHdoc)
}

func isSetUp(s *syntax.Stmt) bool {
	switch cmd := s.Cmd.(type) {
	case *syntax.DeclClause, *syntax.FuncDecl:
		return true
	case *syntax.BinaryCmd:
		call, isCall := cmd.Y.Cmd.(*syntax.CallExpr)
		givesUp := isCall && cmd.Op == syntax.OrStmt && slices.Contains([]string{"exit", "true"}, programOf(call))
		return !job.IsPipe(cmd) && isSetUp(cmd.X) && (givesUp || isSetUp(cmd.Y))
	case *syntax.CallExpr:
		if len(cmd.Args) == 0 {
			return true
		}
		words := literals(cmd)
		switch words[0] {
		case "cd", "pushd", "popd", "set", "unset", "shopt", "source", ".", "ulimit", "umask", "wait":
			return true
		case "mkdir":
			return slices.Contains(words, "-p")
		}
		return activates(words)
	}
	return false
}

// CutGPUs takes a leading CUDA_VISIBLE_DEVICES=N off a line of a file that is no script.
func CutGPUs(line string) (rest, gpus string, found bool) {
	if !strings.Contains(line, visibleDevices+"=") {
		return line, "", false
	}
	file, err := job.ParseShell(line)
	if err != nil || len(file.Stmts) != 1 {
		return line, "", false
	}
	call, ok := stages(file.Stmts[0])[0].Cmd.(*syntax.CallExpr)
	if !ok {
		return line, "", false
	}
	for _, assign := range call.Assigns {
		start := assign.Pos().Offset()
		end := assign.End().Offset()
		value, named := strings.CutPrefix(line[start:end], visibleDevices+"=")
		if named && !text.ContainsAny(value, "$", "`") {
			return line[:start] + strings.TrimLeft(line[end:], " \t"), strings.Trim(value, `"'`), true
		}
	}
	return line, "", false
}
