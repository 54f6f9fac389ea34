package script

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"cotenant/internal/job"
)

// outline gives each job's name, its GPUs, and the jobs that it waits for: ! before those that must succeed, ~ before the others.
func outline(jobs []Job) string {
	var parts []string
	for _, j := range jobs {
		part := j.Name
		if j.FilesOnly {
			part += "@none"
		}
		if j.GPUs.Known {
			part += "@" + j.GPUs.Value
		}
		for _, i := range j.Waits.After {
			part += "!" + jobs[i].Name
		}
		for _, i := range j.Waits.AfterAny {
			part += "~" + jobs[i].Name
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func checkOutlines(t *testing.T, options Options, cases map[string]string) {
	t.Helper()
	p := newPlace(t, t.TempDir())
	for script, want := range cases {
		jobs, err := p.read(script, options)
		if got := outline(jobs); err != nil || got != want {
			t.Errorf("%s\ngot %s, %v\nwant %s", script, got, err, want)
		}
	}
}

func TestOrder(t *testing.T) {
	checkOutlines(t, Options{}, map[string]string{
		"a; b; c":                             "a b~a c~b",
		"set -e; a; b; c":                     "a b!a c!b",
		"a; b & c & d; wait; e":               "a b~a c~a d~a e~b~c~d",
		"a & b & wait; c & d & wait; e":       "a b c~a~b d~a~b e~c~d",
		"set -e; a; b & c & wait; d":          "a b!a c!a d!a~b~c",
		"a & p=$!; b & wait $p; c":            "a b c~a",
		"set -e; a & p=$!; b; wait $p; c":     "a b c!a!b",
		"(a; b) & (c; d) & wait; e":           "a b~a c d~c e~b~d",
		"set -e; a; b || true; c":             "a b!a c!a~b",
		"a || exit; b":                        "a b!a",
		"f() { a; b; }; f & f & wait":         "a b~a a b~a",
		"./test & tail -f log":                "test",
		"(a &); b":                            "a b",
		"a; rm x; echo > y; echo z; sleep 1":  "a rm@none~a echo@none~rm",
		"for p in a b; do $p & wait $!; done": "a b~a",
	})
}

func TestAFileIsNotRewrittenBeforeItIsRead(t *testing.T) {
	checkOutlines(t, Options{}, map[string]string{
		"for i in 1 2; do echo $i > c; a c & sleep 9; done":    "echo@none a~echo echo@none~a a~echo",
		"for i in 1 2; do sed -i s/x/$i/ c; a & sleep 9; done": "sed@none a~sed sed@none~a a~sed",
		"for i in 1 2; do cp base c$i; a c$i & sleep 9; done":  "cp@none a~cp cp@none~cp a~cp",
		"for i in 1 2; do echo $i >> log; a & sleep 9; done":   "echo@none a~echo echo@none~echo a~echo",
	})
}

func TestATestThatDoesNotHoldIsNoFailure(t *testing.T) {
	checkAgainstBash(t, t.TempDir(), `#!/bin/bash
set -e
show 1
[ -f absent ] && show 2
[[ -f list ]] && [ ! -d a ] && show 3 && echo done
[ -f absent ] && echo found
grep -q p list && show 4
[ -f list ] && show fail
show 5`)
}

func TestAnyOrderKeepsFileCommandsInPlace(t *testing.T) {
	checkOutlines(t, Options{AnyOrder: true}, map[string]string{
		"a; b & wait; c":            "a b c",
		"rm x; a; b; cp y z; c":     "rm@none a~rm b~rm cp@none~rm~a~b c~cp",
		"set -e; a; b; rm x; c; d":  "a b rm@none!a!b c!rm d!rm",
		"a & echo >> log; b & wait": "a echo@none b~echo",
	})
}

func TestVisibleDevices(t *testing.T) {
	checkOutlines(t, Options{}, map[string]string{
		"for g in 0 1; do CUDA_VISIBLE_DEVICES=$g nohup a.py > log & done": "a.py@0 a.py@1",
		"export CUDA_VISIBLE_DEVICES=2,3; a & rm x & b | tee log &":        "a@2,3 rm@none b@2,3",
		"CUDA_VISIBLE_DEVICES=1; a & env CUDA_VISIBLE_DEVICES=0 b.py":      "a b.py@0",
		"export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0}; a":        "a",
		"a; if [ -f x ]; then CUDA_VISIBLE_DEVICES=1 b; fi":                "a b@1~a",
	})
	jobs, err := newPlace(t, t.TempDir()).read("export CUDA_VISIBLE_DEVICES=1\na $CUDA_VISIBLE_DEVICES $COTENANT_JOB_ID $(date)", Options{})
	if err != nil || jobs[0].Command[0] != "a $CUDA_VISIBLE_DEVICES $COTENANT_JOB_ID $(date)" {
		t.Errorf("the job's own values were not left to it: %+v, %v", jobs, err)
	}
}

func TestCostGrowsWithTheJobs(t *testing.T) {
	const n = 500
	p := newPlace(t, t.TempDir())
	for _, script := range []string{
		"for i in {1..%[1]d}; do a & done; wait; for i in {1..%[1]d}; do b & done",
		"set -e; for i in {1..%[1]d}; do a & p+=($!); done; for i in ${p[@]}; do wait $i; done; set +e; for i in {1..%[1]d}; do b; done",
		"for i in {1..%d}; do mkdir -p $i; cd $i; export E=$i; t=$(date); a $t & cd ..; done",
	} {
		jobs, err := p.read(fmt.Sprintf(script, n), Options{})
		pairs := 0
		for _, j := range jobs {
			pairs += len(j.Waits.After) + len(j.Waits.AfterAny)
			if len(j.Command[0]) > 400 {
				t.Fatalf("%s: a job grew to %s", script, j.Command[0])
			}
		}
		if err != nil || len(jobs) < n || len(jobs) > 2*n+1 || pairs > 8*n {
			t.Errorf("%s: %d jobs, %d pairs, %v", script, len(jobs), pairs, err)
		}
	}
}

func TestALoopPastTheLimitIsRefusedAtOnce(t *testing.T) {
	p := newPlace(t, t.TempDir())
	for _, script := range []string{
		"while true; do a; sleep 1; done",
		"n=200000; for ((i = 0; i < n; i++)); do a $i & done",
		"f() { a $1 | tee log; }; for i in {1..99}; do for j in {1..99}; do for k in $(seq 99); do f $k; done; done; done",
	} {
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = p.read(script, Options{}) })
		if !errors.Is(err, errTooManyJobs) || allocations > job.MaxSubmission {
			t.Errorf("%s: %v, after %.0f allocations", script, err, allocations)
		}
	}
	for script, want := range map[string]int{
		"while true; do a; ((++n == 9)) && break; done":                          9,
		"for ((i = 0; i < 200000; i++)); do a; i=$((i * 2)); done":               18,
		"n=400; for i in {1..400}; do for j in $(seq $n); do a; done; n=0; done": 400,
	} {
		jobs, err := p.read(script, Options{})
		if err != nil || len(jobs) != want {
			t.Errorf("%s: %d jobs, %v", script, len(jobs), err)
		}
	}
}

func TestWhatCannotBeKnownIsRefusedAtItsLine(t *testing.T) {
	p := newPlace(t, t.TempDir())
	for line, want := range map[string]string{
		"for f in $(ls); do b; done":                "not known without running",
		"for f in a/*.yaml; do b; done":             "earlier jobs",
		"case $(hostname) in x) b;; esac":           "not known without running",
		"if [ $? -ne 0 ]; then exit 1; fi":          "|| exit",
		"rc=$?":                                     "|| exit",
		"b && cd a":                                 "how a job ends",
		"while [ $(jobs | wc -l) = 4 ]; do :; done": "the queue does that",
		"b & wait -n":                               "the queue does that",
		"t=$(mktemp); b $t; c $t":                   "worked out once",
		"r=$(b); echo $r":                           "would never run",
		"b & echo $! > pid":                         "cotenant cancel",
		"b $1":                                      "give them after --",
		"b $SLURM_ARRAY_TASK_ID":                    "only Slurm",
		"set -u; b $NONE":                           "unbound",
		"set -e; ((0))":                             "would stop here",
		"source written.sh":                         "bash FILE",
		"exit 3":                                    "status 3",
		"read x":                                    "nobody",
		"exec > log":                                "--output",
		"trap 'rm x' EXIT":                          "last lines",
		"CUDA_VISIBLE_DEVICES=$(pick) b":            "--any-gpu",
		"ls | while read f; do b $f; done":          "loop in a pipeline",
		"{ b & c & } > log":                         "its own",
		"f() { f; }; f":                             "recursion",
		"x=a; while :; do x=$x$x; done":             "longer than",
		"--lr 1":                                    "backslash",
		"b 'open":                                   "could not read",
	} {
		_, err := p.read("a\n\n"+line+"\n", Options{})
		if err == nil || !strings.HasPrefix(err.Error(), "3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestWhichLinesMakeAScript(t *testing.T) {
	for _, line := range []string{
		"cd x", "A=1", "a=(1 2)", "export A", "set -e", ". env", "conda activate x", "mkdir -p x", "wait", "cd x || exit 1", "cd x && source y",
		"for i in 1; do", "for i in 1", "if a; then", "f() {", "f()", "(", "a &&", "a |", "a <<EOF", "a 'open", "case $x in",
	} {
		if !Marks(line) {
			t.Errorf("%s does not", line)
		}
	}
	for _, line := range []string{"a", "A=1 a", "cd x && a", "a &", "a & b & wait", "for i in 1 2; do a; done", "mkdir x", "a <<< x", "a $((1<<2))"} {
		if Marks(line) {
			t.Errorf("%s does", line)
		}
	}
}

func TestSbatchLinesBecomeFlags(t *testing.T) {
	got := SbatchRemark("#!/bin/bash\n#SBATCH --gres=gpu:a100:2 -c4 # two\n#SBATCH -t 1-12:00\n#SBATCH --mem 32G\n#SBATCH -p long\n##SBATCH -J off\n")
	if want := "the same: --gpus 2 --cpus 4 --time-limit 1d12h --ram 32G; no flag stands for -p"; !strings.HasSuffix(got, want) {
		t.Errorf("got %s", got)
	}
}

func FuzzScript(f *testing.F) {
	for _, seed := range []string{"for i in {1..3}; do a $i $(b) & done; wait", "f() { local a=($@); b ${a[1]} <<E\n$1\nE\n}; f 1 || exit", "()l"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if strings.ContainsAny(script, "*?") {
			return // a pattern could walk the whole disk
		}
		result, _ := Read(script, Options{Context: job.Context{Dir: "/nonexistent"}})
		submission := job.Submission{Specs: make([]job.Spec, len(result.Jobs))}
		for _, j := range result.Jobs {
			submission.Waits = append(submission.Waits, j.Waits)
		}
		if !submission.WaitsAreInOrder() {
			t.Errorf("%q: %+v", script, submission.Waits)
		}
	})
}
