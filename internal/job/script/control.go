package script

import (
	"errors"
	"fmt"
	"regexp"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

func (r *reader) ifClause(clause *syntax.IfClause) error {
	for ; clause != nil; clause = clause.Else {
		holds, err := r.decide(clause.Cond...)
		switch {
		case errors.Is(err, errLate):
			return r.lateIf(clause)
		case err != nil:
			return err
		case holds || len(clause.Cond) == 0:
			return r.list(clause.Then)
		}
	}
	r.status = status{}
	return nil
}

// lateIf makes one job of an if whose condition only a job can test.
func (r *reader) lateIf(clause *syntax.IfClause) error {
	if r.changesShell(clause) {
		return errors.New("this condition is not known until jobs have run, and it steers the script: " +
			"put only commands under it, as in `if [ ! -f done ]; then train; fi`, or use `|| exit` to stop at a failure")
	}
	if err := r.emitStatements(link{statement: &syntax.Stmt{Cmd: clause}}); err != nil {
		return err
	}
	return r.checkStatus()
}

func (r *reader) forLoop(loop *syntax.ForClause) error {
	if loop.Select {
		return errors.New("select asks a question, and nobody will be there to answer: set the variable instead")
	}
	if header, ok := loop.Loop.(*syntax.CStyleLoop); ok {
		return r.countingLoop(header, loop.Do)
	}
	header := loop.Loop.(*syntax.WordIter)
	items := r.args
	if header.InPos.IsValid() {
		var err error
		items, err = r.knownFields(header.Items...)
		if err != nil {
			return err
		}
	}
	return r.repeat(loop.Do, len(items), func(turn int) (bool, error) {
		if turn == len(items) {
			return false, nil
		}
		return true, r.setString(header.Name.Value, items[turn])
	})
}

func (r *reader) countingLoop(header *syntax.CStyleLoop, body []*syntax.Stmt) error {
	return r.repeat(body, r.turnsOfCount(header, body), func(turn int) (bool, error) {
		r.at(header)
		first := header.Post
		if turn == 0 {
			first = header.Init
		}
		if _, err := r.arithmetic(first); err != nil {
			return false, err
		}
		value, err := r.arithmetic(header.Cond)
		return value != 0 || header.Cond == nil, err
	})
}

func (r *reader) whileLoop(loop *syntax.WhileClause) error {
	return r.repeat(loop.Do, turnsOfWhile(loop), func(int) (bool, error) {
		holds, err := r.decide(loop.Cond...)
		if errors.Is(err, errLate) {
			err = errors.New("how often this loop runs is not known until jobs have run: " +
				"if it waits for a free GPU or a slot, remove it, since the queue does that; otherwise " + wholeCure)
		}
		return holds != loop.Until, err
	})
}

// repeat unrolls a loop for as long as next says so. That is for at least the given turns.
func (r *reader) repeat(body []*syntax.Stmt, turns int, next func(turn int) (bool, error)) error {
	r.loops++
	defer func() { r.loops-- }()
	last := status{}
	soFar := r.newPace(body, turns)
	outerTurnsLeft := r.turnsLeft
	defer func() { r.turnsLeft = outerTurnsLeft }()
	for turn := 0; ; turn++ {
		if err := r.count(); err != nil {
			return err
		}
		again, err := next(turn)
		if err != nil || !again {
			r.status = last
			return err
		}
		r.turnsLeft = soFar.turnsFrom(turn)
		err = r.list(body)
		last = r.status
		if err == nil {
			err = soFar.foresee(turn, len(r.result.Jobs))
		}
		j, jumped := errors.AsType[jump](err)
		switch {
		case err == nil:
		case !jumped || j.levels == 0:
			return err
		case j.levels > 1 && r.loops > 1:
			return jump{j.word, j.levels - 1}
		case j.word == "break":
			return nil
		}
	}
}

func (r *reader) caseClause(clause *syntax.CaseClause) error {
	subject, err := r.knownText(expand.Literal, clause.Word)
	if err != nil {
		return err
	}
	r.status = status{}
	fallsThrough := false
	for _, item := range clause.Items {
		matched := fallsThrough
		for _, word := range item.Patterns {
			matches, err := r.matches(subject, word)
			if err != nil {
				return err
			}
			matched = matched || matches
		}
		if !matched {
			continue
		}
		if err := r.list(item.Stmts); err != nil || item.Op == syntax.Break {
			return err
		}
		fallsThrough = item.Op == syntax.Fallthrough
	}
	return nil
}

func (r *reader) matches(subject string, word *syntax.Word) (bool, error) {
	glob, err := r.knownText(expand.Pattern, word)
	if err != nil {
		return false, err
	}
	expression, err := pattern.Regexp(glob, pattern.EntireString|pattern.ExtendedOperators)
	if err != nil {
		return false, fmt.Errorf("the pattern %s cannot be read: write a simpler one", glob)
	}
	return regexp.MatchString(expression, subject)
}

func (r *reader) callFunction(function *syntax.FuncDecl, assigns []*syntax.Assign, args []string) error {
	callerArgs := r.args
	r.locals = append(r.locals, map[string]variable{})
	for _, assign := range assigns {
		if err := r.declareOne(assign, attributes{local: true, exported: true}); err != nil {
			return err
		}
	}
	line := r.line
	r.args = args
	err := r.nested(func() error { return r.statement(function.Body) })
	if j, jumped := errors.AsType[jump](err); jumped && j.levels > 0 {
		return errors.New(j.word + " cannot leave a function: use return")
	}
	if err != nil {
		return err
	}
	r.line = line
	r.args = callerArgs
	hidden := r.locals[len(r.locals)-1]
	r.locals = r.locals[:len(r.locals)-1]
	return r.restore(hidden)
}

// nested reads a function's body or a sourced file, up to its return.
func (r *reader) nested(read func() error) error {
	if r.depth == maxDepth {
		return fmt.Errorf("functions or files call each other over %d deep: give the recursion an end", maxDepth)
	}
	r.depth++
	err := read()
	r.depth--
	if errors.Is(err, jump{word: "return"}) {
		return nil
	}
	return err
}

// borrow reads statements that are not in the script's own text.
func (r *reader) borrow(file *syntax.File) error {
	r.borrowed++
	defer func() { r.borrowed-- }()
	return r.nested(func() error { return r.list(file.Stmts) })
}
