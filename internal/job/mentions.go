package job

import (
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/job/container"
)

// These bound what MentionedEngines reads for one job, and what it looks for.
const (
	mostScripts = 16
	mostPaths   = 64
)

// MentionedEngines lists the engines' clients that a command names, itself or in its scripts, and sudo if that is named besides.
// It is nil for a job without containers. read gives a script's text, or "".
func MentionedEngines(argv []string, read func(path string) string) (programs []string) {
	texts := []string{strings.Join(argv, " ")}
	var scripts scripts
	if len(argv) > 0 && strings.Contains(argv[0], "/") {
		scripts.add(argv[0])
	}
	scripts.findIn(texts[0], ".")
	// The list grows as it is read.
	for i := 0; i < len(scripts.paths) && len(texts) <= mostScripts; i++ {
		path := scripts.paths[i]
		text := read(path)
		if text != "" {
			texts = append(texts, text)
		}
		if !isScriptName(path) || slices.Contains(shellExtensions, filepath.Ext(path)) {
			scripts.findIn(text, filepath.Dir(path))
		}
	}
	mentioned := func(program string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, program) })
	}
	for program := range container.Programs {
		if mentioned(program) {
			programs = append(programs, program)
		}
	}
	if programs != nil && mentioned("sudo") {
		programs = append(programs, "sudo")
	}
	slices.Sort(programs)
	return programs
}

// scripts are the paths that may lead to one.
type scripts struct {
	paths []string
	// workingFolder is that of the last cd.
	workingFolder string
}

// findIn adds those that a text names. One is also looked for in the folder of the script that names it,
// as for "$(dirname "$0")/train.sh".
func (s *scripts) findIn(text, folder string) {
	previous := ""
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		switch {
		case len(s.paths) >= mostPaths:
			return
		case previous == "cd":
			s.workingFolder = word
		case word == "make":
			s.add("Makefile")
		case mayBeScript(word) || (runsScript(previous) && !strings.HasPrefix(word, "-")):
			s.add(word)
			s.add(filepath.Join(folder, filepath.Base(word)))
		}
		// As in bash -x train.
		if !strings.HasPrefix(word, "-") {
			previous = word
		}
	}
}

func (s *scripts) add(path string) {
	for _, place := range []string{filepath.Clean(path), filepath.Join(s.workingFolder, path)} {
		if !slices.Contains(s.paths, place) {
			s.paths = append(s.paths, place)
		}
	}
}

func isSeparator(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()<>\"'`=", r) }

// mayBeScript goes by the name alone.
func mayBeScript(word string) bool {
	return isScriptName(word) || (filepath.Ext(word) == "" && strings.HasPrefix(word, "./"))
}
