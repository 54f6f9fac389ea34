package job

import (
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/job/container"
)

// mostInlined also ends a script that calls itself.
const mostInlined = 16

// An inliner follows a job's commands into its shell scripts.
type inliner struct {
	read func(path string) string
	// workingFolder is "" when it cannot be told.
	workingFolder string
	inlined       int
	calls         []Words
}

// withScripts puts each shell script's commands in the place of the command that runs it.
func withScripts(calls []Words, read func(path string) string) []Words {
	in := inliner{read: read, workingFolder: "."}
	in.add(calls, ".")
	return in.calls
}

// add is given the folder of the script that the calls are in.
func (in *inliner) add(calls []Words, folder string) {
	for _, call := range calls {
		assignments, argv := splitAssignments(call)
		if len(argv) == 2 && argv[0] == "cd" {
			in.workingFolder = in.resolve(argv[1], folder)
		}
		path, source := in.scriptOf(argv, folder)
		if source == "" {
			in.calls = append(in.calls, call)
			continue
		}
		in.inlined++
		in.calls = append(in.calls, slices.Concat(assignments, shellOf(argv, source)))
		in.add(shellCalls(source), filepath.Dir(path))
	}
}

// scriptOf gives the shell script that a command runs, if it can be read.
func (in *inliner) scriptOf(argv Words, folder string) (path, source string) {
	if len(argv) == 0 || runsLine(argv) || in.inlined == mostInlined {
		return "", ""
	}
	byShell := runsScript(argv[0])
	if byShell {
		argv = slices.DeleteFunc(slices.Clone(argv[1:]), func(word string) bool { return strings.HasPrefix(word, "-") })
	}
	if len(argv) == 0 || (!byShell && !strings.Contains(argv[0], "/")) {
		return "", ""
	}
	path = in.resolve(argv[0], folder)
	// An engine's client may be a script too.
	if container.Programs[filepath.Base(path)] != "" {
		return "", ""
	}
	source = in.read(path)
	interpreter := interpreterOf(source)
	if !byShell && interpreter != nil && !slices.ContainsFunc(interpreter, isShell) {
		return "", ""
	}
	return path, source
}

// shellOf stands for the shell that runs a script.
func shellOf(argv Words, source string) Words {
	flags := interpreterOf(source)
	if runsScript(argv[0]) {
		flags = argv[1:2]
	}
	if slices.ContainsFunc(flags, logsIn) {
		return Words{"sh", "-lc", ""}
	}
	return Words{"sh", "-c", ""}
}

// interpreterOf gives the words of a script's #! line.
func interpreterOf(source string) Words {
	firstLine, _, _ := strings.Cut(source, "\n")
	interpreter, hasOne := strings.CutPrefix(firstLine, "#!")
	if !hasOne {
		return nil
	}
	return strings.Fields(interpreter)
}

// resolve gives "" for a path that only a shell could work out.
func (in *inliner) resolve(word, folder string) string {
	word = strings.ReplaceAll(word, `"`, "")
	rest, besideScript := strings.CutPrefix(word, "$(dirname $0)")
	switch {
	case strings.ContainsAny(rest, "$`~"):
		return ""
	case besideScript:
		return filepath.Join(folder, rest)
	case filepath.IsAbs(word):
		return word
	case in.workingFolder == "":
		return ""
	}
	return filepath.Join(in.workingFolder, word)
}
