package script

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

func TestMain(m *testing.M) {
	checks := "40"
	if os.Getenv("COTENANT_LONG") != "" {
		checks = "2000"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The program `show` records its folder, variables, arguments and, if asked, input. It fails if its first argument is fail.
const show = `#!/bin/sh
line="$(pwd -P) E=${E-unset} F=${F-unset} V=${V-unset}"
for arg; do line="$line <$arg>"; done
[ "$1" = input ] && line="$line $(cat)"
printf '%s\n' "$line" | tee -a "$ROOT/record"
[ "$1" != fail ]
`

type failer interface {
	Fatalf(format string, args ...any)
}

// A place is a folder in which a script runs.
type place struct {
	failer
	job.Context
}

func newPlace(t failer, parent string) place {
	root, err := os.MkdirTemp(parent, "")
	if err != nil {
		t.Fatalf("%v", err)
	}
	p := place{t, job.Context{Dir: job.Path(root)}}
	p.Env = job.Words{"PATH=" + root + "/bin:" + os.Getenv("PATH"), "ROOT=" + root, "HOME=" + root, "PWD=" + root, "F=inherited"}
	for name, content := range map[string]string{
		"bin/show": show, "a/x.yaml": "", "a/y.yaml": "", "b c/z": "", "list": "p 1\nq 2 3\n",
		"settings.sh": "V=set\nLIST=(s1 s2)\n", "env.sh": "if true; then export E=from-env$V; SECRET=s3; fi\n",
	} {
		p.write(name, content)
	}
	return p
}

func (p place) write(name, content string) {
	path := p.Resolve(name)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, []byte(content), 0o700)
	}
	if err != nil {
		p.Fatalf("%v", err)
	}
}

func (p place) read(script string, options Options) ([]Job, error) {
	options.Name = "run.sh"
	options.Context = p.Context
	options.Now = time.Now()
	result, err := Read(script, options)
	return result.Jobs, err
}

func (p place) bash(args ...string) error {
	cmd := exec.Command("bash", args...)
	cmd.Dir = string(p.Dir)
	cmd.Env = p.Env
	return cmd.Run()
}

// outcome is what was recorded and the files that were written, with the root's name left out.
func (p place) outcome() string {
	var all []string
	for _, pattern := range []string{"record", "*.log", "*/*.log", "*/*/*.log"} {
		paths, _ := filepath.Glob(p.Resolve(pattern))
		for _, path := range paths {
			content, _ := os.ReadFile(path)
			lines := strings.Split(strings.ReplaceAll(string(content), string(p.Dir), ""), "\n")
			slices.Sort(lines)
			all = append(all, strings.TrimPrefix(path, string(p.Dir))+":"+strings.Join(lines, "\n"))
		}
	}
	return strings.Join(all, "\n")
}

// runJobs runs them one after another, and skips those that the queue would.
func (p place) runJobs(jobs []Job) {
	var driver strings.Builder
	for i, j := range jobs {
		for _, awaited := range j.Waits.After {
			fmt.Fprintf(&driver, `[ "$ok%d" ] && `, awaited)
		}
		assignments, argv := job.Spec{Command: j.Command, Shell: j.Shell, Bash: true}.Argv(p.Context)
		fmt.Fprintf(&driver, "env %s && ok%d=1\n", text.Command(slices.Concat(assignments, argv)), i)
	}
	p.write("driver", driver.String()+"true\n")
	if err := p.bash("driver"); err != nil {
		p.Fatalf("%v", err)
	}
}

func checkAgainstBash(t failer, parent, script string) {
	theirs := newPlace(t, parent)
	theirs.write("run.sh", script)
	_ = theirs.bash("-c", "./run.sh") // it may be meant to fail
	ours := newPlace(t, parent)
	ours.write("run.sh", script)
	jobs, err := ours.read(script, Options{})
	if err != nil {
		t.Fatalf("%s\nwas refused: %v", script, err)
	}
	ours.runJobs(jobs)
	if ours.outcome() != theirs.outcome() || theirs.outcome() == "" {
		t.Fatalf("%s\nmade %+v\n\nwhich gave %s\n\nbash gave %s", script, jobs, ours.outcome(), theirs.outcome())
	}
}

func TestHabitsGiveWhatBashRuns(t *testing.T) {
	t.Parallel()
	for i, script := range []string{
		"cd a\nexport E=a\nM=small\nshow $M 1\nM=large\nshow $M 2\nwait",
		"#!/bin/bash -e\nshow 1\nshow fail\nshow never",
		"set -euo pipefail\nshow \"$@\" 1 | cat\nshow fail || true\nshow fail | cat\nshow never",
		"set -e\nshow fail\nset +e\nshow never\nshow nor this",
		"show 1 || exit 1\nshow fail || { echo no >&2; exit 1; }\nshow never",
		"die() { echo \"$1\"; exit 1; }\n(set -e; show fail; show never)\nshow fail || die bad\nshow never",
		"set -e\nshow fail &\np=$!\nshow 2\nwait $p\nshow never",
		"set -e\nshow fail &\nwait\nshow 2",
		"cd \"$(dirname \"$0\")/a\" || exit\nD=$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\nshow $D $(basename $0 .sh) *.yaml",
		"for f in a/*.yaml $(cat list); do show $f ${f%.yaml} ${f##*/}; done",
		"for x in $(seq 0.1 0.1 0.3) $(seq -w 8 10) `seq 3 -2 -1` {01..03}; do show $x; done",
		"declare -A m=([a]=1 [b]='2 3')\nm[c]=4\nfor k in \"${!m[@]}\"; do show $k \"${m[$k]}\" \"$(echo ${m[$k]} | cat)\"; done",
		"while read -r a b; do show \"$a\" \"$b\"; done < list\nIFS=, read -ra p <<< 'x y,z'\nshow \"${p[@]}\"",
		"mapfile -t l < list\ni=0\nwhile [ $i -lt 2 ]; do show \"${l[i]}\"; i=$(expr $i + 1); done\nuntil ((i == 0)); do let i--; show $i; done",
		"V=1\nshow input <<EOF\n$V\n\n \\$x\nEOF\nshow input <<'EOF' | cat\n$V\nEOF\nshow input <<-EOF && show 2\n\t$V $(echo a | cat)\n\tEOF",
		"source settings.sh\nfor s in ${LIST[@]}; do show $s $V; done\nsource env.sh\nshow $SECRET $E\nE=mine\nshow",
		"f() { local E=$1; export E; shift; show \"$@\"; show again; }\nf 1 2 '3 4' > f.log\nV=v f 5\nshow $E",
		"echo V=new > settings.sh\nsource settings.sh\nshow $V",
		"cmd=\"show 'a b' > e.log\"\neval $cmd\nrun='show 1'\n$run 2",
		"for s in 1 2 3; do\n[ -f $s.log ] || show $s > $s.log\nif [ ! -s 1.log ]; then show never; else show else $s; fi\ndone",
		"for s in 1 2 3 4 5 6 7; do mkdir -p o/$s; show $s > o/$s/x.log & done\nwait\nmkdir -p t\nrm -r t\n[ -d t ] || show gone",
		"for s in {1..40}; do mkdir -p o/$s; done\n(mkdir -p u)\nshow > o/1/x.log\nshow > o/40/x.log\nshow > u/x.log",
		"for s in 1 2; do out=$(echo $s | tr 12 ab); mkdir -p $out; n=$(cat list | wc -l); show $n > $out/x.log; done",
		"echo start > s.log\npushd a > /dev/null\nshow \\\n  1\npopd\ncd 'b c'\ncd -\nshow ~ x=~/y\necho end >> s.log",
		"for i in 1 2 3; do for j in 1 2 3; do [[ $j == 2 ]] && continue 2; ((i == 3)) && break 2; show $i $j; done; done",
		"D=$(date +%Y)\nshow $D\nshow $D $(printf %03d 7)\nexec show last\nshow never",
		"set -a\nV=1\nset +a\nunset F\n: ${X:=5}\nE=$X V=$E$V show\ntime show\nshopt -s nullglob\nshow none*",
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			checkAgainstBash(t, t.TempDir(), script+"\n")
		})
	}
}

var (
	someWord = rapid.SampledFrom([]string{
		"1", "'a b'", `"$V"`, "$V", "${V}x", "$E", `"$F"`, `"${A[@]}"`, "${A[1]}", "${#A[@]}", "$((N * 2 + 1))", "$N", "{x,y}$N", "${U:-d e}",
		`"$(echo $V | cat)"`, "$(basename $PWD/q)", `""`, `\$V`, "'$V'", `"a\"b"`, "*.yaml", "${V/a/b}", "$1", `"$@"`, "$'t\\tt'", "--k=$V",
	})
	someValue = rapid.SampledFrom([]string{"a", "'a b'", `"$V$N"`, "$E", `""`, "$((N + 1))", `"*.yaml"`, `"it's"`, `"${A[0]}"`})
	someList  = rapid.SampledFrom([]string{"1 2", "{1..2}", "$(seq 2 2 4)", `"${A[@]}"`, `"p q" r`})
	someTest  = rapid.SampledFrom([]string{`[ "$V" = a ]`, "[[ $N -gt 1 && $V != a* ]]", "((N % 2))", `test -z "$E"`, "true", `! [ $N -le 2 ]`})
	someSetUp = rapid.SampledFrom([]string{
		"N=$((N + 1))", "unset E", "export V", `A+=("$V" z)`, "A[0]=h", `cd "$ROOT"`, `cd "$ROOT/b c"`, "mkdir -p d && cd d", "cd ~/a; cd ..",
		"echo $V", "sleep 0", "wait", ": # a comment",
	})
)

func someCommand(t *rapid.T) string {
	prefix := rapid.SampledFrom([]string{"", "", "nohup ", "E=p ", "V=$N F=$V ", "env F=e "}).Draw(t, "prefix")
	words := strings.Join(rapid.SliceOfN(someWord, 0, 3).Draw(t, "words"), rapid.SampledFrom([]string{" ", " \\\n  "}).Draw(t, "space"))
	suffix := rapid.SampledFrom([]string{"", "", " &", " >> o.log 2>&1", " 2>&1 | tee -a t.log", " && show $N"}).Draw(t, "suffix")
	return prefix + "show " + words + suffix
}

func someLines(t *rapid.T, depth int) (lines string) {
	for range rapid.IntRange(1, 3).Draw(t, "lines") {
		lines += someLine(t, depth) + "\n"
	}
	return lines
}

func someLine(t *rapid.T, depth int) string {
	kinds := []string{"command", "assign", "set-up", "for", "count", "if", "case", "subshell", "function"}
	if depth == 0 {
		kinds = kinds[:3]
	}
	switch rapid.SampledFrom(kinds).Draw(t, "kind") {
	case "assign":
		return rapid.SampledFrom([]string{"V=", "V+=", "E=", "F=", "export E="}).Draw(t, "name") + someValue.Draw(t, "value")
	case "set-up":
		return someSetUp.Draw(t, "set-up")
	case "for":
		return "for V in " + someList.Draw(t, "list") + "; do\n" + someLines(t, depth-1) + "done"
	case "count":
		return fmt.Sprintf("for ((i%[1]d = 0; i%[1]d < 2; i%[1]d++)); do\nN=$i%[1]d\n%sdone", depth, someLines(t, depth-1))
	case "if":
		return "if " + someTest.Draw(t, "test") + "; then\n" + someLines(t, depth-1) + "else\n" + someLines(t, depth-1) + "fi"
	case "case":
		return "case $V in\na*|1)\n" + someLines(t, depth-1) + ";;\n*)\n" + someLines(t, depth-1) + "esac"
	case "subshell":
		return "(\n" + someLines(t, depth-1) + "wait\n)" + rapid.SampledFrom([]string{"", " &"}).Draw(t, "background")
	case "function":
		return fmt.Sprintf("f%[1]d() {\nlocal V=$2\n%s}\nf%[1]d 'u v' w", depth, someLines(t, depth-1))
	}
	return someCommand(t)
}

func TestRandomScriptsGiveWhatBashRuns(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		script := "set -- one\nV=v N=1 A=(m 'n o')\n" + someLines(t, 2) + someLines(t, 1) + someCommand(t) + "\nwait\n"
		checkAgainstBash(t, parent, script)
	})
}
