package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func awaitFirstJob(t *testing.T, m *rig.Machine, state job.State) (shown api.Job) {
	t.Helper()
	const id = "1"
	rig.Eventually(t, "job "+id+" is "+string(state), func() bool {
		if m.Try("cotenant", "show", id).Status != 0 {
			return false
		}
		shown = rig.JSON[api.Job](m, "show", id)
		return shown.State == state
	})
	return shown
}

func TestDashboardJobOutlivesTheTerminal(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Env = append(m.Env, "CONDA_DEFAULT_ENV=vision")
	term := m.Terminal(rig.Window{})
	term.Await("0/24G", "No jobs")
	term.Type("a", `echo "in $CONDA_DEFAULT_ENV"; until [ -e go ]; do sleep 0.05; done; gpurig job --mem 4096 --work 0.1`, rig.Tab, "8G")
	term.Await("would start now on GPU 0", "conda vision")
	term.Type(rig.Enter)
	term.Await("1 running", "in vision", "□□")
	term.HangUp()
	if status := term.Wait(); status != 0 {
		t.Errorf("exit status %d after a hang-up", status)
	}
	m.Write("go", "")
	awaitFirstJob(t, m, job.Succeeded)
	if stats := m.Stats(); stats.Finished != 1 {
		t.Errorf("the rig counts %+v", stats)
	}
}

func TestDashboardKeepsWhatWasTypedAhead(t *testing.T) {
	t.Parallel()
	m := rig.New(t) // no driver, either
	term := m.Terminal(rig.Window{Silent: true, TypedAhead: "atouch done\t\t0\nq"})
	if status := term.Wait(); status != 0 {
		t.Fatalf("exit status %d:\n%s", status, term.Screen())
	}
	awaitFirstJob(t, m, job.Succeeded)
	if query := regexp.MustCompile(`\x1b(\]|P|\[[0-9?>]*([cn]|\$p))`).FindString(term.Raw()); query != "" {
		t.Errorf("the terminal was asked %q", query)
	}
	term = m.Terminal(rig.Window{})
	term.Await("✗", "driver", "Jobs that ask for 0 GPUs still run", "succeeded")
	picture(term, "no-driver-80")
}

func TestDashboardKeysChangeTheQueue(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	term := m.Terminal(rig.Window{Columns: 120, Rows: 30})
	term.Type("p")
	term.Await("PAUSED")
	term.Paste("gpurig job \\\r  --work 600\r")
	term.Await("the queue")
	term.Type(rig.Enter)
	term.Await("1 queued")
	term.Type("h")
	term.Await("1 held")
	term.Type("++e", rig.Tab, "6G", rig.Enter)
	term.Await("Changed job 1")
	if shown := awaitFirstJob(t, m, job.Held); shown.Priority != 2 || shown.Asked != "6G" || !slices.Equal(shown.Command, []string{"gpurig", "job", "--work", "600"}) {
		t.Errorf("job 1 is %+v", shown)
	}
	term.Type("hp")
	term.Await("1 running")
	term.Type("R", rig.Right, "y")
	term.Await("1 held")
	term.Type("d", rig.Enter)
	term.Await("Queued job 2", "1 running")
	term.Click("x cancel")
	term.Await("Cancel job 2")
	term.Type("y")
	term.Await("r retry")
	term.Type("r")
	rig.Eventually(t, "job 2 runs again", func() bool { return rig.JSON[api.Job](m, "show", "2").Attempts == 2 })
	term.Type("a", rig.Up)
	term.Await("Command   gpurig job --work 600", "Memory    6G")
}

func TestDashboardThresholdsReachTheDaemon(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	for range 2 {
		m.Run(strings.Fields("add --mem 2G --util 70 -- gpurig job --util 70 --work 600")...)
	}
	term := m.Terminal(rig.Window{})
	term.Await("1 running", "1 queued")
	term.Type("t", rig.CtrlU, "200", rig.Enter)
	term.Await("2 running")
}

func TestDashboardLeavesAStoppedDaemonStopped(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Run("add", "--gpus", "0", "--hold", "--", "true")
	m.Run("daemon", "stop")
	term := m.Terminal(rig.Window{})
	if screen := term.Await("stopped daemon"); strings.Contains(screen, "No jobs") {
		t.Errorf("it denies the job:\n%s", screen)
	}
	m.Run("daemon", "start")
	term.Await("1 held")
}

func TestDashboardSignalsOwnProcess(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Env = append(m.Env, "CUDA_VISIBLE_DEVICES=0")
	outsider := m.Start("gpurig", "job", "--work", "600")
	term := m.Terminal(rig.Window{})
	term.Click("gpurig job")
	term.Type("x")
	term.Await("Send a signal to process " + strconv.Itoa(outsider.Pid))
	term.Type("y")
	term.Await("No process is using a GPU")
	rig.Eventually(t, "the process has ended", func() bool { return outsider.Signal(syscall.Signal(0)) != nil })
}

func TestDashboardLogFollowsAndScrolls(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Run("add", "--gpus", "0", "--shell", "--", `seq -f 'line %g.' 1000; printf '10%%\r50%%'; until [ -e go ]; do sleep 0.05; done; printf '\r100%%\n'`)
	term := m.Terminal(rig.Window{})
	term.Await("1 running")
	term.Type("l")
	if screen := term.Await("line 1000.", "50%", "following"); strings.Contains(screen, "10%") {
		t.Errorf("the progress bar is not collapsed:\n%s", screen)
	}
	m.Write("go", "")
	term.Await("100%", "succeeded")
	term.Type("g")
	term.Await("line 1.", "lines below")
	term.Type("/77.", rig.Enter)
	term.Await("line 77.", "line 977.")
}

func TestDashboardPassesNoControlsToTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b]0;taken\a\x1b[?5h\x1b[41mevil\u009b5m\u202e\x07"
	m := rig.New(t, 24576)
	program := filepath.Join(m.Dir, hostile)
	if err := os.Symlink(m.Command("gpurig").Path, program); err != nil {
		t.Fatal(err)
	}
	m.Run("add", "--name", hostile, "--", "sh", "-c", `echo "$0"; exec "$0" job --work 600 >/dev/null`, program)
	term := m.Terminal(rig.Window{Columns: 200, Rows: 50})
	for _, view := range [][2]string{
		{"", "1 running"}, {"", "job --work"}, {rig.Enter, "Last output"}, {"l", "following"}, {"1d", "Queue a copy"},
		{rig.CtrlC + "x", "Cancel job"}, {"n2\r", "Share of the GPU"}, {"4", "Claims"}, {"7", "Timeline"},
	} {
		term.Type(view[0])
		term.Await(view[1])
	}
	ours := regexp.MustCompile(`\x1b\[(\d+;\d+H|(?:\d|3\d|;)*m|2J|\?(7|25|1002|1006|1049|2004|2026)[hl])`)
	if rest := ours.ReplaceAllString(term.Raw(), ""); !strings.Contains(rest, "evil") || strings.ContainsAny(rest, "\x1b\a\u009b\u202e") {
		t.Errorf("the terminal got %q", rest)
	}
}

func TestDashboardInASCIIWithoutColour(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	m.Run(strings.Fields("add --mem 16G --util 50 -- gpurig job --mem 8192 --util 50 --work 600")...)
	m.Env = append(m.Env, "LC_ALL=C", "NO_COLOR=1")
	term := m.Terminal(rig.Window{})
	term.Await("###+++", "> ", "50%", "running")
	picture(term, "ascii-80")
	for _, view := range [][2]string{{"a", "Queue a command"}, {rig.CtrlC + "3", "Power"}, {"6", "History"}, {"7", "Since"}, {"?", "Keys here"}} {
		term.Type(view[0])
		term.Await(view[1])
	}
	if found := regexp.MustCompile(`[^\x00-\x7f]|\x1b\[(\d+;)*[349]\d(;\d+)*m`).FindString(term.Raw()); found != "" {
		t.Errorf("the terminal got %q", found)
	}
}

func TestDashboardGivesTheTerminalBack(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Env = append(m.Env, "PS1=shell> ")
	term := rig.NewTerminal(t, rig.Window{}, m.Command("bash", "--norc", "-i"))
	term.Type("before=$(stty -g); cotenant\n")
	term.Await("0/24G")
	term.Type(rig.CtrlZ)
	term.Await("Stopped")
	term.Type("fg\n")
	term.Await("0/24G")
	term.Type("q")
	term.AwaitGone("0/24G")
	term.Type(`[ "$(stty -g)" = "$before" ] && echo "same $?"; cotenant | cat` + "\n")
	term.Await("same 0", "#USED")
	if _, err := os.Stat(filepath.Join(m.Home, "hosts")); err == nil {
		t.Error("looking at the GPUs made a queue")
	}
}

func TestDashboardReopensAClosedGPU(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	m.Exec("gpurig", "set", "1", "xid", "119")
	m.Run("add", "--on", "1", "--not-before", "1h", "--", "true")
	term := m.Terminal(rig.Window{})
	term.Await("closed")
	picture(term, "closed-80")
	rig.Eventually(t, "the GPU is reset", func() bool { return m.Try("gpurig", "reset", "1").Status == 0 })
	term.Type("3", rig.Right)
	term.Await("closed after Xid 119", "o reopen")
	picture(term, "closed-gpu-80")
	term.Type("oy")
	term.Await("Utilisation")
	term.AwaitGone("closed after")
	if status := m.Run("status"); strings.Contains(status, "closed") {
		t.Errorf("it is closed still:\n%s", status)
	}
}
