package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// A Member is a job of a sweep that is already in the queue.
type Member struct {
	ID     int
	Params []job.Param
	Env    job.Words
}

func (m Member) values() map[string]string {
	values := map[string]string{idName: strconv.Itoa(m.ID)}
	for _, param := range m.Params {
		values[param.Name] = param.Value
	}
	return values
}

// HasPlaceholder reports whether a word has a {name} in it.
func HasPlaceholder(word string) bool { return len(parseTemplate(word).placeholders) > 0 }

// IsNamedIn reports whether some word has a placeholder that the member has a value for.
func (m Member) IsNamedIn(words ...string) bool {
	for name := range m.values() {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "{"+name+"}") }) {
			return true
		}
	}
	return false
}

// parse takes the braces that the member has no value for as text, as in awk's {print}.
func (m Member) parse(word string) template {
	values := m.values()
	return parseTemplateOf(word, func(name string) bool {
		_, known := values[name]
		return known
	})
}

// Unfilled lists the names in braces that the member has no value for.
func (m Member) Unfilled(words job.Words) (braces []string) {
	values := m.values()
	for _, word := range words {
		for _, p := range parseTemplate(word).placeholders {
			_, known := values[p.name]
			if !known {
				braces = append(braces, "{"+p.name+"}")
			}
		}
	}
	slices.Sort(braces)
	return slices.Compact(braces)
}

// Command fills the member's values into a command, quoted as in a new sweep.
func (m Member) Command(words job.Words, shell bool) (job.Words, error) {
	templates := make([]template, len(words))
	for i, word := range words {
		templates[i] = m.parse(word)
	}
	quoteForShells(templates, shell, m.Env)
	filled := make(job.Words, len(words))
	for i, t := range templates {
		word, err := t.fill(m.values())
		if err != nil {
			return nil, err
		}
		filled[i] = word
	}
	return filled, nil
}

// Flags fills the member's values into the job flags that name one.
func (m Member) Flags(flags map[string]string) (map[string]string, error) {
	filled := maps.Clone(flags)
	for name, typed := range flags {
		if !m.IsNamedIn(typed) {
			continue
		}
		value, err := m.parse(typed).fill(m.values())
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		filled[name] = value
	}
	return filled, nil
}

func (m Member) unknown(typed string) error {
	names := make([]string, len(m.Params))
	for i, param := range m.Params {
		names[i] = param.Name
	}
	return fmt.Errorf("%s is not a parameter of its sweep: name one of %s", typed, text.List(names))
}

// With returns the member with new values for some of its parameters.
func (m Member) With(changed []job.Param) (Member, error) {
	m.Params = slices.Clone(m.Params)
	for _, param := range changed {
		i := slices.IndexFunc(m.Params, func(p job.Param) bool { return p.Name == param.Name })
		if i < 0 {
			return m, m.unknown(param.Name)
		}
		m.Params[i] = param
	}
	return m, nil
}
