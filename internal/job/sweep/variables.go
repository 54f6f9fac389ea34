package sweep

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

// variableOf names the variable that is given the text at the end of a path, if that is all that keeps it.
func (r *reader) variableOf(path []syntax.Node) (name string) {
	for i, node := range path[:len(path)-1] {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name == nil || name != "" {
				return ""
			}
			name = node.Name.Value
		case *syntax.WordIter:
			name = node.Name.Value
		case *syntax.DeclClause:
			if node.Variant.Value != "export" {
				return ""
			}
		default:
			_, assigns := path[i+1].(*syntax.Assign)
			if !assigns && r.keeps(path[:i+1], path[i+1]) {
				return ""
			}
		}
	}
	return name
}

var identifier = text.Pattern(`\w+`)

// noteExposure records the names in a text, unless it is set there or goes straight to a program.
// Nothing can evaluate a variable whose name is never exposed.
func (r *reader) noteExposure(path []syntax.Node) {
	leaf := path[len(path)-1]
	content := textOf(leaf)
	if _, isComment := leaf.(*syntax.Comment); isComment || content == "" {
		return
	}
	switch parent := path[len(path)-2].(type) {
	case *syntax.WordIter:
		return
	case *syntax.Assign:
		declaration, declared := path[len(path)-3].(*syntax.DeclClause)
		if !declared || r.declaresText(declaration) {
			return
		}
	case *syntax.ParamExp:
		if parent.Param == leaf && !evaluatesValue(parent) {
			path = path[:len(path)-2]
			path = append(slices.Clip(path), leaf) // its value stands where it does
		}
	}
	q, kept := r.placeOf(path)
	if q.unsafe == "" && !kept && r.reachesProgram(path) {
		return
	}
	r.valueMayName = r.valueMayName || q.unsafe != "" && hasMark(content)
	for _, name := range identifier().FindAllString(content, -1) {
		r.exposed[name] = true
	}
}

func (r *reader) reachesProgram(path []syntax.Node) bool {
	for _, node := range slices.Backward(path) {
		switch node := node.(type) {
		case *syntax.Redirect:
			return true
		case *syntax.CallExpr:
			return r.calls[node].program || len(node.Args) > 0 && node.Args[0].Lit() == "echo"
		}
	}
	return false
}

// mayBeEvaluated reports whether something that evaluates variables and input could get at a placeholder's value.
func (r *reader) mayBeEvaluated(number int) bool {
	name, inVariable := r.variables[number]
	return r.kept[number] || inVariable && (r.exposed[name] || r.valueMayName || ownedByShell().MatchString(name))
}
