package script

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Whatever is not worked out here is late, and so is left to bash in a job, or refused.

func (r *reader) arithmeticCommand(expressions ...syntax.ArithmExpr) error {
	for _, expression := range expressions {
		value, err := r.arithmetic(expression)
		if err != nil {
			return err
		}
		r.setStatus(value != 0)
	}
	return nil
}

// test is the command of that name.
func (r *reader) test(args []string) (bool, error) {
	for _, connective := range []string{"-o", "-a"} {
		i := slices.Index(args, connective)
		if i < 1 || len(args) < 4 {
			continue
		}
		left, err := r.test(args[:i])
		if err != nil || left == (connective == "-o") {
			return left, err
		}
		return r.test(args[i+1:])
	}
	switch {
	case len(args) < 2:
		return len(args) == 1 && args[0] != "", nil
	case args[0] == "!" && (len(args) != 3 || comparisons[args[1]] == nil):
		holds, err := r.test(args[1:])
		return !holds, err
	case len(args) == 2 && strings.HasPrefix(args[0], "-"):
		return r.unary(args[0], args[1])
	case len(args) == 3 && comparisons[args[1]] != nil:
		return compare(args[0], args[1], args[2])
	}
	return false, fmt.Errorf("cannot tell what [ %s ] means: put its variables in quotes, and use && and || between tests", strings.Join(args, " "))
}

var comparisons = map[string]func(order int) bool{
	"=":   func(order int) bool { return order == 0 },
	"==":  func(order int) bool { return order == 0 },
	"!=":  func(order int) bool { return order != 0 },
	"-eq": func(order int) bool { return order == 0 },
	"-ne": func(order int) bool { return order != 0 },
	"-lt": func(order int) bool { return order < 0 },
	"-le": func(order int) bool { return order <= 0 },
	"-gt": func(order int) bool { return order > 0 },
	"-ge": func(order int) bool { return order >= 0 },
}

func compare(left, op, right string) (bool, error) {
	if !strings.HasPrefix(op, "-") {
		return comparisons[op](strings.Compare(left, right)), nil
	}
	a, errLeft := strconv.Atoi(strings.TrimSpace(left))
	b, errRight := strconv.Atoi(strings.TrimSpace(right))
	if errLeft != nil || errRight != nil {
		return false, fmt.Errorf("%s compares whole numbers, and is given %q and %q: use = for other values", op, left, right)
	}
	return comparisons[op](cmp.Compare(a, b)), nil
}

func (r *reader) unary(op, operand string) (bool, error) {
	switch op {
	case "-z":
		return operand == "", nil
	case "-n":
		return operand != "", nil
	case "-v":
		if v := r.lookup(operand); !v.late && syntax.ValidName(operand) {
			return v.IsSet(), nil
		}
	case "-e", "-f", "-d", "-s":
		if r.filesAreKnown() && !slices.ContainsFunc(r.steps, isMkdir) {
			return operand != "" && fileIs(op, r.resolve(operand)), nil
		}
	}
	return false, errLate
}

func fileIs(op, path string) bool {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return false
	case op == "-f":
		return info.Mode().IsRegular()
	case op == "-d":
		return info.IsDir()
	}
	return op == "-e" || info.Size() > 0
}

func (r *reader) doubleBrackets(expression syntax.TestExpr) (bool, error) {
	switch e := expression.(type) {
	case *syntax.ParenTest:
		return r.doubleBrackets(e.X)
	case *syntax.Word:
		value, err := r.knownText(expand.Literal, e)
		return value != "", err
	case *syntax.UnaryTest:
		word, isWord := e.X.(*syntax.Word)
		if e.Op == syntax.TsNot || !isWord {
			holds, err := r.doubleBrackets(e.X)
			return !holds, err
		}
		operand, err := r.knownText(expand.Literal, word)
		if err != nil {
			return false, err
		}
		return r.unary(e.Op.String(), operand)
	case *syntax.BinaryTest:
		return r.binaryTest(e)
	}
	return false, errLate
}

func (r *reader) binaryTest(e *syntax.BinaryTest) (bool, error) {
	if e.Op == syntax.AndTest || e.Op == syntax.OrTest {
		left, err := r.doubleBrackets(e.X)
		if err != nil || left == (e.Op == syntax.OrTest) {
			return left, err
		}
		return r.doubleBrackets(e.Y)
	}
	op := e.Op.String()
	left, leftIsWord := e.X.(*syntax.Word)
	right, rightIsWord := e.Y.(*syntax.Word)
	if !leftIsWord || !rightIsWord || comparisons[op] == nil {
		return false, errLate
	}
	if strings.HasPrefix(op, "-") {
		a, errLeft := r.arithmetic(left)
		b, errRight := r.arithmetic(right)
		return comparisons[op](cmp.Compare(a, b)), cmp.Or(errLeft, errRight)
	}
	subject, err := r.knownText(expand.Literal, left)
	if err != nil {
		return false, err
	}
	matches, err := r.matches(subject, right)
	return matches != (op == "!="), err
}
