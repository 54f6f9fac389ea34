package sweep

import (
	"encoding/csv"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// Each of these makes a file named marker, if a shell evaluates it in the right way.
var markerValues = []string{
	"x[$(touch marker)]", "$(touch marker)", "a; touch marker", "'; touch marker; '", `"; touch marker; "`, "`touch marker`",
	"($(touch marker))", "a\ntouch marker\n", "-vx[$(touch marker)]", "-v x[$(>marker)]", `\'$(touch marker)`,
}

var safeScripts = []string{
	"ls {p}", `ls "--x={p}" '{p}'`, "echo {p} > log", "ls > {p}.log", `printf '%s\n' {p}`, `printf "x {p}"`, "cd {p}", "cat <<< {p}",
	`v={p}; ls "$v" $v "${v:-x}"`, "V={p} ls", "export V={p}; ls", `export "V={p}"`, "env V={p} ls", `a=({p} b); ls "${a[@]}" "${a[0]}"`,
	`for v in {p}; do ls "$v"; done`, "case {p} in {p}) ls;; esac", "[[ {p} == a* && -f {p} ]]", "[ {p} -gt 1 ]", `[ -f {p} ] || ls`,
	`f() { local v="$1"; ls "$v"; }; f {p}`, `ls "$(echo {p})"`, "cat <(echo {p})", `set -- {p}; ls "$@"`, "exec ls {p}", "command ls {p}", "time ls {p}",
	"for i in 1 2; do ls {p} $((i+1)) 2>&1 | tee log; done", `eval "$(echo true)"; V={p} ls {p} > log`, `v={p}; ls "$v"; echo $((1+2))`,
	"$LISTER {p}", `L="ls -l"; $L {p}`, `"$UNSET/bin/ls" {p}`, "source /dev/null; ls {p}", "bash none.sh {p}", `sh -c 'ls "$1"' sh {p}`,
	"command eval 'ls {p}'", "$SHELL -c 'ls {p}'", "trap 'ls {p}' EXIT", `bash -c "cd $HOME; ls {p}"`, "ls {p} & wait $!",
	`for lr in {p}; do ls --lr "$lr" $((i+1)); done`, `eval "$(echo true)"; export TAG={p}; echo "$TAG"`, "bash none.sh {p} $((i+1))",
}

var evaluatingScripts = []string{
	"[[ {p} -gt 1 ]]", "a[{p}]=1", "declare -i n={p}", "declare -i n; n={p}", "command eval {p}", "builtin eval echo {p}", "$SHELL -c {p}",
	"trap {p} EXIT", "trap -- 'echo {p}' EXIT", "let {p}", "(( {p} ))", "echo $[{p}]", "[[ -v {p} ]]", "test -v {p}", "[ {p} {p} ]", "a=([{p}]=1)",
	"printf -v {p} x", "printf {p} x", "read {p} <<< 1", "x=(1); unset {p}", "declare {p}=1", "declare -a a={p}", "a=(); declare a={p}", "declare -n r={p}; echo $r",
	"echo >&{p}", "RANDOM={p}", "OPTIND={p}", "PS4={p}; set -x; :", "BASH_ENV={p} bash -c :", "env BASH_ENV={p} bash -c :", "compgen -W {p}",
	"mapfile -C {p} -c 1 <<< 1", "e=eval; $e {p}", "for e in eval; do $e {p}; done", `\eval {p}`, "{eval,} {p}", "$(echo eval) {p}", "s=$(echo sh); nice $s -c {p}",
	"echo {p} | sh", "sh <<< {p}", ". <(echo {p})", "echo {p} > f; . ./f", "echo {p} > f; sh f", "echo $(( $(echo {p}) ))", ": {p}; echo $(($_))",
	`f() { eval "$1"; }; f {p}`, `bash -c 'echo $(($1))' sh {p}`, "echo {p} | { read v; echo $((v)); }", "sleep 0 & wait -n -p {p}", "[[ {p} =~ .* ]]; ((BASH_REMATCH))",
	"shopt -s expand_aliases; alias e=eval\ne {p}", "cat <<E\n{p}\nE", "echo ${u:-{p}}", "echo `echo {p}`", "ls @({p})", "for RANDOM in {p}; do :; done",
}

// These keep a value in v, and those evaluate v.
var (
	keepers    = []string{"v={p}", "export v={p}", "read -r v <<< {p}", "v=$(echo {p})", "for v in {p}; do :; done", "set -- {p}; v=$1", "v=({p})"}
	evaluators = []string{
		"echo $((v))", "[[ $v -eq 1 ]]", "[[ v -eq 1 ]]", "a[v]=1", `eval "$v"`, `eval "echo $v"`, `sh -c "$v"`, "echo ${!v}", "echo ${v@P}", "echo ${HOME:v}",
		"echo ${a[$v]}", "[ $v ]", `printf "$v" x`, "let v", "builtin let v", "declare -i n=v", `echo >&"$v"`, `trap "$v" EXIT`, "RANDOM=v", `read "$v"`,
		"for ((i=v; 0; )); do :; done", `echo "$v" | bash`, `declare "$v=1"`, `declare -a "a=$v"`, `w=$v; ((w))`, "w=v; ((w))", "((--v))",
		`echo "$v" > f; . ./f`, `echo $(( $(printenv v) ))`, `s=$(echo sh); nice $s -c "$v"`, `env BASH_ENV="$v" bash /dev/null`,
	}
)

// sweepIn runs a script with one value in real Bash, and reports whether the sweep was accepted.
func sweepIn(t *testing.T, script, value string) (accepted bool) {
	t.Helper()
	var table strings.Builder
	_ = csv.NewWriter(&table).WriteAll([][]string{{"p", "row"}, {value, "r"}})
	c := job.Context{Env: job.Words{"SHELL=bash", "PATH=" + os.Getenv("PATH"), "HOME=/no/home", "LISTER=ls -l"}}
	request := Request{Command: []string{script}, Flags: map[string]string{"shell": "true"}, Table: tableOf(table.String())}
	submission, _, err := Expand(request, c, time.Now())
	if err != nil {
		return false
	}
	folder := t.TempDir()
	cmd := exec.Command("bash", "-c", submission.Specs[0].Command[0])
	cmd.Dir = folder
	cmd.Env = c.Env
	_, _ = cmd.CombinedOutput() // most fail, and only the marker matters
	if _, err := os.Stat(filepath.Join(folder, "marker")); err == nil {
		t.Errorf("%q ran as code in %q, which became %q", value, script, cmd.Args[2])
	}
	return true
}

func TestSafePlacesTakeAnyValue(t *testing.T) {
	t.Parallel()
	for i, script := range safeScripts {
		if value := markerValues[i%len(markerValues)]; !sweepIn(t, script, value) {
			t.Errorf("%q was refused in %q", value, script)
		}
	}
}

func TestNumbersGoAnywhere(t *testing.T) {
	t.Parallel()
	for _, script := range evaluatingScripts {
		if _, _, err := expand(Request{Command: []string{script}, Flags: map[string]string{"shell": "true"}, Params: []string{"p=1,2"}}); err != nil {
			t.Errorf("%q: %v", script, err)
		}
	}
}

func TestAValueCannotChooseAProgramThatRunsAnother(t *testing.T) {
	t.Parallel()
	for command, params := range map[string]string{"{a} {b}": "a=eval", "{a} -c {b}": "a=/bin/sh", "bash {a} {b}": "a=-c", "nice {a} -c {b}": "a=sh"} {
		request := Request{Command: []string{command}, Flags: map[string]string{"shell": "true"}, Params: []string{params, "b=x y"}}
		if got, _, err := expand(request); err == nil {
			t.Errorf("%s was accepted", got)
		}
		request.Params[0] = "a=./train"
		if _, _, err := expand(request); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestAValueCannotNameAnother(t *testing.T) {
	t.Parallel()
	for _, script := range []string{": {q}; (( {p} ))", "v={q}; (( {p} ))"} {
		request := Request{Command: []string{script}, Flags: map[string]string{"shell": "true"}, Params: []string{"p=1+_", "q=" + markerValues[0]}}
		if got, _, err := expand(request); err == nil {
			t.Errorf("%s was accepted", got)
		}
	}
}

func TestNoValueRunsAsCode(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for _, script := range evaluatingScripts {
		for _, value := range markerValues {
			sweepIn(t, script, value)
		}
	}
	for _, evaluator := range evaluators {
		for _, keeper := range keepers {
			sweepIn(t, keeper+"; "+evaluator, markerValues[0])
			sweepIn(t, keeper+"; "+evaluator, pick(markerValues))
		}
	}
	rounds := 150
	if os.Getenv("COTENANT_LONG") != "" {
		rounds = 10_000
	}
	wrappers := []string{"%s", "(%s\n)", "if true; then %s\nfi", "g() { %s\n}; g", "w=$(%s\n)", "eval %q", "bash -c %q", "$SHELL -c %q", "trap %q EXIT", "command eval %q"}
	for range rounds {
		script := pick([]string{pick(safeScripts), pick(evaluatingScripts), pick(keepers), pick(safeScripts) + "\n" + pick(evaluators)})
		for range random.IntN(3) {
			quoted := text.Command([]string{script})
			script = strings.NewReplacer("%s", script, "%q", quoted).Replace(pick(wrappers))
		}
		sweepIn(t, script, pick(markerValues))
	}
}
