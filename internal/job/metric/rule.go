// Package metric follows numbers, such as a loss or an accuracy, through a job's output.
package metric

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// The limits of a job's metrics. Go's expressions take time in proportion to their program's size, and never backtrack.
const (
	MaxRules       = 16
	longestName    = 100
	longestPattern = 1000
	largestProgram = 500
)

// A Rule says how one metric is found. Without a pattern, it is the number that follows its name.
type Rule struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern,omitzero"`
}

// String spells it as --metric takes it.
func (r Rule) String() string {
	if r.Pattern == "" {
		return r.Name
	}
	return r.Name + "=" + r.Pattern
}

// Add returns the rules with those that were typed, a line to each --metric. A line is NAME=REGEX, or names with
// commas between them, or "none", which drops the earlier ones. A rule replaces another of its name.
func Add(rules []Rule, typed string) ([]Rule, error) {
	rules = slices.Clone(rules)
	for line := range strings.SplitSeq(typed, "\n") {
		if line == "" || strings.EqualFold(line, "none") {
			rules = nil
			continue
		}
		added, err := parseLine(line)
		if err != nil {
			return nil, err
		}
		for _, rule := range added {
			rules = put(rules, rule)
			if len(rules) > MaxRules {
				return nil, fmt.Errorf("a job can follow at most %d metrics: --metric none drops those that it has", MaxRules)
			}
		}
	}
	return rules, nil
}

func put(rules []Rule, rule Rule) []Rule {
	i := slices.IndexFunc(rules, func(r Rule) bool { return r.Name == rule.Name })
	if i < 0 {
		return append(rules, rule)
	}
	rules[i] = rule
	return rules
}

func parseLine(line string) (rules []Rule, err error) {
	names, pattern, hasPattern := strings.Cut(line, "=")
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		if name == "" || len(name) > longestName || text.Clean(name) != name {
			return nil, fmt.Errorf("%.40q is not a name such as val_acc, of at most %d characters", name, longestName)
		}
		rules = append(rules, Rule{Name: name, Pattern: pattern})
	}
	if !hasPattern {
		return rules, nil
	}
	if len(rules) > 1 {
		return nil, errors.New("an expression finds one metric: give each NAME=REGEX a --metric of its own")
	}
	_, err = compile(pattern)
	return rules, err
}

func compile(pattern string) (*regexp.Regexp, error) {
	const example = `as in 'top1=Acc@1 ([\d.]+)'`
	errLarge := errors.New("the expression is too large: shorten it, or write + in the place of a count such as {1,999}")
	if len(pattern) > longestPattern {
		return nil, errLarge
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%w; the syntax is Go's, which cannot look ahead or behind: put the number in a group, %s", err, example)
	}
	if parsed.MaxCap() == 0 {
		return nil, fmt.Errorf("the expression has no group: put brackets around the number, %s", example)
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil || len(program.Inst) > largestProgram {
		return nil, errLarge
	}
	return regexp.Compile(pattern)
}

// Spell is the reverse of Add.
func Spell(rules []Rule) string {
	lines := make([]string, len(rules))
	for i, rule := range rules {
		lines[i] = rule.String()
	}
	return strings.Join(lines, "\n")
}
