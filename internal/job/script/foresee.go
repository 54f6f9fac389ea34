package script

import (
	"errors"
	"fmt"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/job"
)

// A loop whose turns are all alike is refused for its size after a few of them. Any other is unrolled up to the limit.

var errTooManyJobs = fmt.Errorf("the script makes more than %d jobs: split it, or use `cotenant map` for small tasks", job.MaxSubmission)

// A pace is what the turns of a loop have made so far.
type pace struct {
	turns      int // at least, and 0 unless they are all alike
	times      int // how often the whole loop is sure to run, this time included
	jobsBefore int // the present turn
	fewest     int // in one turn
}

func (r *reader) newPace(body []*syntax.Stmt, turns int) pace {
	if !r.isUniform(body, 0) {
		turns = 0
	}
	return pace{turns: min(turns, endless), times: max(r.turnsLeft, 1), jobsBefore: len(r.result.Jobs), fewest: job.MaxSubmission}
}

// turnsFrom counts a turn and those that are sure to follow it.
func (p *pace) turnsFrom(turn int) int { return min(p.times*(p.turns-turn), endless) }

// foresee is called after each turn, and fails if those that are left would pass the limit.
func (p *pace) foresee(turn, jobs int) error {
	p.fewest = min(p.fewest, jobs-p.jobsBefore)
	p.jobsBefore = jobs
	// The first turns may also make a job for folders, or one to wait for many.
	const firstUsualTurn = 2
	if turn >= firstUsualTurn && jobs+(p.turnsFrom(turn)-1)*p.fewest > job.MaxSubmission {
		return errTooManyJobs
	}
	return nil
}

// isUniform reports whether statements make as many jobs whatever the variables hold.
func (r *reader) isUniform(body []*syntax.Stmt, depth int) bool {
	return depth < 3 && !anyNode(&syntax.File{Stmts: body}, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.IfClause, *syntax.CaseClause, *syntax.WhileClause, *syntax.FuncDecl, *syntax.CStyleLoop:
			return true
		case *syntax.BinaryCmd:
			return !job.IsPipe(node)
		case *syntax.WordIter:
			return !node.InPos.IsValid() || slices.ContainsFunc(node.Items, hasVariable)
		case *syntax.CallExpr:
			name := programOf(node)
			if function := r.functions[name]; function != nil {
				return !r.isUniform([]*syntax.Stmt{function.Body}, depth+1)
			}
			return slices.Contains([]string{"break", "continue", "exit", "return", "exec", "eval", "source", "."}, name)
		}
		return false
	})
}

func hasVariable(word *syntax.Word) bool {
	return anyNode(word, func(node syntax.Node) bool {
		switch node.(type) {
		case *syntax.ParamExp, *syntax.ArithmExp:
			return true
		}
		return false
	})
}

// endless stands for the turns of a loop without an end.
const endless = 2 * job.MaxSubmission

// turnsOfWhile knows only `while true`.
func turnsOfWhile(loop *syntax.WhileClause) int {
	if len(loop.Cond) != 1 || loop.Until || loop.Cond[0].Negated {
		return 0
	}
	call, ok := loop.Cond[0].Cmd.(*syntax.CallExpr)
	if ok && slices.Contains([]string{"true", ":"}, programOf(call)) {
		return endless
	}
	return 0
}

// turnsOfCount knows only a missing condition, and ((i = 0; i < 100; i++)) around a body that assigns nothing.
func (r *reader) turnsOfCount(header *syntax.CStyleLoop, body []*syntax.Stmt) int {
	if header.Cond == nil {
		return endless
	}
	first, hasFirst := header.Init.(*syntax.BinaryArithm)
	bound, hasBound := header.Cond.(*syntax.BinaryArithm)
	step, hasStep := header.Post.(*syntax.UnaryArithm)
	if !hasFirst || !hasBound || !hasStep || first.Op != syntax.Assgn || step.Op != syntax.Inc {
		return 0
	}
	name := wordIn(first.X)
	countsUp := wordIn(bound.X) == name && wordIn(step.X) == name && (bound.Op == syntax.Lss || bound.Op == syntax.Leq)
	_, boundIsWord := bound.Y.(*syntax.Word)
	if !countsUp || !boundIsWord || wordIn(first.Y) == "" || r.changesShell(bound.Y) || slices.ContainsFunc(body, r.assigns) {
		return 0
	}
	from, errFrom := r.arithmetic(first.Y)
	to, errTo := r.arithmetic(bound.Y)
	if errors.Join(errFrom, errTo) != nil {
		return 0
	}
	return to - from
}

func (r *reader) assigns(s *syntax.Stmt) bool {
	inForeground := *s
	inForeground.Background = false
	return r.changesShell(&inForeground)
}

func wordIn(expression syntax.ArithmExpr) string {
	if word, ok := expression.(*syntax.Word); ok {
		return word.Lit()
	}
	return ""
}
