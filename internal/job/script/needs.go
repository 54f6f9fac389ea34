package script

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// needs gathers what a job must be told before it can run shell text from the script as it stands.
type needs struct {
	*reader
	definitions []string // of known variables and of functions
	late        []string // the late variables, which steps define
	seen        map[string]bool
	inFunction  int
	substitutes bool // it runs a command
	changes     bool // it could give another value the next time
	acts        bool // it runs a command that may do more than print
	err         error
}

// before puts the definitions before the text that needs them.
func (n *needs) before(text string) string {
	return strings.Join(append(slices.Clip(n.definitions), text), "; ")
}

// spell gives the text of a node, and notes what it needs.
func (n *needs) spell(node syntax.Node) string {
	n.walk(node)
	return n.print(node)
}

func (n *needs) walk(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ParamExp:
			n.parameter(node)
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop, *syntax.LetClause, *syntax.TestClause:
			n.bareNames(node)
		case *syntax.Assign:
			n.bareNames(node.Index)
		case *syntax.CallExpr:
			n.call(node)
		}
		return true
	})
}

func (n *needs) parameter(use *syntax.ParamExp) {
	if use.Param == nil || (use.Excl && use.Index == nil) {
		n.err = cmp.Or(n.err, errLate)
		return
	}
	n.variable(use.Param.Value)
	n.bareNames(use.Index)
	if use.Slice != nil {
		n.bareNames(use.Slice.Offset)
		n.bareNames(use.Slice.Length)
	}
}

// bareNames notes the variables that arithmetic names without a $.
func (n *needs) bareNames(node syntax.Node) {
	if node == nil {
		return
	}
	syntax.Walk(node, func(node syntax.Node) bool {
		if word, ok := node.(*syntax.Word); ok && syntax.ValidName(word.Lit()) {
			n.variable(word.Lit())
		}
		return true
	})
}

func (n *needs) call(call *syntax.CallExpr) {
	name := programOf(call)
	if function := n.functions[name]; function != nil {
		n.function(function)
		return
	}
	if len(call.Args) == 0 {
		return
	}
	n.substitutes = true
	if !isRepeatable(call) {
		n.changes = true
		n.acts = n.acts || !slices.Contains(readers, name)
	}
}

func (n *needs) function(function *syntax.FuncDecl) {
	if n.first(function.Name.Value + "()") {
		n.inFunction++
		n.walk(function.Body)
		n.inFunction--
		n.definitions = append(n.definitions, n.print(function))
	}
}

func (n *needs) first(name string) bool {
	if n.seen[name] {
		return false
	}
	if n.seen == nil {
		n.seen = map[string]bool{}
	}
	n.seen[name] = true
	return true
}

func (n *needs) variable(name string) {
	_, notNumber := strconv.Atoi(name)
	positional := name == "@" || name == "*" || name == "#" || (notNumber == nil && name != "0")
	v, touched := n.variables[name]
	switch {
	case positional:
		if n.inFunction == 0 && n.first("@") {
			n.definitions = append(n.definitions, "set -- "+text.Command(n.args))
		}
	case !n.first(name):
	case name == "0":
		n.definitions = append(n.definitions, "BASH_ARGV0="+quote(n.Name))
	case name == visibleDevices && (v.Exported || v.late):
	case touched && v.late:
		n.late = append(n.late, name)
	case touched && v.Exported && v.Kind == expand.String:
		n.late = append(n.late, name) // its step may be overwritten later
	case touched:
		n.definitions = append(n.definitions, definition(name, v))
	case slices.Contains(changingVariables, name):
		n.changes = true
	case n.inFunction > 0 && name != "BASH_SOURCE":
	case name == "!" || name == "BASH_SOURCE" || slices.Contains(unavailableVariables, name):
		n.err = cmp.Or(n.err, fmt.Errorf("$%s belongs to the script's own shell, which no job has: "+
			"leave it out, and use set -e or `|| exit` to stop at a failure", name))
	}
}

func definition(name string, v variable) string {
	var elements []string
	switch {
	case !v.IsSet():
		return "unset " + name
	case v.Kind == expand.Associative:
		for _, key := range slices.Sorted(maps.Keys(v.Map)) {
			elements = append(elements, "["+quote(key)+"]="+quote(v.Map[key]))
		}
		return "declare -A " + name + "=(" + strings.Join(elements, " ") + ")"
	case v.Kind == expand.Indexed:
		for i, value := range v.List {
			element := quote(value)
			if v.Indexes != nil {
				element = "[" + strconv.Itoa(v.Indexes[i]) + "]=" + element
			}
			elements = append(elements, element)
		}
		return name + "=(" + strings.Join(elements, " ") + ")"
	}
	return name + "=" + quote(v.Str)
}
