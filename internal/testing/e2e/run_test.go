package e2e

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/testing/rig"
)

func ledgerClaims(t testing.TB, m *rig.Machine) []ledger.Claim {
	t.Helper()
	contents, err := ledger.NewReader(m.Ledger).Read()
	if err != nil {
		t.Fatal(err)
	}
	return contents.Claims
}

func workFile(m *rig.Machine, name string) string {
	content, _ := os.ReadFile(filepath.Join(m.Dir, name))
	return string(content)
}

func awaitPIDFile(t testing.TB, m *rig.Machine, name string) (p proc.Process) {
	t.Helper()
	rig.Eventually(t, name+" names a process", func() (found bool) {
		pid, _ := strconv.Atoi(strings.TrimSpace(workFile(m, name)))
		p, found = proc.Find(pid)
		return found
	})
	return p
}

// signalCounter takes its signals one by one, so that two are never merged while it is busy. USR1 makes it report.
const signalCounter = `
import os, signal
wanted = {signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
def say(text: str) -> None:
    print(text, flush=True)
say(f"ready, tty={os.isatty(0)}")
seen = []
while (info := signal.sigwaitinfo(wanted)).si_signo != signal.SIGTERM:
    if info.si_signo == signal.SIGUSR1:
        say(f"seen=[{' '.join(seen)}]")
    else:
        seen.append(signal.Signals(info.si_signo).name + ("/run" if info.si_pid == os.getppid() else ""))
        say(f"got {len(seen)}")
raise SystemExit(9)
`

// awaitListener waits until run is ready to tell another signal: it has a listener that is not the last one.
func awaitListener(t *testing.T, run int, last proc.ID) (id proc.ID) {
	t.Helper()
	rig.Eventually(t, "run has a new listener", func() bool {
		found := proc.Scan().Select(func(p proc.Process) bool { return p.Parent == run && p.Name == "sh" })
		if len(found) == 1 {
			id = found[0].ID
		}
		return len(found) == 1 && id != last
	})
	return id
}

func TestRunDeliversEachSignalOnce(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	term := m.Terminal(rig.Window{}, "run", "--", systemPython(), m.Write("counter.py", signalCounter))
	term.Await("ready, tty=True")
	run := term.Process.Pid
	listener := awaitListener(t, run, proc.ID{})
	for i, send := range []func(){
		func() { term.Type("\x03") },
		func() { term.Type("\x1c") },
		func() { _ = syscall.Kill(-run, syscall.SIGINT) },
		func() { _ = syscall.Kill(run, syscall.SIGINT) },
	} {
		send()
		term.Await("got " + strconv.Itoa(i+1))
		listener = awaitListener(t, run, listener)
	}
	_ = syscall.Kill(run, syscall.SIGUSR1)
	term.Await("seen=[SIGINT SIGQUIT SIGINT SIGINT/run]")
	_ = syscall.Kill(run, syscall.SIGTERM)
	if status := term.Wait(); status != 9 {
		t.Errorf("exit status %d", status)
	}
}

func TestRunUnderJobControl(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Env = append(m.Env, "PS1=prompt> ")
	term := rig.NewTerminal(t, rig.Window{Columns: 120, Rows: 50}, m.Command("bash", "--norc", "-i"))
	term.Await("prompt>") // what is typed sooner is shown twice
	term.Type(`cotenant run -- sh -c 'echo re""ady; read line; echo "read <$line>"; exit 5'`, rig.Enter)
	term.Await("ready")
	term.Type("\x1a")
	term.Await("Stopped")
	if len(ledgerClaims(t, m)) != 1 {
		t.Error("a stopped job lost its claim")
	}
	term.Type("fg; echo status=$?", rig.Enter)
	term.Until("it is back", func(screen string) bool { return strings.Count(screen, "cotenant run") == 3 })
	term.Type("hello", rig.Enter)
	term.Await("read <hello>", "status=5")

	// Ctrl-C ends a script's loop, and not only one turn of it.
	term.Type(`bash -c 'for i in 1 2; do cotenant run -- sh -c "echo \$PPID > run.pid; exec sleep 600"; done'; echo`, rig.Enter)
	run := awaitPIDFile(t, m, "run.pid")
	rig.Eventually(t, "the command sleeps", func() bool {
		return len(proc.Scan().Select(func(p proc.Process) bool { return p.Parent == run.PID && p.Name == "sleep" })) == 1
	})
	awaitListener(t, run.PID, proc.ID{})
	term.Type("\x03")
	rig.Eventually(t, "run has ended", func() bool { return !run.Alive() })
	term.Type("echo loop=$((6*7))", rig.Enter)
	term.Await("loop=42")
}

func TestRunClaimLastsAsLongAsItsLastProcess(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	run := m.Start("cotenant", "run", "--", "sh", "-c", "sleep 600 & echo $! > grandchild; echo $$ > child; wait")
	child, grandchild := awaitPIDFile(t, m, "child"), awaitPIDFile(t, m, "grandchild")
	holder, _ := proc.Find(run.Pid)
	rig.Eventually(t, "the claim is the child's", func() bool { return ledgerClaims(t, m)[0].PID == child.PID })
	for _, p := range []proc.Process{holder, child, grandchild} {
		if status := m.Try("cotenant", "run", "--timeout", "0", "--", "true").Status; status != 124 {
			t.Fatalf("while %s lives, another run has status %d", p.Name, status)
		}
		_ = p.Signal(syscall.SIGKILL)
		rig.Eventually(t, p.Name+" has gone", func() bool { return !p.Alive() })
	}
	if claims := ledgerClaims(t, m); len(claims) != 0 {
		t.Errorf("with its last process gone, the ledger has %+v", claims)
	}
}

func TestRunPutsItsClaimBack(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Start("cotenant", "run", "--", "sh", "-c", "echo $$ > child; exec sleep 600")
	awaitPIDFile(t, m, "child")
	m.Exec("sh", "-c", `rm "$COTENANT_LEDGER"/*`)
	rig.Eventually(t, "the claim is back", func() bool { return len(ledgerClaims(t, m)) == 1 })
}

func TestRunTimeLimit(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	const stubborn = `trap 'echo asked' USR2; (trap '' USR2; exec setsid sleep 600) & while :; do wait; done`
	result := m.Try("cotenant", "run", "--time-limit", "1s", "--stop-signal", "USR2", "--grace", "1s", "--shell", "--", stubborn)
	if result.Status != 124 || result.Stdout != "asked\n" || !strings.Contains(result.Stderr, "time limit") {
		t.Errorf("%+v", result)
	}
	if left := m.Processes(); len(left) > 0 {
		t.Errorf("processes outlived it: %v", left)
	}
}

func TestRunUnderNohupLeavesHangupIgnored(t *testing.T) {
	t.Parallel()
	if got := rig.New(t, 24576).Exec("nohup", "cotenant", "run", "--shell", "--", "kill -HUP $$ $PPID; echo alive"); got != "alive" {
		t.Errorf("it printed %q", got)
	}
}

func TestReserveHoldsUntilItsInputCloses(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	cmd := m.Command("cotenant", "reserve", "--mem", "16G")
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	uuid, _ := bufio.NewReader(output).ReadString('\n')
	if claims := ledgerClaims(t, m); len(claims) != 1 || claims[0].GPUs[0]+"\n" != uuid || claims[0].PID != os.Getpid() {
		t.Fatalf("it printed %q, and the ledger has %+v", uuid, claims)
	}
	if second := m.Try("cotenant", "reserve", "--mem", "16G", "--timeout", "100ms"); second.Status != 124 || second.Stdout != "" {
		t.Errorf("a second claim that does not fit: %+v", second)
	}
	input.Close()
	if err := cmd.Wait(); err != nil || len(ledgerClaims(t, m)) != 0 {
		t.Errorf("after its input closed: %v, %+v", err, ledgerClaims(t, m))
	}
}

func TestReserveEndsWithItsProcess(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Start("sh", "-c", `export CUDA_VISIBLE_DEVICES=$(cotenant reserve --mem 8G --pid $$ </dev/null &); gpurig job --work 0 && echo $$ > owner; exec sleep 600`)
	owner := awaitPIDFile(t, m, "owner")
	if claims := ledgerClaims(t, m); len(claims) != 1 || claims[0].PID != owner.PID {
		t.Fatalf("the ledger has %+v", claims)
	}
	_ = owner.Signal(syscall.SIGKILL)
	rig.Eventually(t, "the claim has gone", func() bool { return len(ledgerClaims(t, m)) == 0 })
}
