package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cotenant/internal/testing/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once. A -parallel flag still wins.
	testing.Init()
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A script starts on a machine with two 24G GPUs and fast settings. Beside testscript's own commands it has:
//
//	exits STATUS PROGRAM ARG...             run a program, and check its exit status
//	field PATH REGEXP                       check a value in the JSON just printed, as in: field gpus.0.error null
//	await REGEXP PROGRAM ARG...             run a program again and again until its output matches; with !, until it does not
//	await-field PATH REGEXP PROGRAM ARG...  the same, until the field matches
//	capture NAME [PATH]                     put what was just printed, or a field of it, in a variable
//
// A field must match as a whole. A string is matched without its quotes, and "PATH.#" is the length of a list.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, rig.New(env.T().(testing.TB), 24576, 24576).Env...)
			tools, err := rig.Tools()
			env.Setenv("OLD_DRIVER", tools+"/old")
			env.Setenv("ROOT", rig.Root())
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "field": field, "await": await, "await-field": awaitField, "capture": capture,
		},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func field(ts *testscript.TestScript, negated bool, args []string) {
	got, err := lookup(ts.ReadFile("stdout"), args[0])
	ts.Check(err)
	if whole(args[1]).MatchString(got) == negated {
		ts.Fatalf("%s is %s", args[0], got)
	}
}

func await(ts *testscript.TestScript, negated bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	repeat(ts, args[1:], func() bool { return pattern.MatchString(ts.ReadFile("stdout")+ts.ReadFile("stderr")) != negated })
}

func awaitField(ts *testscript.TestScript, negated bool, args []string) {
	repeat(ts, args[2:], func() bool {
		got, err := lookup(ts.ReadFile("stdout"), args[0])
		return err == nil && whole(args[1]).MatchString(got) != negated
	})
}

func repeat(ts *testscript.TestScript, command []string, done func() bool) {
	if !rig.Poll(func() bool { _ = ts.Exec(command[0], command[1:]...); return done() }) {
		ts.Fatalf("timed out")
	}
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	value := strings.TrimSpace(ts.ReadFile("stdout"))
	if len(args) > 1 {
		var err error
		value, err = lookup(value, args[1])
		ts.Check(err)
	}
	ts.Setenv(args[0], value)
}

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile("(?s)^(?:" + pattern + ")$") }

func lookup(document, path string) (string, error) {
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return "", err
	}
	for step := range strings.SplitSeq(path, ".") {
		found := false
		switch parent := value.(type) {
		case map[string]any:
			value, found = parent[step]
		case []any:
			if step == "#" {
				value, found = len(parent), true
			} else if i, err := strconv.Atoi(step); err == nil && i < len(parent) {
				value, found = parent[i], true
			}
		}
		if !found {
			return "", fmt.Errorf("there is no %s in %s", step, path)
		}
	}
	if text, ok := value.(string); ok {
		return text, nil
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err
}
