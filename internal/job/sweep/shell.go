package sweep

import (
	"iter"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// While a script is parsed, each placeholder is its number between these two characters, which are from Unicode's private area.
const markOpen, markClose = "\U000F0C07", "\U000F0C08"

// A mark is where a placeholder is in a text.
type mark struct {
	number        int
	before, after string
}

func marksIn(s string) iter.Seq[mark] {
	return func(yield func(mark) bool) {
		for rest := s; hasMark(rest); {
			start := len(s) - len(rest) + strings.Index(rest, markOpen)
			var digits string
			digits, rest, _ = strings.Cut(s[start+len(markOpen):], markClose)
			number, _ := strconv.Atoi(digits)
			if !yield(mark{number, s[:start], rest}) {
				return
			}
		}
	}
}

func hasMark(s string) bool { return strings.Contains(s, markOpen) }

func withoutMarks(literal string) string { return strings.ReplaceAll(literal, markOpen, "_") }

// A reader works out how each value of a command stays text. A value is safe where places.go and calls.go know it to be.
// If the shell keeps it, as in a variable, it is safe only if nothing in the command evaluates what the shell has kept.
type reader struct {
	placeholders []*placeholder
	command      string
	env          job.Words

	functions map[string]bool
	assigned  map[string]string // the variables that are given plain text
	calls     map[*syntax.CallExpr]call

	// By the placeholder's number: the variable that keeps its value, or whether something else does.
	variables map[int]string
	kept      map[int]bool
	exposed   map[string]bool
	// valueMayName is set where a plain word could be taken for the name of a variable, as in $(({n})).
	valueMayName bool

	evaluates bool
	// `declare a="$v"` evaluates a value in brackets if a is an array.
	declares, hasArray bool
	// A file that the command both writes and runs is evaluated.
	written, run []string
}

// Through these the shell gives back the words of earlier commands, or changes what a command's name means.
var recallsWords = text.Pattern(`\$\{?_\b|\(\([^)]*\b_\b|\bBASH_(COMMAND|EXECUTION_STRING|REMATCH|ARGV|ALIASES|CMDS)|expand_aliases|(^|[\s;'"])alias \S+=`)

// quoteForShells gives each placeholder in a command the quotings of the shells that will read it.
func quoteForShells(command []template, shell bool, env job.Words) {
	r := reader{
		env:       env,
		functions: map[string]bool{},
		assigned:  map[string]string{},
		calls:     map[*syntax.CallExpr]call{},
		kept:      map[int]bool{},
		variables: map[int]string{},
		exposed:   map[string]bool{},
	}
	words := make([]string, len(command))
	for i, t := range command {
		words[i] = r.withMarks(t)
	}
	r.command = strings.Join(words, " ")
	if shell {
		r.readScript(r.command)
	} else {
		r.readArguments(words)
	}

	everything := recallsWords().MatchString(r.command)
	evaluates := r.evaluates || r.declares && r.hasArray || r.runsWhatItWrites()
	for number, p := range r.placeholders {
		if evaluates && (everything || r.mayBeEvaluated(number)) && !p.isRestricted() {
			p.restrict(quoting{unsafe: "where the script keeps it, and later evaluates what it has kept"})
		}
	}
}

func (r *reader) withMarks(t template) string {
	var word strings.Builder
	for i := range t.placeholders {
		word.WriteString(withoutMarks(t.literals[i]) + markOpen + strconv.Itoa(len(r.placeholders)) + markClose)
		r.placeholders = append(r.placeholders, &t.placeholders[i])
	}
	return word.String() + withoutMarks(t.literals[len(t.placeholders)])
}

func (r *reader) runsWhatItWrites() bool {
	for _, name := range r.written {
		for _, script := range r.run {
			if strings.TrimPrefix(script, "./") == strings.TrimPrefix(name, "./") {
				return true
			}
		}
	}
	return false
}

// readArguments reads a command that no shell starts, though it may start one.
func (r *reader) readArguments(texts []string) {
	words := make([]word, len(texts))
	for i, text := range texts {
		words[i] = word{text: text}
	}
	if r.readCall(words, false).keeps {
		for _, w := range words {
			if !w.isScript {
				r.keep(w.text)
			}
		}
	}
}

func (r *reader) keep(text string) {
	for m := range marksIn(text) {
		r.kept[m.number] = true
	}
}

func (r *reader) restrict(text string, q quoting) {
	for m := range marksIn(text) {
		r.placeholders[m.number].restrict(q)
	}
}

// readScript reads the scripts that one hands to further shells first, because their quoting is the inner one.
func (r *reader) readScript(script string) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
	if err != nil {
		r.evaluates = true
		r.valueMayName = true
		r.restrict(script, quoting{unsafe: "in a script that is not Bash's syntax"})
		return
	}
	walk(file, r.noteDefinition)
	walk(file, r.noteEvaluation)
	walk(file, r.noteExposure)

	places := map[int]quoting{}
	walk(file, func(path []syntax.Node) {
		for m := range marksIn(textOf(path[len(path)-1])) {
			q, kept := r.placeOf(path)
			places[m.number] = q
			if !kept {
				continue
			}
			if name := r.variableOf(path); name != "" {
				r.variables[m.number] = name
			} else {
				r.kept[m.number] = true
			}
		}
	})
	for m := range marksIn(script) {
		q, found := places[m.number]
		if !found {
			q.unsafe = unknownPlace
		}
		p := r.placeholders[m.number]
		p.quotings = append(p.quotings, q.beside(m.before, m.after))
	}
}

// walk visits each node, with those that hold it before it.
func walk(file *syntax.File, visit func(path []syntax.Node)) {
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		visit(path)
		return true
	})
}

func textOf(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Lit:
		return node.Value
	case *syntax.SglQuoted:
		return node.Value
	case *syntax.Comment:
		return node.Text
	}
	return ""
}
