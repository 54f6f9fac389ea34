package sweep

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/job"
)

// A quoting is what one shell needs in order to take a value as text, at one place in its script.
type quoting struct {
	within byte // the quote that is open there, or 0
	// touchy is set where even a plain word would merge with its neighbour, as in $HOME{x} or {x}>file.
	touchy bool
	// unsafe describes a place where quotes don't protect, so that only plain words can go there.
	unsafe string
}

func (q quoting) quote(value string) (quoted string, ok bool) {
	switch {
	case q.unsafe != "":
		return value, isPlain(value) && !q.touchy
	case q.within == '\'':
		return escapeSingle(value), true
	case isPlain(value) && !q.touchy:
		return value, true
	case q.within == 0:
		return "'" + escapeSingle(value) + "'", true
	case !q.touchy && !strings.ContainsAny(value, "\"$`\\!"):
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

// While a script is parsed, each hole is its number between these two characters, which are from Unicode's private area.
const markOpen, markClose = "\U000F0C07", "\U000F0C08"

// quoteForShells gives each hole in a command the quotings of the shells that will read it.
func quoteForShells(command []template, shell bool) {
	var holes []*hole
	words := make([]string, len(command))
	for i, t := range command {
		var word strings.Builder
		for j := range t.holes {
			word.WriteString(withoutMarks(t.literals[j]) + markOpen + strconv.Itoa(len(holes)) + markClose)
			holes = append(holes, &t.holes[j])
		}
		words[i] = word.String() + withoutMarks(t.literals[len(t.holes)])
	}
	if shell {
		readScript(strings.Join(words, " "), holes)
	} else {
		readScript(innerScript(words), holes)
	}
}

func withoutMarks(literal string) string { return strings.ReplaceAll(literal, markOpen, "_") }

// innerScript gives the script that a command hands to a shell, as `timeout 5 bash -ec SCRIPT` and eval do, or "".
func innerScript(words []string) string {
	if len(words) > 0 && words[0] == "eval" {
		return strings.Join(words[1:], " ")
	}
	afterShell, takesScript := false, false
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case afterShell && (strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+")):
			if !strings.HasPrefix(word, "--") {
				takesScript = takesScript || strings.Contains(word, "c")
				if strings.ContainsAny(word, "oO") {
					i++ // the option's name
				}
			}
		case takesScript:
			return word
		default:
			afterShell = slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh", "fish"}, filepath.Base(word))
		}
	}
	return ""
}

// A stretch is the part of a script that one kind of quoting rules.
type stretch struct {
	from, to uint
	quoting
}

func readScript(script string, holes []*hole) {
	if !strings.Contains(script, markOpen) {
		return
	}
	stretches, inner := []stretch{{0, uint(len(script)), quoting{unsafe: "in a script that is not Bash's syntax"}}}, []string(nil)
	if file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), ""); err == nil {
		stretches, inner = survey(file)
	}
	for _, script := range inner {
		readScript(script, holes)
	}
	for at := 0; strings.Contains(script[at:], markOpen); {
		at += strings.Index(script[at:], markOpen)
		number, after, _ := strings.Cut(script[at+len(markOpen):], markClose)
		n, _ := strconv.Atoi(number)
		holes[n].quotings = append(holes[n].quotings, quotingAt(stretches, script[:at], after))
		at = len(script) - len(after)
	}
}

func quotingAt(stretches []stretch, before, after string) (q quoting) {
	for _, s := range stretches { // the outermost come first
		if at := uint(len(before)); s.from <= at && at < s.to && q.unsafe == "" {
			q = s.quoting
		}
	}
	if q.within == '\'' {
		return q
	}
	if backslashes := len(before) - len(strings.TrimRight(before, `\`)); backslashes%2 == 1 {
		q.unsafe = "after a backslash"
	}
	afterVariable := strings.HasSuffix(strings.TrimRightFunc(before, isWordByte), "$")
	beforeRedirect := strings.HasPrefix(after, ">") || strings.HasPrefix(after, "<")
	q.touchy = afterVariable || (beforeRedirect && q == quoting{})
	return q
}

// survey lists the stretches of a script, and the scripts that it hands to further shells.
func survey(file *syntax.File) (stretches []stretch, inner []string) {
	add := func(node syntax.Node, q quoting) {
		stretches = append(stretches, stretch{node.Pos().Offset(), node.End().Offset(), q})
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.SglQuoted:
			if add(node, quoting{within: '\''}); node.Dollar {
				add(node, quoting{unsafe: "in $'...'"})
			}
		case *syntax.DblQuoted:
			add(node, quoting{within: '"'})
		case *syntax.CmdSubst:
			if add(node, quoting{}); node.Backquotes {
				add(node, quoting{unsafe: "in backquotes"})
			}
		case *syntax.ParamExp:
			add(node, quoting{unsafe: "in ${...}"})
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop, *syntax.LetClause:
			add(node, quoting{unsafe: "in arithmetic"})
		case *syntax.Comment:
			add(node, quoting{unsafe: "in a comment"})
		case *syntax.Redirect:
			if node.Hdoc != nil {
				add(node.Hdoc, quoting{unsafe: "in a here-document"})
			}
		case *syntax.CallExpr:
			words := make([]string, len(node.Args))
			for i, arg := range node.Args {
				words[i] = unquoted(arg.Parts, false)
			}
			inner = append(inner, innerScript(words))
		}
		return true
	})
	return stretches, inner
}

// unquoted is a word as its command receives it, with a stand-in for whatever the shell expands.
func unquoted(parts []syntax.WordPart, inDouble bool) string {
	var out strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			out.WriteString(part.Value)
		case *syntax.DblQuoted:
			out.WriteString(unquoted(part.Parts, true))
		case *syntax.Lit:
			for i, s := 0, part.Value; i < len(s); i++ {
				if s[i] == '\\' && i+1 < len(s) && (!inDouble || strings.IndexByte("\"$`\\", s[i+1]) >= 0) {
					i++
				}
				out.WriteByte(s[i])
			}
		default:
			out.WriteString("_")
		}
	}
	return out.String()
}
