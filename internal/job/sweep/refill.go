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

// Command fills the member's values into a command, by the rules of a new sweep.
func (m Member) Command(words job.Words, shell bool) (job.Words, error) {
	templates := make([]template, len(words))
	for i, word := range words {
		templates[i] = parseTemplate(word)
	}
	quoteForShells(templates, shell, m.Env)
	filled := make(job.Words, len(words))
	for i, t := range templates {
		word, err := m.fill(t)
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
		value, err := m.fill(parseTemplate(typed))
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
		filled[name] = value
	}
	return filled, nil
}

func (m Member) fill(t template) (string, error) {
	values := m.values()
	for _, p := range t.placeholders {
		if _, known := values[p.name]; !known {
			return "", fmt.Errorf("%w, or write {{%s}} to pass the braces on", m.unknown("{"+p.name+"}"), p.name)
		}
	}
	return t.fill(values)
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
