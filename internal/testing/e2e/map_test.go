package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/testing/rig"
)

func TestMapGivesOneResultEachThroughRandomKills(t *testing.T) {
	t.Parallel()
	tasks := 1200
	if os.Getenv("COTENANT_LONG") != "" {
		tasks = 50_000
	}
	m := rig.New(t, 24576, 24576, 24576)
	missing := map[string]int{}
	var lines strings.Builder
	for i := range tasks {
		task := fmt.Sprint(i % (tasks / 3))
		missing[task]++
		lines.WriteString(task + "\n")
	}
	m.Write("tasks", lines.String())
	// It answers in two writes, so that a kill can fall between them.
	m.Write("worker", "#!/bin/sh\nwhile read -r t; do printf 'r' >&3; sleep 0.002; echo \"$t\" >&3; done\n")

	random, mapKills, workerKills := rand.New(rand.NewPCG(1, 2)), 0, 0
	for finished := false; !finished; {
		cmd := m.Command("cotenant", "map", "--resume", "--retries", "100", "--tasks", "tasks", "--results", "out", "--", "./worker")
		var stderr strings.Builder
		if cmd.Stderr = &stderr; cmd.Start() != nil {
			t.Fatal("cannot start map")
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for running, size := true, len(workFile(m, "out")); running; {
			select {
			case err := <-ended:
				if running, finished = false, err == nil; cmd.ProcessState.ExitCode() > 0 {
					t.Fatalf("%v: %s", err, &stderr)
				}
			case <-time.After(time.Duration(random.IntN(20)) * time.Millisecond):
				// Kills follow progress, so that a slow machine gets as many and still finishes.
				if now := len(workFile(m, "out")); now > size+1000 {
					size = now
					victims := proc.Scan().Select(func(p proc.Process) bool { return p.Parent == cmd.Process.Pid && p.Name == "worker" })
					if len(victims) == 0 || (workerKills > mapKills && random.IntN(3) == 0) {
						_, mapKills = cmd.Process.Kill(), mapKills+1
					} else {
						_, workerKills = victims[random.IntN(len(victims))].Signal(syscall.SIGKILL), workerKills+1
					}
				}
			}
		}
	}
	for line := range strings.Lines(workFile(m, "out")) {
		var r struct{ Task, Result string }
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.Result != "r"+r.Task {
			t.Fatalf("%q: %v", line, err)
		}
		missing[r.Task]--
	}
	for task, n := range missing {
		if n != 0 {
			t.Errorf("task %s has %d results, and is listed 3 times", task, 3-n)
		}
	}
	if t.Logf("killed map %d times and workers %d times", mapKills, workerKills); mapKills == 0 || workerKills == 0 {
		t.Error("that shows nothing")
	}
}

func TestMapWorkersNeverOutliveIt(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 143, syscall.SIGINT: 130} {
		m := rig.New(t, 24576)
		m.Write("tasks", "a\n")
		const stubborn = `trap '' TERM; read t; sleep 600 & echo $! > helper; wait`
		cmd := m.Command("cotenant", "map", "--grace", "100ms", "--tasks", "tasks", "--results", "out", "--", "sh", "-c", stubborn)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		awaitPIDFile(t, m, "helper")
		_ = cmd.Process.Signal(signal)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != status || workFile(m, "out") != "" {
			t.Errorf("after %v: %v, with the results %q", signal, cmd.ProcessState, workFile(m, "out"))
		}
		rig.Eventually(t, "the workers and their claims have gone", func() bool { return len(m.Processes())+len(ledgerClaims(t, m)) == 0 })
	}
}

func TestMapShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Write("tasks", "1\n2\n3\n4\n")
	const worker = `while read t; do until [ -e go$t ]; do sleep 0.05; done; echo >&3; done`
	term := m.Terminal(rig.Window{}, "map", "--tasks", "tasks", "--results", "out", "--", "sh", "-c", worker)
	for done := range 2 {
		term.Await(fmt.Sprintf("%d/4", done))
		m.Write(fmt.Sprint("go", done+1), "")
	}
	term.Await("██████████··········  50%  2/4", " left (", "1 worker")
	m.Write("go3", "")
	m.Write("go4", "")
	if status, screen := term.Wait(), term.Screen(); status != 0 || !strings.HasPrefix(screen, "WORKER") || !strings.Contains(screen, "4 succeeded") {
		t.Errorf("exit status %d:\n%s", status, screen)
	}
}

func TestMapTakesLinesLargerThanAPipe(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	task := strings.Repeat("é", 300_000)
	m.Write("tasks", task+"\n"+task+"\n")
	m.Run("map", "--gpus", "0", "--workers", "1", "--tasks", "tasks", "--results", "out", "--", "sh", "-c", "sed -u 's/$/!/' >&3")
	if n := strings.Count(workFile(m, "out"), `"result":"`+task+`!","error":null,"gpu":null`); n != 2 {
		t.Errorf("%d results are whole", n)
	}
}
