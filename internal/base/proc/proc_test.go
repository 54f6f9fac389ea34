package proc

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

func start(t *testing.T, cmd *exec.Cmd) Process {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	p, found := Find(cmd.Process.Pid)
	if !found || p.Parent != os.Getpid() || !p.Alive() {
		t.Fatalf("found %+v", p)
	}
	return p
}

func TestReusedPIDIsNeverSignalled(t *testing.T) {
	t.Parallel()
	p := start(t, exec.Command("sleep", "600"))
	earlier := ID{p.PID, p.Start - tick}
	if err := earlier.Signal(syscall.SIGKILL); !errors.Is(err, ErrGone) || earlier.Alive() {
		t.Errorf("an earlier holder of the PID gave %v", err)
	}
	if err := SignalOwn(p.PID, time.Now().Add(-time.Hour), syscall.SIGKILL); !errors.Is(err, ErrGone) {
		t.Errorf("an earlier start gave %v", err)
	}
	if !p.Alive() {
		t.Error("the wrong process was killed")
	}
}

func TestZombieIsDead(t *testing.T) {
	t.Parallel()
	p := start(t, exec.Command("sleep", "600"))
	if started := bootTime.Add(p.Start); time.Since(started).Abs() > time.Minute {
		t.Errorf("it started at %v", started)
	} else if err := SignalOwn(p.PID, started, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "it is dead", func() bool { return !p.Alive() })
	if zombie, found := Find(p.PID); !found || !zombie.Dead || !errors.Is(p.Signal(syscall.SIGTERM), ErrGone) {
		t.Errorf("found %+v", zombie)
	}
}

func TestAnotherUsersProcessIsNeverSignalled(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can start a process as another user")
	}
	cmd := exec.Command("sleep", "600")
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	p := start(t, cmd)
	if err := SignalOwn(p.PID, bootTime.Add(p.Start), syscall.SIGKILL); !errors.Is(err, os.ErrPermission) {
		t.Errorf("got %v", err)
	}
}

func TestKillAllOutrunsForks(t *testing.T) {
	t.Parallel()
	token := "TOKEN=" + rand.Text()
	cmd := exec.Command("sh", "-c", "for i in $(seq 200); do setsid sleep 60 & sleep 0.01; done; wait")
	cmd.Env = append(os.Environ(), token)
	shell, bystander := start(t, cmd), start(t, exec.Command("sleep", "600"))
	rig.Eventually(t, "it has children", func() bool { return len(Scan().Descendants(shell.PID)) > 3 })
	carriers := func(table Table) []Process { return table.Select(func(p Process) bool { return p.Carries(token) }) }
	killed, err := KillAll(t.Context(), carriers)
	if left := carriers(Scan()); err != nil || len(killed) < 3 || len(left) > 0 || !bystander.Alive() {
		t.Errorf("killed %v and left %v: %v", killed, left, err)
	}
}

func FuzzNameCannotForgeFields(f *testing.F) {
	f.Add("sleep")
	f.Add("a) Z 1 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat([]byte(name))
		p, ok := parseStat([]byte("9 (" + name + ") S 7 9 8" + strings.Repeat(" 1", 15) + " 300 0 0\n"))
		if want := (Process{ID: ID{Start: 3 * time.Second}, Parent: 7, Group: 9, Session: 8, Name: name, CPU: 2 * tick, CollectedCPU: 2 * tick}); !ok || p != want {
			t.Errorf("got %+v", p)
		}
	})
}
