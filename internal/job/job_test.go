package job

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func typed(t *testing.T, line string) Spec {
	t.Helper()
	spec := NewSpec()
	if err := spec.SetLine(line, Context{}); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return spec
}

func TestOnlyPlainLinesBypassTheShell(t *testing.T) {
	if got := typed(t, `python train.py --tag 'a b' "c" ""`); got.Shell || !slices.Equal(got.Command, Words{"python", "train.py", "--tag", "a b", "c", ""}) {
		t.Errorf("got %+v", got)
	}
	for _, line := range []string{"a | b", "a $X", "a *.py", "a ~/x", "a > f", "a; b", `a "$X"`, `a b\ c`, "X=1 a", "cd x", "a {1,2}"} {
		if got := typed(t, line); !got.Shell || got.Line() != line {
			t.Errorf("%s: got %+v", line, got)
		}
	}
	for _, line := range []string{"a 'open", "  # nothing"} {
		if err := new(Spec).SetLine(line, Context{}); err == nil {
			t.Errorf("%s was accepted", line)
		}
	}
}

func TestDefaultNames(t *testing.T) {
	for line, want := range map[string]string{
		"python3 -u src/train.py --token secret": "train.py", "python -m llm.eval": "llm.eval", "./a.out 3": "a.out",
		"cd x && X=1 torchrun --nproc-per-node 2 ddp.py": "ddp.py", "sh -c 'source env.sh; ./fit'": "fit", "python -c 'import x.py'": "python",
	} {
		if got, _, err := Prepare(typed(t, line), Context{}); err != nil || got.Name != want {
			t.Errorf("%s: got %q, %v; want %q", line, got.Name, err, want)
		}
	}
}

func TestCommandsThatEscapeTheirClaimAreRefused(t *testing.T) {
	specs := []Spec{{GPUs: 1, Command: Words{"A=1", "CUDA_VISIBLE_DEVICES=1", "python"}}}
	for _, line := range []string{
		"CUDA_VISIBLE_DEVICES=1 python x", "env CUDA_VISIBLE_DEVICES=1 python x", "export CUDA_VISIBLE_DEVICES=1; python x",
		"cd x && CUDA_VISIBLE_DEVICES='1' python x", "bash -lc 'CUDA_VISIBLE_DEVICES=1 python x'",
	} {
		specs = append(specs, typed(t, line))
	}
	for _, spec := range specs {
		if _, _, err := Prepare(spec, Context{}); err == nil || !strings.Contains(err.Error(), "--on 1") {
			t.Errorf("%s: got %v", spec.Line(), err)
		}
	}
	for _, line := range []string{"echo CUDA_VISIBLE_DEVICES=1", "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES%%,*} python x"} {
		if _, _, err := Prepare(typed(t, line), Context{}); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestVisibleDevicesActAsOnOutsideAJob(t *testing.T) {
	env := Words{"CUDA_VISIBLE_DEVICES=1,2"}
	if got, remarks, _ := Prepare(typed(t, "x"), Context{Env: env}); !slices.Equal(got.On, []string{"1", "2"}) || len(remarks) != 1 {
		t.Errorf("got %v, %q", got.On, remarks)
	}
	if got, _, _ := Prepare(typed(t, "x"), Context{Env: append(env, "COTENANT_GPU_UUIDS=")}); got.On != nil {
		t.Errorf("a job's own GPUs were inherited: %v", got.On)
	}
}

func TestABadFlagIsNamedAndChangesNothing(t *testing.T) {
	for _, option := range Options {
		spec := NewSpec()
		err := spec.Set(option.Name, strings.Repeat("?", MaxNameLength+1), time.Now())
		if option.Name == "output" || option.Name == "cluster" {
			continue
		}
		if err == nil || !strings.HasPrefix(err.Error(), "--"+option.Name+": ") || !reflect.DeepEqual(spec, NewSpec()) {
			t.Errorf("--%s: got %v, %+v", option.Name, err, spec)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	for _, seed := range []string{"a 'b' \"c\" $d", "export A=1; b[1]=2 c <<E\nx\nE", "caf\xe9", "sh -c 'x $(y)'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		spec := NewSpec()
		if spec.SetLine(line, Context{Env: Words{"SHELL=fish"}}) != nil {
			return
		}
		spec.Output = Path(line)
		var back Spec
		encoded, _ := json.Marshal(spec)
		if err := json.Unmarshal(encoded, &back); err != nil || !reflect.DeepEqual(back, spec) {
			t.Errorf("%q changed on its way through JSON: %+v, %v", line, back, err)
		}
		if prepared, _, err := Prepare(spec, Context{}); err == nil && prepared.Name == "" {
			t.Errorf("%q has no name", line)
		}
	})
}

func TestFlagsAreSpelledAsTheyWereGivenAndCanBeTakenBack(t *testing.T) {
	given := map[string]string{
		"on": "0,2", "util": "12.5", "max-util": "0", "max-occupancy": "40", "ram": "7.5G", "cpus": "0.5", "not-before": "2027-03-31T08:00:00Z",
		"time-limit": "1d2h", "retries": "0", "stop-signal": "INT", "grace": "0s", "output": "a b.log",
	}
	spec := NewSpec()
	if err := spec.SetAll(given, time.Now()); err != nil || !reflect.DeepEqual(spec.Flags(), given) {
		t.Errorf("got %v, %v", spec.Flags(), err)
	}
	spec.Memory.Auto = true
	spec.After = []int{1}
	spec.Cluster = "alpha"
	for _, option := range Options {
		if !option.Switch && !slices.Contains([]string{"gpus", "name", "priority"}, option.Name) {
			if err := spec.Set(option.Name, "none", time.Now()); err != nil {
				t.Error(err)
			}
		}
	}
	spec.MemoryUnset = true // "none" is a whole GPU, whatever the queue's default
	if !reflect.DeepEqual(spec, NewSpec()) {
		t.Errorf("left: %+v", spec)
	}
}

func TestSlipsGetARemark(t *testing.T) {
	for line, want := range map[string]int{
		"nohup python x > log 2>&1 &": 1, "a & b & wait": 0, "a && b": 0, "python x\u00a0--lr 1": 1, "python x \u2014lr 1 > log": 1, "echo 'a \u2013 b'": 0,
	} {
		if _, remarks, err := Prepare(typed(t, line), Context{}); err != nil || len(remarks) != want {
			t.Errorf("%s: got %q, %v", line, remarks, err)
		}
	}
}
