package job

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The programs of these lines. `ended` returns when the shell has collected a process, and `serve` fails when it is stopped.
var backgroundPrograms = map[string]string{
	"finish":      `exit $1`,
	"ended":       `while [ -e /proc/$1 ]; do sleep 0.01; done`,
	"serve":       `trap 'exit 1' TERM; echo $$ >up; while [ -e up ]; do sleep 0.01; done; exit ${1:-0}`,
	"serving":     `until [ -s up ]; do sleep 0.01; done`,
	"tensorboard": `exit 1`,
	"pkill":       `kill $1`,
}

var backgroundLines = []struct {
	line     string
	status   int
	remarked bool
}{
	{line: "finish 3 & ended $!", status: 3},
	{line: "finish 0 & ended $!"},
	{line: "finish 3 & wait", status: 3},
	{line: "finish 0 & wait"},
	{line: "finish 3 & ended $!; finish 4", status: 4},
	{line: "finish 3 & finish 0 & wait; finish 0 # done", status: 3},
	{line: "finish 3 & wait && finish 0 & wait", status: 3},
	{line: "finish 3 & wait >/dev/null; finish 0 & wait", status: 3},
	{line: "finish 3 & p=$!; finish 0 & wait $p $!", status: 3},
	{line: "finish 3 & ended $!; finish 0 & wait $!", status: 3},
	{line: "finish 3 & ended $!; exit 0", status: 3},
	{line: "finish 3 & wait&&exit", status: 3},
	{line: "finish 0 & wait; finish 4 || exit; finish 5", status: 4},
	{line: "set -eu; IFS=,; finish 0 & finish 3 & wait; finish 0", status: 3},
	{line: "trap 'finish 0' EXIT; finish 3 & ended $!", status: 3},
	{line: "run() { finish $1 & }; run 3; run 0; wait", status: 3},
	{line: "for s in 0 3 0; do finish $s & ended $!; done", status: 3},
	{line: "finish 3 | tee log &ended $! | tee log", status: 3},
	{line: "(finish 3 | tee log & ended $! | tee log)", status: 3},
	{line: "{ finish 3 & finish 0 & wait; } | tee log", status: 3},
	{line: "{ finish 3 & wait; } & wait", status: 3},
	{line: "finish 3 & ended $!; cat <<E\ntext\nE", status: 3},
	{line: "finish 3 & while kill -0 $! 2>/dev/null; do sleep 0.01; done", status: 3},
	{line: "serve 3 & serving; kill -0 $!; rm up; wait", status: 3},
	{line: "finish 3 & ended $!; kill $! || true", status: 3},
	{line: "{ sleep 0; finish 3; } & ended $!", status: 3},
	{line: "timeout 60 finish 3 & ended $!", status: 3},
	{line: "tail -n +2 absent >rows & ended $!", status: 1},
	{line: "tensorboard | finish 3 & wait", status: 3},
	{line: "finish 3 & ended $!; ./wait || true", status: 3},
	{line: "sleep 600 & p=$!; serve 3 & serving; kill $p; rm up; wait", status: 3},

	// These fail only in a helper, or in a command whose status the line has taken.
	{line: "serve & p=$!; serving; kill $p; ended $p"},
	{line: "serve & serving; kill -s KILL $!; wait"},
	{line: "{ serve; exit; } & serving; kill $(cat up); wait"},
	{line: "stop() { kill $p; wait; }; serve & p=$!; serving; stop"},
	{line: "serve & p=$!; trap 'kill $p' EXIT; serving"},
	{line: "serve & serving"},
	{line: "finish 3 & wait $! || true"},
	{line: "finish 3 & p=$!; ended $p; wait $p || true; wait"},
	{line: "{ finish 3 || true; } & wait"},
	{line: "tensorboard & ended $!"},
	{line: "timeout -s INT 0.01 sleep 60 >log & ended $!"},
	{line: "cd . && env A=b nice -n 5 tensorboard & ended $!"},
	{line: "python0 -m tensorboard.main & ended $!"},
	{line: "tensorboard 2>&1 | grep x | tee log & ended $!"},
	{line: "for i in 1 2; do date; tensorboard; done >log & ended $!"},
	{line: "tail -f absent & ended $!"},
	{line: "(finish 3 & wait) || true"},
	{line: "leave() { exit 0; }; finish 0 & ended $!; (leave)"},
	// The signal is repeated, since in any function zsh puts off a trap's exit that comes just before a wait.
	{line: "trap 'exit 7' USR1; serve & serving; sh -c 'while [ -e up ] && kill -USR1 $PPID; do sleep 1; done' & wait", status: 7},

	// These cannot be told from the ones above.
	{line: "serve & serving; pkill $!; wait", remarked: true},
	{line: "serve & p=$!; serving; (kill $p) & wait", remarked: true},
	{line: "serve & serving; echo $! | xargs kill; wait", remarked: true},
	{line: "serve | finish 0 & ended $!", remarked: true},
	{line: "finish 3 & wait %1 || true", remarked: true},
	{line: "finish 3 & ended $!; exec finish 0", remarked: true},
	{line: "(finish 3 &); finish 0", remarked: true},
	{line: "echo $(finish 3 & wait)", remarked: true},
}

func TestAFailureInTheBackgroundIsTheLines(t *testing.T) {
	programs := t.TempDir()
	for name, source := range backgroundPrograms {
		if err := os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\n"+source+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, shell := range []string{"sh", "bash", "zsh"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip("needs " + shell)
			}
			c := Context{Env: Words{"SHELL=" + shell, "PATH=" + programs + ":" + os.Getenv("PATH")}}
			for _, want := range backgroundLines {
				for _, spec := range []Spec{{Shell: true, Command: Words{want.line}}, {Command: Words{shell, "-c", want.line}}} {
					status, printed := runLine(t, spec, c)
					remarks := strings.Join(spec.backgroundRemarks(c), "\n")
					if status != want.status || strings.Contains(remarks, "may succeed") != want.remarked {
						t.Errorf("%s: got %d and the remarks %q, want %d; it printed %q", spec.Line(), status, remarks, want.status, printed)
					}
				}
			}
		})
	}
}

func runLine(t *testing.T, spec Spec, c Context) (status int, printed string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, argv := spec.Argv(c)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = t.TempDir()
	cmd.Env = c.Env
	// Not a pipe, which what is left running would hold open.
	log, err := os.Create(filepath.Join(cmd.Dir, "printed"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stderr = log
	_ = cmd.Run() // ProcessState has the outcome
	os.Remove(filepath.Join(cmd.Dir, "up"))
	text, _ := os.ReadFile(log.Name())
	return cmd.ProcessState.ExitCode(), string(text)
}

func TestALineThatNeedsNoHelpIsRunAsTyped(t *testing.T) {
	for _, line := range []string{"a && b 2>&1", "a &>log", "curl 'x?a&b'", "tensorboard & train", "a; wait; exit"} {
		if got := lineToRun(line, "bash"); got != line {
			t.Errorf("%s is run as %s", line, got)
		}
	}
}

func TestAHelperIsTheWorkOfALineThatHasNoOther(t *testing.T) {
	c := Context{Env: Words{"SHELL=sh", "PATH=" + os.Getenv("PATH")}}
	for _, line := range []string{"sleep never &", "cd .; sleep 0 & sleep never & echo started"} {
		if status, printed := runLine(t, Spec{Shell: true, Command: Words{line}}, c); status != 1 {
			t.Errorf("%s: got %d; it printed %q", line, status, printed)
		}
	}
}

func TestALineThatWorksGetsNoComplaintFromItsShell(t *testing.T) {
	for line, shell := range map[string]string{
		"both() { ls & wait; }; ls & both & wait": "bash",
		"ls & (sleep 0 & wait); wait":             "bash",
		"ls &! true":                              "zsh",
	} {
		if _, err := exec.LookPath(shell); err != nil {
			t.Skip("needs " + shell)
		}
		status, printed := runLine(t, Spec{Command: Words{shell, "-c", line}}, Context{Env: Words{"PATH=" + os.Getenv("PATH")}})
		if status != 0 || printed != "" {
			t.Errorf("%s: got %d; it printed %q", line, status, printed)
		}
	}
}

func TestWhatFollowsALastAmpersandStaysApartFromItsCommand(t *testing.T) {
	c := Context{Env: Words{"SHELL=sh", "PATH=" + os.Getenv("PATH")}}
	for _, line := range []string{"echo a >&2&#b", "echo >&2 a&#b", "echo >&2 a&# it's b", "echo >&2 a&\n#b", "echo >&2 a &"} {
		if status, printed := runLine(t, Spec{Shell: true, Command: Words{line}}, c); status != 0 || printed != "a\n" {
			t.Errorf("%q ended with %d, and printed %q", line, status, printed)
		}
	}
}
