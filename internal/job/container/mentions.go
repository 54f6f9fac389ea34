package container

import (
	"path/filepath"
	"slices"
	"strings"
)

// mostScripts bounds what Mentions reads for one job.
const mostScripts = 16

// Mentions lists the engines' clients that a command names, itself or in its scripts, and sudo if that is named besides.
// It is nil for a job without containers. read gives a script's text, or "".
func Mentions(argv []string, read func(path string) string) (programs []string) {
	texts := []string{strings.Join(argv, " ")}
	scripts := scriptsIn(texts[0], "")
	if len(argv) > 0 && strings.Contains(argv[0], "/") {
		scripts = addNew(scripts, argv[0])
	}
	// The list grows as it is read.
	for i := 0; i < len(scripts) && i < mostScripts; i++ {
		text := read(scripts[i])
		texts = append(texts, text)
		if filepath.Ext(scripts[i]) != ".py" {
			scripts = addNew(scripts, scriptsIn(text, filepath.Dir(scripts[i]))...)
		}
	}
	mentioned := func(program string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, program) })
	}
	for program := range Programs {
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

// scriptsIn finds the scripts that a text names. One is also looked for in the folder of the script that names it,
// as for "$(dirname "$0")/train.sh".
func scriptsIn(text, folder string) (paths []string) {
	previous := ""
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()<>\"'`=", r) }) {
		runByShell := slices.Contains([]string{"sh", "bash", "zsh", "source"}, previous) && !isFlag(word)
		previous = filepath.Base(word)
		switch {
		case len(paths) >= mostScripts:
			return paths
		case word == "make":
			paths = addNew(paths, "Makefile")
		case slices.Contains([]string{".sh", ".bash", ".py"}, filepath.Ext(word)) && folder != "":
			paths = addNew(paths, word, filepath.Join(folder, filepath.Base(word)))
		case slices.Contains([]string{".sh", ".bash", ".py"}, filepath.Ext(word)) || runByShell:
			paths = addNew(paths, word)
		}
	}
	return paths
}

func addNew(paths []string, more ...string) []string {
	for _, path := range more {
		path = filepath.Clean(path)
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
