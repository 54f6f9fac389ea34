package sweep

import (
	"fmt"
	"strings"
	"unicode"
)

// idName is the placeholder that the queue fills in.
const idName = "id"

// A template is text with holes: literals[0], holes[0], literals[1], and so on.
type template struct {
	literals []string
	holes    []hole
}

type hole struct {
	name string
	// quotings keep the value text in each shell that reads it, the innermost first.
	quotings []quoting
}

// parseTemplate finds {name}. It leaves ${name} and all other braces alone, and reads {{name}} as the text {name}.
func parseTemplate(s string) template {
	var t template
	var literal strings.Builder
	for i := 0; i < len(s); i++ {
		if name := nameIn(s[i:], "{{", "}}"); name != "" {
			literal.WriteString("{" + name + "}")
			i += len(name) + 3
		} else if name := nameIn(s[i:], "{", "}"); name != "" && !strings.HasSuffix(s[:i], "$") {
			t.literals, t.holes = append(t.literals, literal.String()), append(t.holes, hole{name: name})
			literal.Reset()
			i += len(name) + 1
		} else {
			literal.WriteByte(s[i])
		}
	}
	t.literals = append(t.literals, literal.String())
	return t
}

// nameIn gives the name that s begins with between these braces, or "".
func nameIn(s, opening, closing string) string {
	rest, ok := strings.CutPrefix(s, opening)
	if !ok {
		return ""
	}
	end := strings.IndexFunc(rest, func(r rune) bool { return !inName(r) })
	if end < 0 || !strings.HasPrefix(rest[end:], closing) || !validName(rest[:end]) {
		return ""
	}
	return rest[:end]
}

func inName(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '_' || r == '-' || r == '.'
}

// validName leaves the shell's {1..5} and {a..z}, and a pattern's {3}, to them.
func validName(name string) bool {
	startsWell := strings.IndexFunc(name, func(r rune) bool { return unicode.IsLetter(r) || r == '_' }) == 0
	return startsWell && !strings.Contains(name, "..") && !strings.ContainsFunc(name, func(r rune) bool { return !inName(r) })
}

func (t template) fill(values map[string]string) (string, error) {
	if len(t.holes) == 0 {
		return t.literals[0], nil
	}
	var out strings.Builder
	for i, hole := range t.holes {
		value := values[hole.name]
		for _, quoting := range hole.quotings {
			var ok bool
			if value, ok = quoting.quote(value); !ok {
				return "", fmt.Errorf("{%[1]s} stands %[2]s, where the value %.60[3]q could not be kept as text: begin the command with v={%[1]s}; and use \"$v\" there",
					hole.name, quoting.unsafe, values[hole.name])
			}
		}
		out.WriteString(t.literals[i])
		out.WriteString(value)
		if out.Len() > int(maxBytes) {
			return "", errTooLarge
		}
	}
	out.WriteString(t.literals[len(t.holes)])
	return out.String(), nil
}
