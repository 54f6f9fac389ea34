package sweep

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// unknownText stands for what is known only when the job runs. A shell that reads it again finds an expansion.
const unknownText = "${unknown}"

// A word is an argument as its command receives it.
type word struct {
	text string
	// unknown is set if the shell expands something in it, and splits if that may give several words.
	unknown, splits bool
	isScript        bool
}

// fixed reports whether the word is the same in every job, and known now.
func (w word) fixed() bool { return !w.unknown && !hasMark(w.text) }

// expand gives several words for a variable such as PY="python -u".
func (r *reader) expand(arg *syntax.Word) []word {
	w := r.join(arg.Parts, false)
	if _, isVariable := arg.Parts[0].(*syntax.ParamExp); !isVariable || len(arg.Parts) > 1 || w.unknown {
		return []word{w}
	}
	var words []word
	for field := range strings.FieldsSeq(w.text) {
		words = append(words, word{text: field})
	}
	return words
}

var globOrBraces = text.Pattern(`[*?]|\[.*\]|\{.*(,|\.\.)`)

func (r *reader) join(parts []syntax.WordPart, inDouble bool) (w word) {
	for _, part := range parts {
		next := word{text: unknownText, unknown: true, splits: !inDouble}
		switch part := part.(type) {
		case *syntax.SglQuoted:
			if !part.Dollar || !strings.Contains(part.Value, `\`) {
				next = word{text: part.Value}
			} else {
				next.text += part.Value
			}
		case *syntax.DblQuoted:
			next = r.join(part.Parts, true)
		case *syntax.Lit:
			next = word{text: unescape(part.Value, inDouble)}
			next.unknown = !inDouble && globOrBraces().MatchString(part.Value)
		case *syntax.ParamExp:
			value, known := r.valueOf(part)
			if known && (inDouble || len(parts) == 1 || !strings.Contains(value, " ")) {
				next = word{text: value}
			}
			next.splits = next.splits || part.Index != nil || part.Param != nil && part.Param.Value == "@"
		}
		w.text += next.text
		w.unknown = w.unknown || next.unknown
		w.splits = w.splits || next.splits
	}
	return w
}

func unescape(literal string, inDouble bool) string {
	var out strings.Builder
	for i := 0; i < len(literal); i++ {
		if literal[i] == '\\' && i+1 < len(literal) && (!inDouble || strings.IndexByte("\"$`\\", literal[i+1]) >= 0) {
			i++
		}
		out.WriteByte(literal[i])
	}
	return out.String()
}

// valueOf gives a variable that holds plain words throughout the command: one of the environment that the command
// only reads, or one that it sets once.
func (r *reader) valueOf(p *syntax.ParamExp) (value string, known bool) {
	if p.Param == nil || !syntax.ValidName(p.Param.Value) {
		return "", false
	}
	name := p.Param.Value
	if length := int(p.End().Offset() - p.Pos().Offset()); !p.Short && length != len("${"+name+"}") {
		return "", false
	}
	mentions := regexp.MustCompile(`(\$\{?)?\b`+name+`\b(:?=)?`).FindAllString(r.command, -1)
	changes := 0
	for _, mention := range mentions {
		if !strings.HasPrefix(mention, "$") || strings.HasSuffix(mention, "=") {
			changes++
		}
	}
	switch {
	case changes == 0 && name == "SHELL":
		return "sh", true
	case changes == 0 && !ownedByShell().MatchString(name):
		value, known = r.env.Lookup(name)
	case changes == 1:
		value, known = r.assigned[name]
	}
	return value, known && isPlain(strings.NewReplacer(" ", "", "=", "").Replace(value))
}

// The shell sets these itself, or evaluates what they are set to.
var ownedByShell = text.Pattern(`^(_|BASH\w*|COMP\w*|ENV|PS[0-4]|PROMPT\w*|S?RANDOM|SECONDS|LINENO|OPT(IND|ARG)|HISTCMD|MAIL(CHECK|PATH)|` +
	`REPLY|MAPFILE|DIRSTACK|PIPESTATUS|FUNCNAME|GROUPS|COPROC|OLDPWD|SHELLOPTS|EPOCH\w*)$`)

func (r *reader) noteDefinition(path []syntax.Node) {
	switch node := path[len(path)-1].(type) {
	case *syntax.FuncDecl:
		if node.Name != nil {
			r.functions[node.Name.Value] = true
		}
	case *syntax.Assign:
		if node.Name == nil || node.Value == nil || node.Append {
			return
		}
		if w := r.join(node.Value.Parts, true); w.fixed() {
			r.assigned[node.Name.Value] = w.text
		}
	}
}
