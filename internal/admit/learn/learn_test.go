package learn

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

func kindOf(t testing.TB, c job.Context, line string) job.Kind {
	t.Helper()
	spec := job.NewSpec()
	if err := spec.SetLine(line, c); err != nil {
		t.Fatal(err)
	}
	return NewClassifier(c).Kind(spec, nil)
}

func put(t testing.TB, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestWhichArgumentsMatter(t *testing.T) {
	c := job.Context{Dir: job.Path(t.TempDir())}
	for pattern, alike := range map[string]bool{
		"t --seed %s": true, "t --lr=%s": true, "t optim.learning_rate=%s": true, "t +seed=%s": true, "SEED=%s t": true,
		"t --output_dir runs/%s --bs 8": true, "t --wandb-name %s": true, "t > %s.log 2>&1": true, "t | tee %s.log": true,
		"t --batch-size %s": false, "t -b %s": false, "t data.batch_size=%s": false, "t %s": false, "t --unheard-of %s": false,
		"t model.name=%s": false, "t --output-dim %s": false, "t --log bs=%s": false, "t --log --bs %s": false, "BS=%s t": false,
		"for b in %s; do t $b; done": false, "t < %s.txt": false, "t --seed 1;u%s": false, "sh -c 'seed=1; t %s'": false,
		"sh -c 'seed=1 t %s'": false, "sh -c 't --bs %s --x.seed=1'": false,
	} {
		a := kindOf(t, c, fmt.Sprintf(pattern, "32"))
		b := kindOf(t, c, fmt.Sprintf(pattern, "6.4e-1"))
		if (a.Memory == b.Memory) != alike {
			t.Errorf("%s: alike is %t", pattern, !alike)
		}
		if a.Failure != b.Failure {
			t.Errorf("%s: numbers changed the kind of failure", pattern)
		}
	}
	if kindOf(t, c, "python a.py").Failure == kindOf(t, c, "python b.py").Failure {
		t.Error("two scripts would fail alike")
	}
	here := kindOf(t, c, "t")
	there := kindOf(t, job.Context{Dir: "/elsewhere"}, "t")
	if here.Memory == there.Memory || here.Failure == there.Failure {
		t.Error("the folder does not count")
	}
}

func TestAnEditedBatchSizeIsANewKind(t *testing.T) {
	for _, test := range []struct {
		line, script, edited string
		alike                bool
	}{
		{"python train.py", "", "train.py", false},
		{"python train.py --config=a.json", "", "a.json", false},
		{"cd sub && python x.py", "", "sub/x.py", false},
		{"python -m pkg.fit", "", "pkg/fit.py", false},
		{"./fit", "", "fit", false},
		{"python train.py", "import os, settings", "settings.py", false},
		{"python train.py", "from pkg import sizes", "pkg/sizes.py", false},
		{"python train.py", `open("etc/a.yaml")`, "etc/a.yaml", false},
		{"python train.py", `@hydra.main(config_path="conf", config_name="a")`, "conf/data/b.yaml", false},
		{"python train.py", `@hydra.main(config_path=".")`, "outputs/1/b.yaml", true},
		{"python train.py", `open("metrics.json", "w")`, "metrics.json", true},
		{"python train.py --out result.json", "", "result.json", true},
	} {
		dir := t.TempDir()
		c := job.Context{Dir: job.Path(dir)}
		put(t, dir, "train.py", test.script)
		put(t, dir, test.edited, "batch = 32")
		before := kindOf(t, c, test.line)
		put(t, dir, test.edited, "batch = 64")
		if alike := kindOf(t, c, test.line) == before; alike != test.alike {
			t.Errorf("%+v: alike is %t", test, alike)
		}
	}
}

func TestWhichVariablesMatter(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "run.sh", "python t.py $FROM_SCRIPT $SEED")
	for name, alike := range map[string]bool{
		"BATCH_SIZE": false, "FROM_SCRIPT": false, "FROM_LINE": false, "VIRTUAL_ENV": false,
		"SEED": true, "HISTSIZE": true, "SSH_TTY": true, "FROM": true, "HF_TOKEN": true,
	} {
		with := func(value string) job.Kind {
			return kindOf(t, job.Context{Dir: job.Path(dir), Env: job.Words{name + "=" + value}}, "sh run.sh ${FROM_LINE}")
		}
		if (with("1") == with("2")) != alike {
			t.Errorf("%s: alike is %t", name, !alike)
		}
	}
}

func TestAPipeIsNotRead(t *testing.T) {
	dir := t.TempDir()
	c := job.Context{Dir: job.Path(dir)}
	before := kindOf(t, c, "t a.yaml")
	if err := syscall.Mkfifo(filepath.Join(dir, "a.yaml"), 0o600); err != nil {
		t.Fatal(err)
	}
	if kindOf(t, c, "t a.yaml") != before {
		t.Error("a pipe counted as a file")
	}
}

func TestWhichParametersSplitASweep(t *testing.T) {
	c := job.Context{Dir: job.Path(t.TempDir())}
	for _, test := range []struct {
		template, name, suffix string
		alike                  bool
	}{
		{"t --dropout {p}", "p", "", true}, {"t --bs 8 --gamma {g}", "g", "", true}, {"t model=a gamma={g}", "g", "", true},
		{"t {bs}", "bs", "", false}, {"t --batch-size {x}", "x", "", false}, {"t net.numLayers={x}", "x", "", false},
		{"t --size 3 {x}", "x", "", false}, {"t {x}", "x", ".yaml", false}, {"t configs/{x}.yaml", "x", "", false},
		{"t exp/{x}.yaml", "x", "", false},
	} {
		sweep := &job.Sweep{Template: strings.Fields(test.template)}
		with := func(value string) job.Kind {
			return NewClassifier(c).Kind(job.Spec{GPUs: 1, Params: []job.Param{{Name: test.name, Value: value + test.suffix}}}, sweep)
		}
		a := with("a")
		b := with("b")
		if (a.Memory == b.Memory) != test.alike || a.Failure != b.Failure {
			t.Errorf("%+v: got %v and %v", test, a, b)
		}
	}
	spec := job.Spec{GPUs: 1, Params: []job.Param{{Name: "bs", Value: "8"}, {Name: "s", Value: "1"}}}
	inSweep := NewClassifier(c).Kind(spec, &job.Sweep{Template: strings.Fields("t --bs {bs} --seed {s}")})
	if inSweep.Memory != kindOf(t, c, "t --bs 8").Memory {
		t.Error("a sweep cannot learn from a trial run")
	}
}

func TestEstimates(t *testing.T) {
	book := NewBook(config.Paths{State: t.TempDir()})
	kind := job.Kind{Memory: "abcdef"}
	for _, step := range []struct {
		seen Observation
		from string
	}{
		{Observation{JobID: 40, Complete: true}, ""},
		{Observation{JobID: 41, Peak: config.GiB}, ""},
		{Observation{JobID: 41, Peak: 6 * config.GiB, Util: config.Known(40.0), Complete: true}, "peak 6G of job 41, plus 17%"},
		{Observation{JobID: 44, Peak: 10 * config.GiB}, "peak 10G of jobs 41 and 44, plus 17%"},
		{Observation{Peak: 2 * config.GiB, Util: config.Known(10.0), Complete: true}, "peak 10G of jobs 41, 44 and a run outside the queue, plus 17%"},
	} {
		if err := book.Record(kind, step.seen); err != nil {
			t.Fatal(err)
		}
		if got, known := book.Recall(kind); got.From != step.from || known != (step.from != "") {
			t.Fatalf("after %+v: got %+v", step.seen, got)
		}
	}
	if got, _ := book.Recall(kind); got.Claim != 11984*config.MiB || got.Util != config.Known(40.0) {
		t.Errorf("got %+v", got)
	}
	put(t, book.dir, "ab/cdef", `{"version": 1, "founded": tr`)
	if got, known := book.Recall(kind); known {
		t.Errorf("a damaged record taught %+v", got)
	}
}

func TestTheBookForgetsItsOldestKinds(t *testing.T) {
	book := NewBook(config.Paths{State: t.TempDir()})
	kind := func(i int) job.Kind { return job.Kind{Memory: "ab" + strconv.Itoa(i)} }
	for i := range 2 * kindsPerFolder {
		if err := book.Record(kind(i), Observation{Peak: config.GiB, Complete: true}); err != nil {
			t.Fatal(err)
		}
		path, _ := book.path(kind(i))
		if err := os.Chtimes(path, time.Time{}, time.Unix(int64(i+1), 0)); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 2 * kindsPerFolder {
		if _, known := book.Recall(kind(i)); known != (i >= kindsPerFolder) {
			t.Errorf("kind %d: known is %t", i, known)
		}
	}
}

func FuzzPage(f *testing.F) {
	f.Add([]byte(`{"version":1,"founded":true,"highest":[{"job_id":1,"peak_bytes":9223372036854775807}]}`))
	f.Add([]byte(`{"version":1,"founded":true,"highest":[{"peak_bytes":5}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if estimate, known := parseRecord(data).estimate(); known && estimate.Claim <= estimate.Peak {
			t.Errorf("got %+v", estimate)
		}
	})
}

func FuzzKind(f *testing.F) {
	f.Add("python t.py --seed 1 a.b=2 > x", "from . import a\nconfig_path='c'")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, line, script string) {
		references(script)
		spec := job.Spec{Command: job.Words{line}, Shell: true}
		classifier := NewClassifier(job.Context{Dir: job.Path(dir)})
		if first := classifier.Kind(spec, nil); classifier.Kind(spec, nil) != first {
			t.Error("what the classifier had kept changed a job's kind")
		}
	})
}

func BenchmarkKind(b *testing.B) {
	dir := b.TempDir()
	put(b, dir, "train.py", "import torch")
	classifier := NewClassifier(job.Context{Dir: job.Path(dir), Env: os.Environ()})
	spec := job.Spec{Command: strings.Fields("python train.py --lr 1e-3 --seed 4 --bs 32"), Params: []job.Param{{Name: "seed", Value: "4"}, {Name: "bs", Value: "32"}}}
	for name, sweep := range map[string]*job.Sweep{"alone": nil, "sweep": {Template: strings.Fields("python train.py --seed {seed} --bs {bs}")}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				classifier.Kind(spec, sweep)
			}
		})
	}
}
