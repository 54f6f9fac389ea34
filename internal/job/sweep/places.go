package sweep

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const unknownPlace = "where the shell may evaluate it"

// placeOf judges the text at the end of a path. It is safe only if each node on the way is known to pass it on as text.
func (r *reader) placeOf(path []syntax.Node) (q quoting, kept bool) {
	for i, node := range path {
		var child syntax.Node
		if i+1 < len(path) {
			child = path[i+1]
		}
		if !r.passesText(node, child) {
			return quoting{unsafe: describePlace(node, child)}, true
		}
		kept = kept || r.keeps(path[:i+1], child)
		switch node.(type) {
		case *syntax.SglQuoted:
			q.within = '\''
		case *syntax.DblQuoted:
			q.within = '"'
		case *syntax.CmdSubst:
			q.within = 0
		}
	}
	return q, kept
}

// Bash expands the word after >& a second time, so that is not among these.
var textRedirects = []syntax.RedirOperator{
	syntax.RdrOut, syntax.AppOut, syntax.RdrIn, syntax.RdrInOut, syntax.RdrClob, syntax.RdrAll, syntax.AppAll, syntax.WordHdoc,
}

// The other comparisons of [[ ]] are arithmetic.
var textComparisons = []syntax.BinTestOperator{
	syntax.AndTest, syntax.OrTest, syntax.TsMatchShort, syntax.TsMatch, syntax.TsNoMatch, syntax.TsReMatch,
	syntax.TsBefore, syntax.TsAfter, syntax.TsNewer, syntax.TsOlder, syntax.TsDevIno,
}

// passesText lists the syntax in which quotes protect a child, and nothing evaluates it afterwards.
// What a command does with its arguments is for readCall.
func (r *reader) passesText(node, child syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.File, *syntax.Stmt, *syntax.BinaryCmd, *syntax.Block, *syntax.Subshell, *syntax.IfClause, *syntax.WhileClause,
		*syntax.ForClause, *syntax.WordIter, *syntax.CaseClause, *syntax.CaseItem, *syntax.TimeClause, *syntax.CallExpr,
		*syntax.TestClause, *syntax.ParenTest, *syntax.ArrayExpr, *syntax.ProcSubst, *syntax.Word, *syntax.Lit:
		return true
	case *syntax.FuncDecl:
		return child == node.Body
	case *syntax.SglQuoted:
		return !node.Dollar
	case *syntax.DblQuoted:
		return !node.Dollar
	case *syntax.CmdSubst:
		return !node.Backquotes
	case *syntax.Redirect:
		return child == node.Word && slices.Contains(textRedirects, node.Op)
	case *syntax.BinaryTest:
		return slices.Contains(textComparisons, node.Op)
	case *syntax.UnaryTest:
		return node.Op != syntax.TsVarSet && node.Op != syntax.TsRefVar
	case *syntax.ArrayElem:
		return child == node.Value
	case *syntax.Assign:
		return r.setsOwnVariable(node) && (child == node.Value || child == node.Array)
	case *syntax.DeclClause:
		return r.declaresText(node)
	}
	return false
}

var assignment = text.Pattern(`^([A-Za-z_]\w*)\+?=`)

// setsOwnVariable is true of an assignment to a fixed name that means nothing to the shell.
func (r *reader) setsOwnVariable(a *syntax.Assign) bool {
	if a.Name != nil {
		return !ownedByShell().MatchString(a.Name.Value)
	}
	if a.Value == nil {
		return false
	}
	w := r.join(a.Value.Parts, false) // as in export "NAME=value"
	match := assignment().FindStringSubmatch(w.text)
	return match != nil && !w.splits && !ownedByShell().MatchString(match[1])
}

// declaresText is false with flags such as -i, which make the shell evaluate what is assigned.
func (r *reader) declaresText(d *syntax.DeclClause) bool {
	return !slices.ContainsFunc(d.Args, func(a *syntax.Assign) bool {
		harmlessFlag := a.Name == nil && a.Value != nil && slices.Contains([]string{"-x", "-r", "-g", "--"}, a.Value.Lit())
		return !harmlessFlag && !r.setsOwnVariable(a)
	})
}

func describePlace(node, child syntax.Node) string {
	switch node := node.(type) {
	case *syntax.SglQuoted:
		return "in $'...'"
	case *syntax.CmdSubst:
		return "in backquotes"
	case *syntax.ParamExp:
		return "in ${...}"
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop, *syntax.LetClause, *syntax.BinaryTest:
		return "in arithmetic"
	case *syntax.Comment:
		return "in a comment"
	case *syntax.Redirect:
		if node.Hdoc != nil && child == node.Hdoc {
			return "in a here-document"
		}
	}
	return unknownPlace
}

// keeps reports whether the last node of a path may put its child's text where the script can get at it again.
func (r *reader) keeps(path []syntax.Node, child syntax.Node) bool {
	switch node := path[len(path)-1].(type) {
	case *syntax.WordIter, *syntax.CmdSubst, *syntax.ProcSubst, *syntax.FuncDecl, *syntax.DeclClause:
		return true
	case *syntax.Redirect:
		return node.Op == syntax.WordHdoc
	case *syntax.BinaryCmd:
		return job.IsPipe(node) && child == node.X && !r.isProgram(node.Y)
	case *syntax.Stmt:
		return len(node.Redirs) > 0 && child == node.Cmd && !r.isProgram(node)
	case *syntax.CallExpr:
		c := r.calls[node]
		if _, isAssignment := child.(*syntax.Assign); isAssignment {
			return !c.program
		}
		return c.keeps && !c.scripts[child]
	}
	return false
}

func (r *reader) isProgram(statement *syntax.Stmt) bool {
	c, isCall := statement.Cmd.(*syntax.CallExpr)
	return isCall && r.calls[c].program
}

// noteEvaluation reads each command, and looks for syntax that may evaluate a variable or a command's output.
func (r *reader) noteEvaluation(path []syntax.Node) {
	switch node := path[len(path)-1].(type) {
	case *syntax.CallExpr:
		r.calls[node] = r.readCallExpr(node)
	case *syntax.DeclClause:
		r.declares = r.declares || node.Variant.Value != "export"
		r.evaluates = r.evaluates || !r.declaresText(node)
	case *syntax.ArrayExpr:
		r.hasArray = true
	case *syntax.Assign:
		r.hasArray = r.hasArray || node.Index != nil
	case *syntax.WordIter:
		r.evaluates = r.evaluates || ownedByShell().MatchString(node.Name.Value)
	case *syntax.Redirect:
		writes := strings.Contains(node.Op.String(), ">")
		if writes {
			r.written = append(r.written, r.join(node.Word.Parts, false).text)
		}
	case *syntax.ParamExp:
		r.evaluates = r.evaluates || evaluatesValue(node)
	case *syntax.Word:
		r.evaluates = r.evaluates || !isConstant(node) && !r.staysText(path[len(path)-2], node)
	}
}

// evaluatesValue is true of ${!v} and ${v@P}.
func evaluatesValue(p *syntax.ParamExp) bool {
	return p.Excl || p.Exp != nil && p.Exp.Op == syntax.OtherParamOps
}

var constant = text.Pattern(`^([0-9]+|[-@*])$`)

// isConstant is true of a word that leads to no variable, even in arithmetic.
func isConstant(w *syntax.Word) bool {
	if len(w.Parts) == 1 {
		if p, ok := w.Parts[0].(*syntax.ParamExp); ok && p.Short {
			return slices.Contains([]string{"?", "#", "$", "!"}, p.Param.Value)
		}
	}
	return constant().MatchString(w.Lit())
}

// staysText is like passesText, but for the result of an expansion, which needs no quotes to protect it.
func (r *reader) staysText(parent syntax.Node, w *syntax.Word) bool {
	switch parent := parent.(type) {
	case *syntax.Redirect:
		return parent.Op != syntax.DplOut && parent.Op != syntax.DplIn
	case *syntax.ParamExp:
		return parent.Exp != nil && parent.Exp.Word == w || parent.Repl != nil && (parent.Repl.Orig == w || parent.Repl.With == w)
	case *syntax.Assign:
		if parent.Name == nil {
			return true // the declaration is judged whole
		}
	}
	return r.passesText(parent, w)
}
