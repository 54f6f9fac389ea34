package job

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// Helpers are the programs that serve or watch a job's work, and are never the work, however busy.
var Helpers = []string{
	"sleep", "tail", "watch", "top", "vmstat", "iostat", "nvidia-smi", "nvtop", "nvitop", "gpustat", "dcgmi", "tensorboard",
	"wandb-core", "ssh-agent", "gpg-agent", "dbus-daemon", "dbus-launch", "Xvfb", "Xorg", "conmon",
}

// Filters are the usual readers of a program's output. They end when it does, and if they ended first, so would it.
var Filters = []string{
	"tee", "cat", "grep", "rg", "sed", "awk", "gawk", "mawk", "tr", "cut", "head", "tail", "sort", "uniq", "wc", "jq",
	"ts", "pv", "logger", "systemd-cat", "rotatelogs", "gzip", "pigz", "bzip2", "xz", "zstd",
}

// These are found around a helper, as in `while true; do date; nvidia-smi; sleep 5; done`.
var besideHelpers = []string{"cd", "true", ":", "date", "echo", "printf"}

// A launcher's setting is a flag, a number, a time or a signal, as in `timeout -s INT 1h`.
var launcherSetting = text.Pattern(`^(-.*|[0-9.]+[smhd]?|(SIG)?(INT|TERM|KILL|HUP))$`)

// isHelper is true of a statement that runs one of the Helpers, and nothing else of note.
func isHelper(statement *syntax.Stmt) bool {
	helps, works := survey(statement)
	return helps && !works
}

// survey reports whether a part of a line calls any of the Helpers, and whether it calls anything that may be work.
func survey(root syntax.Node) (helps, works bool) {
	filters := map[syntax.Command]bool{}
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.BinaryCmd:
			filters[node.Y.Cmd] = IsPipe(node) && slices.Contains(Filters, wrappedProgramOf(node.Y))
		case *syntax.CallExpr:
			if callsHelper(node) {
				helps = true
			} else if len(node.Args) > 0 && !filters[node] && !slices.Contains(besideHelpers, node.Args[0].Lit()) {
				works = true
			}
		}
		return true
	})
	return helps, works
}

func callsHelper(call *syntax.CallExpr) bool {
	words := make(Words, len(call.Args))
	for i, arg := range call.Args {
		words[i], _ = literal(arg) // what is expanded is no known name
	}
	for i, word := range words {
		name := filepath.Base(word)
		switch {
		case isLauncher(name) || slices.Contains(wrappers, name) || isAssignment(word) || launcherSetting().MatchString(word):
		case name == "tail":
			return hasFlag(words[i:], "fF", "--follow", "--follow=name")
		default:
			return slices.Contains(Helpers, strings.TrimSuffix(name, ".main")) // as in python -m tensorboard.main
		}
	}
	return false
}
