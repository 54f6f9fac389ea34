package sweep

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// idName is the placeholder that the queue fills in.
const idName = "id"

// A template is text with placeholders: literals[0], placeholders[0], literals[1], and so on.
type template struct {
	literals     []string
	placeholders []placeholder
}

type placeholder struct {
	name string
	// quotings keep the value text in each shell that reads it, the innermost first.
	quotings []quoting
}

// restrict adds a check that sees the value before any quoting.
func (p *placeholder) restrict(q quoting) { p.quotings = slices.Insert(p.quotings, 0, q) }

func (p *placeholder) isRestricted() bool {
	return slices.ContainsFunc(p.quotings, func(q quoting) bool { return q.unsafe != "" && q.program == nil })
}

// parseTemplate finds {name}. It leaves ${name} and all other braces alone, and reads {{name}} as the text {name}.
func parseTemplate(s string) template {
	return parseTemplateOf(s, func(string) bool { return true })
}

// parseTemplateOf finds only some names.
func parseTemplateOf(s string, wanted func(name string) bool) template {
	var t template
	var literal strings.Builder
	for i := 0; i < len(s); {
		escaped := nameIn(s[i:], "{{", "}}")
		name := nameIn(s[i:], "{", "}")
		switch {
		case escaped != "":
			literal.WriteString("{" + escaped + "}")
			i += len(escaped) + len("{{}}")
		case name != "" && wanted(name) && !strings.HasSuffix(s[:i], "$"):
			t.literals = append(t.literals, literal.String())
			t.placeholders = append(t.placeholders, placeholder{name: name})
			literal.Reset()
			i += len(name) + len("{}")
		default:
			literal.WriteByte(s[i])
			i++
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
	if len(t.placeholders) == 0 {
		return t.literals[0], nil
	}
	var out strings.Builder
	for i, p := range t.placeholders {
		value, err := p.quote(values[p.name])
		if err != nil {
			return "", err
		}
		out.WriteString(t.literals[i])
		out.WriteString(value)
		if out.Len() > int(maxBytes) {
			return "", errTooLarge
		}
	}
	out.WriteString(t.literals[len(t.placeholders)])
	return out.String(), nil
}

func (p *placeholder) quote(value string) (string, error) {
	quoted := value
	for _, q := range p.quotings {
		var ok bool
		quoted, ok = q.quote(quoted)
		if !ok {
			return "", fmt.Errorf("{%s} stands %s, so the value %.60q could run as code: "+
				"only plain words and numbers can go there; put the script in a file, and pass the value as its argument", p.name, q.unsafe, value)
		}
	}
	return quoted, nil
}
