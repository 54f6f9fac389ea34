package script

import (
	"io"
	"math/big"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// substitute works out a $(…) whose output follows from its words. Any other is late.
func (r *reader) substitute(out io.Writer, substitution *syntax.CmdSubst) error {
	dir := r.dir
	defer func() { r.dir = dir }()
	var chain []link
	for _, s := range substitution.Stmts {
		chain = append(chain, flatten(s)...)
	}
	for _, l := range chain {
		call, ok := l.statement.Cmd.(*syntax.CallExpr)
		s := l.statement
		if !ok || l.op == syntax.OrStmt || len(call.Assigns) > 0 || s.Background || r.changesVariables(call) {
			return r.markLate()
		}
		var argv []string
		for _, word := range call.Args {
			values, err := r.expandWord(word, r.expansion.eager)
			if err != nil {
				return r.markLate()
			}
			argv = append(argv, values...)
		}
		if len(argv) == 0 || r.functions[argv[0]] != nil || (len(s.Redirs) > 0 && argv[0] != "cd") {
			return r.markLate()
		}
		output, known := r.output(argv[0], argv[1:])
		if !known {
			return r.markLate()
		}
		if err := r.spend(len(output)); err != nil {
			return err
		}
		if _, err := io.WriteString(out, output); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) changesVariables(call *syntax.CallExpr) bool {
	return slices.ContainsFunc(call.Args, func(word *syntax.Word) bool { return r.changesShell(word) })
}

// output gives what a command would print.
func (r *reader) output(program string, args []string) (output string, known bool) {
	if len(args) > 0 && (args[0] == "--" || (program == "readlink" && args[0] == "-f")) {
		args = args[1:]
	} else if program == "readlink" {
		return "", false
	}
	switch program {
	case "seq":
		return sequence(args)
	case "expr":
		return calculate(args)
	case "printf":
		return format(args)
	case "date":
		// Only here does bash's clock agree with ours.
		if r.expansion.eager && len(r.result.Jobs) == 0 && r.loops == 0 && r.depth == 0 && len(args) == 1 {
			return date(args[0], r.Now)
		}
		return "", false
	}
	if len(args) > 0 && (args[0] == "" || args[0][0] == '-') {
		return "", false
	}
	if program == "echo" {
		return strings.Join(args, " ") + "\n", true
	}
	return r.pathOutput(program, args)
}

func (r *reader) pathOutput(program string, args []string) (output string, known bool) {
	seesFiles := r.expansion.eager && r.filesAreKnown()
	switch {
	case program == "basename" && len(args) == 1:
		return filepath.Base(args[0]) + "\n", true
	case program == "basename" && len(args) == 2 && filepath.Base(args[0]) != args[1]:
		return strings.TrimSuffix(filepath.Base(args[0]), args[1]) + "\n", true
	case program == "dirname" && len(args) == 1:
		return dirname(args[0]) + "\n", true
	case r.dir == "":
	case program == "pwd" && len(args) == 0:
		return r.dir + "\n", true
	case program == "cd" && len(args) == 1:
		r.dir = joinDirs(r.dir, args[0])
		return "", fileIs("-d", r.dir)
	case (program == "realpath" || program == "readlink") && len(args) == 1:
		path, err := filepath.EvalSymlinks(r.resolve(args[0]))
		return path + "\n", err == nil && (seesFiles || args[0] == r.Name)
	case program == "cat" && len(args) == 1 && seesFiles:
		content, err := readFile(r.resolve(args[0]))
		return content, err == nil
	}
	return "", false
}

// dirname does not clean its result, as filepath.Dir does.
func dirname(path string) string {
	dir, _ := filepath.Split(strings.TrimRight(path, "/"))
	switch trimmed := strings.TrimRight(dir, "/"); {
	case trimmed != "":
		return trimmed
	case path[0] == '/':
		return "/"
	}
	return "."
}

var decimal = text.Pattern(`^-?\d{1,15}(\.\d{1,9})?$`)

// sequence is seq. Past ten times a script's jobs it stops, since such a loop is refused in any case.
func sequence(args []string) (string, bool) {
	padded := len(args) > 0 && args[0] == "-w"
	if padded {
		args = args[1:]
	}
	switch len(args) {
	case 1:
		args = []string{"1", "1", args[0]}
	case 2:
		args = []string{args[0], "1", args[1]}
	}
	if len(args) != 3 || slices.ContainsFunc(args, func(arg string) bool { return !decimal().MatchString(arg) }) {
		return "", false
	}
	if padded && strings.ContainsAny(strings.Join(args, ""), "-.") {
		return "", false
	}
	value, _ := new(big.Rat).SetString(withoutLeadingZeros(args[0]))
	increment, _ := new(big.Rat).SetString(withoutLeadingZeros(args[1]))
	last, _ := new(big.Rat).SetString(withoutLeadingZeros(args[2]))
	if increment.Sign() == 0 {
		return "", false
	}
	count := new(big.Rat).Sub(last, value)
	if count.Quo(count, increment).Cmp(big.NewRat(10*job.MaxSubmission, 1)) > 0 {
		return "", false
	}
	var out strings.Builder
	for ; value.Cmp(last) != increment.Sign(); value.Add(value, increment) {
		number := value.FloatString(max(decimals(args[0]), decimals(args[1])))
		if padded {
			out.WriteString(strings.Repeat("0", max(len(args[0]), len(args[2]), len(number))-len(number)))
		}
		out.WriteString(number + "\n")
	}
	return out.String(), true
}

// withoutLeadingZeros keeps a number from being read as octal.
func withoutLeadingZeros(number string) string {
	if n, err := strconv.Atoi(number); err == nil {
		return strconv.Itoa(n)
	}
	return number
}

func decimals(number string) int {
	_, fraction, _ := strings.Cut(number, ".")
	return len(fraction)
}

// calculate is expr, with one operator.
func calculate(args []string) (string, bool) {
	if len(args) != 3 {
		return "", false
	}
	a, errLeft := strconv.ParseInt(args[0], 10, 32)
	b, errRight := strconv.ParseInt(args[2], 10, 32)
	if errLeft != nil || errRight != nil {
		return "", false
	}
	results := map[string]int64{"+": a + b, "-": a - b, "*": a * b}
	if b != 0 {
		results["/"] = a / b
		results["%"] = a % b
	}
	result, defined := results[args[1]]
	return strconv.FormatInt(result, 10) + "\n", defined
}

func format(args []string) (string, bool) {
	if len(args) < 2 || strings.HasPrefix(args[0], "-") {
		return "", false
	}
	output, used, err := expand.Format(nil, args[0], args[1:])
	return output, err == nil && used == len(args)-1
}

var dateLayouts = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'H': "15", 'M': "04", 'S': "05", 'F': time.DateOnly, 'T': time.TimeOnly,
}

func date(arg string, now time.Time) (string, bool) {
	layout, isFormat := strings.CutPrefix(arg, "+")
	pieces := strings.Split(layout, "%")
	output := pieces[0]
	for _, piece := range pieces[1:] {
		switch {
		case strings.HasPrefix(piece, "s"):
			output += strconv.FormatInt(now.Unix(), 10) + piece[1:]
		case piece != "" && dateLayouts[piece[0]] != "":
			output += now.Format(dateLayouts[piece[0]]) + piece[1:]
		default:
			return "", false
		}
	}
	return output + "\n", isFormat
}
