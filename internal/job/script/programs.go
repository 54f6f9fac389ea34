package script

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/job"
)

var (
	// These make no job, unless they write to a file.
	printers = []string{"echo", "printf", "date", "pwd", "hostname", "true", ":", "sleep", "clear", "disown"}
	// These print the same in every job, and change nothing.
	repeatables = []string{
		"echo", "printf", "pwd", "hostname", "whoami", "id", "nproc", "uname", "which", "dirname", "basename", "realpath", "readlink",
		"seq", "expr", "bc", "tr", "cut", "cd",
	}
	// These change nothing.
	readers = []string{"date", "cat", "ls", "wc", "head", "tail", "grep", "sort", "shuf", "awk", "du", "df", "test", "[", "nvidia-smi"}
	// These, and those above, need no GPU.
	fileCommands = []string{
		"rm", "cp", "mv", "mkdir", "rmdir", "ln", "touch", "chmod", "chown", "tee", "sed", "diff", "sync", "false", "mktemp", "read",
		"tar", "zip", "unzip", "gzip", "gunzip", "rsync", "scp", "wget", "curl", "git",
	}
	// These change the shell that runs them, or ask about it.
	shellCommands = []string{
		"cd", "pushd", "popd", "set", "unset", "shift", "shopt", "source", ".", "eval", "exec", "ulimit", "umask", "trap", "alias",
		"exit", "return", "break", "continue", "wait", "read", "mapfile", "readarray", "getopts", "jobs", "fg", "bg", "builtin",
	}
)

// programOf gives a command's first word, if that is plain text.
func programOf(call *syntax.CallExpr) string {
	if len(call.Args) == 0 {
		return ""
	}
	return call.Args[0].Lit()
}

func literals(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i] = word.Lit()
	}
	return words
}

func needsNoGPU(argv []string) bool {
	// Only the system's own: ./test is the user's.
	name := strings.TrimPrefix(strings.TrimPrefix(argv[0], "/usr/bin/"), "/bin/")
	switch name {
	case "nvidia-smi":
		return false
	case "find":
		return !slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, "-exec") })
	}
	return slices.Contains(fileCommands, name) || slices.Contains(printers, name) ||
		slices.Contains(repeatables, name) || slices.Contains(readers, name)
}

// watches reports whether a command only shows things to a person, and would never end.
func watches(argv []string) bool {
	follows := slices.Contains(argv, "-f") || slices.Contains(argv, "-F")
	return argv[0] == "watch" || (argv[0] == "tail" && follows)
}

func isRepeatable(call *syntax.CallExpr) bool {
	words := append(literals(call), "")
	return slices.Contains(repeatables, words[0]) ||
		slices.Contains([]string{"conda info", "git rev-parse", "command -v", "conda shell.bash"}, words[0]+" "+words[1])
}

// activates reports whether a command changes the environment in ways that only running it would tell.
func activates(argv []string) bool {
	verb := ""
	if len(argv) > 1 {
		verb = argv[1]
	}
	switch argv[0] {
	case "conda", "mamba", "micromamba", "pyenv":
		return verb == "activate" || verb == "deactivate" || (argv[0] == "pyenv" && verb == "shell")
	case "spack":
		return verb == "load" || verb == "unload"
	case "module", "ml", "workon", "deactivate":
		return true
	}
	return false
}

// anyNode reports whether a node or one within it has a property.
func anyNode(node syntax.Node, has func(syntax.Node) bool) (found bool) {
	syntax.Walk(node, func(node syntax.Node) bool {
		found = found || (node != nil && has(node))
		return !found
	})
	return found
}

// doesWork reports whether a node runs anything that may need a GPU.
func (r *reader) doesWork(node syntax.Node) bool {
	return anyNode(node, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			return false
		}
		return r.functions[programOf(call)] != nil || (!needsNoGPU(literals(call)) && !isRepeatable(call))
	})
}

// substitutesWork reports whether a node has a $(…) that may do more than print.
func (r *reader) substitutesWork(node syntax.Node) bool {
	return anyNode(node, func(node syntax.Node) bool {
		switch node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			n := needs{reader: r}
			n.walk(node)
			return n.acts
		}
		return false
	})
}

// changesShell reports whether a node does more than run programs, so that the script's later lines could tell.
func (r *reader) changesShell(node syntax.Node) (changes bool) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			return false
		case *syntax.BinaryCmd:
			return !job.IsPipe(node)
		case *syntax.DeclClause, *syntax.FuncDecl, *syntax.ForClause, *syntax.LetClause, *syntax.CoprocClause:
			changes = true
		case *syntax.Stmt:
			changes = changes || node.Background
		case *syntax.CallExpr:
			changes = changes || len(node.Args) == 0 || r.isForShell(literals(node))
		case *syntax.UnaryArithm:
			changes = changes || node.Op == syntax.Inc || node.Op == syntax.Dec
		case *syntax.BinaryArithm:
			op := node.Op.String()
			changes = changes || (strings.HasSuffix(op, "=") && !slices.Contains([]string{"==", "!=", "<=", ">="}, op))
		case *syntax.ParamExp:
			changes = changes || (node.Exp != nil && strings.HasSuffix(node.Exp.Op.String(), "="))
		}
		return !changes
	})
	return changes
}

func (r *reader) isForShell(argv []string) bool {
	return r.functions[argv[0]] != nil || slices.Contains(shellCommands, argv[0]) || activates(argv)
}

func writesFile(redirections []*syntax.Redirect) bool {
	return slices.ContainsFunc(redirections, func(redirection *syntax.Redirect) bool {
		target := redirection.Word.Lit()
		switch redirection.Op {
		case syntax.RdrIn, syntax.DplIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
			return false
		}
		return !slices.Contains([]string{"/dev/null", "/dev/stderr", "/dev/stdout"}, target) &&
			(redirection.Op != syntax.DplOut || len(target) != 1)
	})
}
