package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/internal/testing/rig"
)

// A night is a machine on which things go wrong.
type night struct {
	*rig.Machine
	t testing.TB
}

func newNight(t *testing.T, gpus ...int) night {
	t.Parallel()
	return night{rig.New(t, gpus...), t}
}

func (n night) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n night) needRoot(to string) {
	if os.Geteuid() != 0 {
		n.t.Skip("needs root, to " + to)
	}
}

func (n night) paths() config.Paths {
	host, _ := os.Hostname()
	return config.Paths{State: filepath.Join(n.Home, "hosts", host)}
}

// daemon looks without starting one, as a command might.
func (n night) daemon() (proc.Process, bool) {
	pid, _ := instance.PID(n.paths())
	p, found := proc.Find(pid)
	return p, found && !p.Dead
}

func (n night) awaitDaemon() (p proc.Process) {
	n.t.Helper()
	rig.Eventually(n.t, "there is a daemon", func() (running bool) {
		p, running = n.daemon()
		return running
	})
	return p
}

func (n night) kill(p proc.Process) {
	n.t.Helper()
	n.check(p.Signal(syscall.SIGKILL))
	rig.Eventually(n.t, p.Name+" has died", func() bool { return !p.Alive() })
}

// addGated queues a job that notes its run in ID.runs, and exits with a status once the file ID.go exists.
func (n night) addGated(status int, flags ...string) string {
	n.t.Helper()
	return n.Run(append(append([]string{"add"}, flags...), "--", "sh", "-c", gatedScript(status))...)
}

func gatedScript(status int) string {
	return fmt.Sprintf(`id=$COTENANT_JOB_ID; echo attempt $COTENANT_ATTEMPT; echo $PPID >>$id.runs
		until [ -e $id.go ]; do sleep 0.05; done; echo finished; touch $id.done; exit %d`, status)
}

// awaitRun returns the supervisor of a gated job's first run.
func (n night) awaitRun(id string) proc.Process {
	n.t.Helper()
	rig.Eventually(n.t, "job "+id+" runs", func() bool { return len(n.words(id+".runs")) > 0 })
	pid, _ := strconv.Atoi(n.words(id + ".runs")[0])
	supervisor, _ := proc.Find(pid)
	return supervisor
}

func (n night) open(id string) { n.Write(id+".go", "") }

func (n night) words(file string) []string {
	content, _ := os.ReadFile(filepath.Join(n.Dir, file))
	return strings.Fields(string(content))
}

func (n night) awaitFile(name string) {
	n.t.Helper()
	rig.Eventually(n.t, name+" exists", func() bool {
		_, err := os.Stat(filepath.Join(n.Dir, name))
		return err == nil
	})
}

func (n night) show(id string) api.Job {
	n.t.Helper()
	return rig.JSON[api.Job](n.Machine, "show", id)
}

const noCode = -1

// expect waits for a job's end.
func (n night) expect(id string, state job.State, code, attempts int) api.Job {
	n.t.Helper()
	waited := n.Try("cotenant", "wait", "--timeout", "45s", id)
	j := n.show(id)
	if j.State != state || j.ExitCode.Or(noCode) != code || j.Attempts != attempts {
		n.t.Fatalf("job %s is %s (%s) with code %v after %d attempts, want %s with %d after %d\n%s",
			id, j.State, j.Reason, j.ExitCode, j.Attempts, state, code, attempts, waited.Stderr)
	}
	return j
}

func (n night) says(got string, wants ...string) {
	n.t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			n.t.Errorf("%.2000q lacks %q", got, want)
		}
	}
}

func (n night) refuses(result rig.Result, wants ...string) {
	n.t.Helper()
	if result.Status != 1 || result.Stdout != "" {
		n.t.Errorf("got %+v, want a failure", result)
	}
	n.says(result.Stderr, wants...)
}

func (n night) claims() []ledger.Claim {
	n.t.Helper()
	contents, err := ledger.NewReader(n.Ledger).Read()
	n.check(err)
	return contents.Claims
}

func (n night) expectNothingLeft() {
	n.t.Helper()
	var left string
	if !rig.Poll(func() bool {
		files, _ := filepath.Glob(filepath.Join(n.paths().State, "runs", "*"))
		processes, claims := n.Processes(), n.claims()
		left = fmt.Sprintf("files %v, processes %v, claims %+v", files, processes, claims)
		_, running := n.daemon()
		return len(files)+len(claims) == 0 && (len(processes) == 0 || running && len(processes) == 1)
	}) {
		n.t.Fatalf("left behind: %s", left)
	}
}
