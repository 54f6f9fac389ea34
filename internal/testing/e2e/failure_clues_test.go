package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

func TestRedirectedErrorsAreRead(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Write("script", "sh -c 'sleep 3; exec gpurig job --mem 30000' >inner.log 2>&1\n")
	for line, file := range map[string]string{
		"gpurig job --mem 30000 > log 2>&1":                                     "log",
		"mkdir out; cd out; N=a; gpurig job --mem 30000 &>$N.$COTENANT_ATTEMPT": "out/a.1",
		"gpurig job --mem 30000 2>>errors > >(cat)":                             "errors",
		"gpurig job --mem 30000 2>&1 | tee -a teed > /dev/null":                 "teed",
		"./script": "inner.log",
	} {
		id := m.Run("add", "--shell", "--", line)
		j, _ := endOf(m, id)
		shown := m.Run("show", id)
		if !strings.Contains(j.Reason, "out of GPU memory") || !strings.Contains(shown, "its errors went to "+filepath.Join(m.Dir, file)) {
			t.Errorf("%s:\n%s", line, shown)
		}
	}
	// An earlier run's file says nothing of this one.
	m.Exec("touch", "-d", "1 hour ago", "log")
	j, notes := endOf(m, m.Run("add", "--shell", "--", "false && gpurig job > log 2>&1"))
	if j.Reason != "exit status 1" || notes != "" {
		t.Errorf("got %q and %q", j.Reason, notes)
	}
}

func TestAJobThatLeftItsGPUIsToldSo(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 8192)
	m.Write("at-once", "export CUDA_VISIBLE_DEVICES=1\ngpurig job --mem 10000\n")
	m.Write("later", "other=1\nCUDA_VISIBLE_DEVICES=$other gpurig job --mem 1000 --grow-to 10000 --grow-at 3 --work 60\n")
	for launcher, want := range map[string]string{"./at-once": "./at-once sets CUDA_VISIBLE_DEVICES=1", "./later": "GPU 1"} {
		j, _ := endOf(m, m.Run("add", "--on", "0", "--mem", "12G", "--", launcher))
		if j.State != job.Failed || len(j.History) != 1 || !strings.Contains(j.Reason, "left its GPU") || !strings.Contains(j.Reason, want) {
			t.Errorf("%s is %s after %d attempts: %s", launcher, j.State, len(j.History), j.Reason)
		}
	}
}

func TestAddSaysWhatTheDaemonCannotPassOn(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("it takes root to change groups")
	}
	m := rig.New(t, 24576)
	m.Exec("setpriv", "--bounding-set", "-sys_nice,-sys_resource", "bash", "-c", "ulimit -n 500; ulimit -e 0; nice -n 5 cotenant daemon start")
	add := m.Command("cotenant", "add", "--", "sh", "-c", "ulimit -n")
	add.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{4321}}}
	said, err := add.CombinedOutput()
	for _, want := range []string{"groups", "niceness", "ulimit -n"} {
		if err != nil || !strings.Contains(string(said), want) {
			t.Errorf("%v: %q lacks %q", err, said, want)
		}
	}
	if j, _ := endOf(m, "1"); j.State != job.Succeeded || m.Run("logs", "1") != "500" {
		t.Errorf("it is %s, and printed %q", j.State, m.Run("logs", "1"))
	}
}
