package sweep

import (
	"path/filepath"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// A quoting is what one shell needs in order to take a value as text, at one place in its script.
type quoting struct {
	within byte // the quote that is open there, or 0
	// merges is set where even a plain word would merge with its neighbour, as in $HOME{x} or {x}>file.
	merges bool
	// unsafe describes a place that is not known to keep a value as text, so that only plain words can go there.
	unsafe string
	// program is set where the value is part of the name of a program that gets other values.
	program *programName
}

// A programName is the text around a placeholder.
type programName struct{ before, after string }

// readsCode reports whether a value would make this the name of something that may run its arguments.
func (p programName) readsCode(value string) bool {
	name := p.before + value + p.after
	return builtins()[name] || shells()[filepath.Base(name)] || text.HasAnyPrefix(name, "-", "+")
}

// In arithmetic a word is a variable, and these hold other commands' words.
var namesEarlierWords = text.Pattern(`\b(_|BASH_\w+)\b`)

func (q quoting) quote(value string) (quoted string, ok bool) {
	switch {
	case q.program != nil:
		return value, !q.program.readsCode(value)
	case q.unsafe != "":
		return value, isPlain(value) && !q.merges && !namesEarlierWords().MatchString(value)
	case q.within == '\'':
		return escapeSingle(value), true
	case isPlain(value) && !q.merges:
		return value, true
	case q.within == 0:
		return "'" + escapeSingle(value) + "'", true
	case !q.merges && !strings.ContainsAny(value, "\"$`\\!"):
		return value, true
	}
	return `"'` + escapeSingle(value) + `'"`, true
}

// escapeSingle takes backslashes out of the quotes too, because fish reads them inside.
func escapeSingle(value string) string {
	var out strings.Builder
	for _, c := range []byte(value) {
		if c == '\'' || c == '\\' {
			out.Write([]byte{'\'', '\\', c, '\''})
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

func isPlain(value string) bool {
	value = strings.ReplaceAll(value, job.IDMark, "1")
	return value != "" && !strings.ContainsFunc(value, func(r rune) bool { return !isWordByte(r) && !strings.ContainsRune("-+./:@", r) })
}

func isWordByte(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_'
}

// beside adds what follows from the text on either side of a placeholder.
func (q quoting) beside(before, after string) quoting {
	if q.within == '\'' && q.unsafe == "" {
		return q
	}
	backslashes := len(before) - len(strings.TrimRight(before, `\`))
	if backslashes%2 == 1 {
		q.unsafe = "after a backslash"
	}
	afterVariable := strings.HasSuffix(strings.TrimRightFunc(before, isWordByte), "$")
	beforeRedirect := q == quoting{} && text.HasAnyPrefix(after, ">", "<")
	q.merges = afterVariable || beforeRedirect
	return q
}
