package script

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A loop may write its settings to one file, start a trainer with &, and sleep until that has read them.
// A queued job may start hours later, and would read the next turn's. So the next write waits for it.

// awaitReaders is called before a job that writes this file anew.
func (r *reader) awaitReaders(path string) {
	since, written := r.lastWrites[path]
	r.lastWrites[path] = r.serial
	if !written || r.lastSleep <= since {
		return
	}
	var readers []child
	for serial := since + 1; serial <= r.lastSleep; serial++ {
		c, started := r.children[pidMark+strconv.Itoa(serial)]
		if started && c.jobs != nil {
			readers = append(readers, c)
		}
	}
	if len(readers) > 0 {
		r.join(readers...)
		r.result.Rewritten = cmp.Or(r.result.Rewritten, quote(filepath.Base(path)))
	}
}

// overwritten gives the file that a file command writes anew, if that is plain to see.
func (r *reader) overwritten(argv []string, redirections []*syntax.Redirect) string {
	if !needsNoGPU(argv) {
		return ""
	}
	for _, redirection := range redirections {
		if redirection.Op != syntax.RdrOut || redirection.N != nil || redirection.Word.Lit() == "/dev/null" || r.changesShell(redirection.Word) {
			continue
		}
		fields, _ := r.fields([]*syntax.Word{redirection.Word}) // the job's own line reports what is wrong
		return strings.Join(texts(fields), " ")
	}
	inPlace := argv[0] == "sed" && slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, "-i") })
	if inPlace || slices.Contains([]string{"cp", "mv", "ln"}, argv[0]) {
		return argv[len(argv)-1]
	}
	return ""
}
