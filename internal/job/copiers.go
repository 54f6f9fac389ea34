package job

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// Copiers are the programs that a snapshot puts its own before, on the PATH, so that they copy more than its links.
var Copiers = []string{"cp", "rsync"}

func isCopierByPath(word string) bool {
	folder, name := filepath.Split(word)
	return (folder == "/bin/" || folder == "/usr/bin/") && slices.Contains(Copiers, name)
}

// WithCopiersByName turns the command's /bin/cp into cp, which a snapshot can stand in for.
func (s Spec) WithCopiersByName() Spec {
	s.Command = slices.Clone(s.Command)
	_, argv := splitAssignments(s.Command)
	switch {
	case s.Shell:
		s.Command = Words{lineWithCopiersByName(strings.Join(s.Command, " "))}
	case runsLine(argv):
		argv[2] = lineWithCopiersByName(argv[2])
	case len(argv) > 0 && isCopierByPath(argv[0]):
		argv[0] = filepath.Base(argv[0])
	}
	return s
}

func lineWithCopiersByName(line string) string {
	script, _ := ParseShell(line) // an empty script needs no edits
	var edits []edit
	syntax.Walk(script, func(node syntax.Node) bool {
		call, isCall := node.(*syntax.CallExpr)
		if isCall && len(call.Args) > 0 && isCopierByPath(call.Args[0].Lit()) {
			program := call.Args[0]
			edits = append(edits, edit{program.Pos().Offset(), program.End().Offset() - program.Pos().Offset(), filepath.Base(program.Lit())})
		}
		return true
	})
	return applyEdits(line, edits)
}

// UnseenCopy names a call, in a job or its shell scripts, that would copy a snapshot's links as links. It is "" if none is found.
func (s Spec) UnseenCopy(read func(path string) string) string {
	for _, call := range withScripts(s.WithCopiersByName().Calls(), read) {
		at := slices.IndexFunc(call, isCopierByPath)
		if at < 0 {
			continue
		}
		keepsLinks := hasFlag(call[at:], "arR", "--archive", "--recursive")
		follows := hasFlag(call[at:], "L", "--dereference", "--copy-links", "--copy-unsafe-links")
		if keepsLinks && !follows {
			return text.Clean(call[at])
		}
	}
	return ""
}

func hasFlag(words Words, letters string, long ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		isShort := strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--")
		return slices.Contains(long, word) || (isShort && strings.ContainsAny(word, letters))
	})
}

// UnseenCopyRemarks warn of the first UnseenCopy of jobs that are to run in a snapshot.
func (s Submission) UnseenCopyRemarks() []string {
	// The jobs of a large sweep all run the same scripts.
	const mostRead = 100
	read := s.Context.ScriptReader()
	for _, spec := range s.Specs[:min(len(s.Specs), mostRead)] {
		program := spec.UnseenCopy(read)
		if program != "" {
			return []string{"in a snapshot, " + program + " would copy only a link to what is untracked, and so make no backup: call it as " + filepath.Base(program)}
		}
	}
	return nil
}
