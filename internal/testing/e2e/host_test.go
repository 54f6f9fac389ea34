package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// withLab gives a machine without GPUs, and the host that it calls lab.
func withLab(t *testing.T) (*rig.Machine, rig.Host) {
	t.Helper()
	here := rig.New(t)
	return here, here.Hosts(24576, "lab")[0]
}

// wantResult checks an exit status, and that some texts were printed.
func wantResult(t *testing.T, result rig.Result, status int, texts ...string) {
	t.Helper()
	lacks := func(text string) bool { return !strings.Contains(result.Stdout+result.Stderr, text) }
	if result.Status != status || slices.ContainsFunc(texts, lacks) {
		t.Errorf("want status %d and %q, got %+v", status, texts, result)
	}
}

func TestEveryCommandActsOnAHost(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	step := func(status int, printed string, args ...string) {
		t.Helper()
		wantResult(t, here.Try("cotenant", args...), status, printed)
	}
	here.Write("tonight.sh", "#!/bin/bash\nfor n in 1 2; do\n./say night $n\ndone\n")
	here.Write("say", "#!/bin/sh\necho \"$@\"\n")

	step(0, "lab:1\n", "add", "--host", "lab", "--hold", "--", "pwd")
	step(0, "`cotenant release --host lab`", "show", "lab:1")
	step(0, `"host":"lab"`, "show", "--host", "lab", "--json")
	step(0, "`cotenant release --host lab`", "why", "lab:1")
	step(0, `"state":"held"`, "why", "--host", "lab", "1", "--json")
	step(2, "lab: ", "why", "--host", "lab", "--gpu", "7")
	step(0, "job lab:1 changed", "set", "lab:1", "--name", "where")
	step(124, "lab has not said that the jobs have ended", "wait", "--timeout", "50ms", "lab:1")
	step(0, `"refs":["lab:1"]`, "release", "--json", "lab:1")
	step(0, "lab:2\nlab:3\n", "add", "--host", "lab", "--after", "lab:1", "--file", "tonight.sh")
	step(0, "as sweep lab:s1", "sweep", "--host", "lab", "--after", "where", "--param", "n=0,3", "--", "sh", "-c", "echo got {n}; exit {n}")
	step(1, "job lab:5 ", "wait", "--host", "lab")
	step(0, "", "wait", "lab:1,2-4")
	step(0, here.Dir+"\n", "logs", "lab:1")
	step(0, "lab:2| night 1\nlab:3| night 2\n", "logs", "lab:2-3")
	step(0, "got 3", "export", "lab:s1")
	step(0, "", "pause", "--host", "lab")
	step(0, "job lab:5 queued again", "retry", "--host", "lab", "failed")
	step(1, "lab: ", "cancel", "lab:99")
	step(0, "Booking 1 has GPU 0", "book", "--host", "lab", "--from", "2h", "--for", "1h")
	step(0, `"state":"coming"`, "book", "--host", "lab", "--json")
	for range 2 { // as when it is sent again after a cut
		step(0, "cancelled", "book", "--host", "lab", "--cancel", "1")
	}

	step(2, "needs --host lab", "add", "--after", "lab:1", "--", "true")
	step(2, "name one with --host", "add", "--dir", "/tmp", "--", "true")
	step(2, "name one machine", "cancel", "--host", "all", "1")
	for _, command := range []string{"cancel", "ls", "add", "report"} {
		step(2, "leave the flag out", command, "--host", "", "1")
	}
	step(2, "is not a host name", "show", "--host=-oProxyCommand=x")

	step(0, "1\n", "add", "--gpus", "0", "--", "echo", "near")
	step(0, "", "wait", "--timeout", "1m", "1", "lab:4")
	step(0, "1| near\nlab:4| got 0\n", "logs", "1", "lab:4")
	step(0, `"refs":["lab:4","lab:5","1"]`, "rm", "--json", "lab:4,5", "1")

	if jobs := rig.JSON[api.Listing](lab.Machine, "ls").Jobs; len(jobs) != 3 || jobs[0].State != job.Succeeded {
		t.Errorf("the host's own listing: %+v", jobs)
	}
	if n := lab.Server.Accepted(); n != 1 {
		t.Errorf("the commands made %d connections", n)
	}
}

func TestAJobsNameMayLookLikeAHostsJob(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	step := func(printed string, args ...string) {
		t.Helper()
		wantResult(t, here.Try("cotenant", args...), 0, printed)
	}
	here.Run("add", "--gpus", "0", "--hold", "--name", "llama:7", "true")
	here.Run("add", "--gpus", "0", "--hold", "--name", "lab:1", "true")
	step("1 llama:7", "show", "llama:7")
	step("llama:7", "ls", "llama:7")
	step("3\n", "add", "--gpus", "0", "--after", "llama:7", "true")
	step("2 jobs released: 1-2", "release", "llama:7,2")
	step("", "wait", "llama:7", "lab:1")
	if lab.Server.Accepted() != 0 {
		t.Error("a job's name was taken for a host")
	}
	lab.Run("add", "--hold", "--name", "llama:13", "true")
	step("lab:1 llama:13", "show", "--host", "lab", "llama:13")
	here.Run("config", "set", "remote.hosts", "lab")
	step("job lab:1 cancelled", "cancel", "lab:1")
}

func TestArgumentsArriveThroughAnyShell(t *testing.T) {
	t.Parallel()
	arguments := []string{"", "two words", "it's", `"$HOME" \ !! ` + "`id`", "line\nbreak\r\n", "\xff\xfe\x80", "*", "~", "-n", "\x1b[2J", "é;&|"}
	want := strings.Join(arguments, "|") + "|"
	for _, shell := range []string{"sh", "bash", "zsh", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			here, lab := withLab(t)
			lab.SetLoginShell(shell)
			for _, file := range []string{".bashrc", ".zshenv", ".config/fish/config.fish", ".tcshrc"} {
				lab.Write(file, "echo welcome; echo 'no quota' > /dev/stderr; printf '{no newline'\n")
			}
			if printed := here.Exec("ssh", "lab", "true"); shell != "sh" && !strings.Contains(printed, "welcome") {
				t.Fatalf("the start-up file printed %q", printed)
			}
			command := append([]string{"--host", "lab", "--gpus", "0", "--", "printf", "%s|"}, arguments...)
			id := here.Run(append([]string{"add"}, command...)...)
			if got := here.Run("logs", "-f", "--raw", id); got != want {
				t.Errorf("add: got %q, want %q", got, want)
			}
			if got := here.Run(append([]string{"run"}, command...)...); got != want {
				t.Errorf("run: got %q, want %q", got, want)
			}
		})
	}
}

func TestVariablesTravelOffCommandLines(t *testing.T) {
	t.Parallel()
	here := rig.New(t)
	lab := rig.New(t)
	lab.Env = append(lab.Env, "WANDB_MODE=online", "SCRATCH=/scratch/lab")
	here.SSH("lab", lab)
	secret := "secret-of-" + filepath.Base(filepath.Dir(here.Dir))
	here.Env = append(here.Env, "TOKEN="+secret, "WANDB_MODE=offline", "DISPLAY=:0", "BYTES=\xff\n")
	here.Write("look", `#!/bin/sh
printf '%s|' "$TOKEN" "$WANDB_MODE" "$SCRATCH" "$DISPLAY" "$BYTES" "$HOME"
cat /proc/[0-9]*/cmdline > lines 2>/dev/null
exit 0
`)
	want := secret + "|offline|/scratch/lab||\xff\n|" + lab.Dir + "|"

	// While it runs, so do ssh, sshd, the shell and the link.
	wantResult(t, here.Try("cotenant", "run", "--host", "lab", "--gpus", "0", "--", "./look"), 0, want, "and WANDB_MODE, which a login there sets otherwise")
	lines, _ := os.ReadFile(filepath.Join(here.Dir, "lines"))
	if !strings.Contains(string(lines), "exec cotenant link") || strings.Contains(string(lines), secret) {
		t.Errorf("the command lines: %q", lines)
	}
	id := here.Run("add", "--host", "lab", "--gpus", "0", "--", "./look")
	wantResult(t, here.Try("cotenant", "logs", "-f", "--raw", id), 0, want)
}

// The machines share a disk, so --dir stands for the same path on another one.
func TestAHostRefusesWhatItLacks(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	add := func(args ...string) rig.Result {
		return here.Try("cotenant", append([]string{"add", "--host", "lab", "--hold"}, args...)...)
	}
	here.Write("train.py", "")
	here.Write("only-here", "#!/bin/sh\n")
	lab.Write("only-there", "#!/bin/sh\n")

	wantResult(t, add("--dir", "/no/such", "true"), 1, "lab has no folder /no/such", "--dir")
	wantResult(t, add("--dir", "relative", "true"), 2, "the whole path")
	wantResult(t, add("--dir", "~", "./only-here"), 1, `lab has no program "./only-here"`)
	wantResult(t, add("--dir", "~", "--shell", "true && ./only-here"), 1, `lab has no program "./only-here"`)
	wantResult(t, add("--dir", "~", "sh", "-c", "python3 train.py"), 1, "lab has no train.py")
	wantResult(t, here.Try("cotenant", "run", "--host", "lab", "no-such-program"), 127, "lab has no program")
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		wantResult(t, here.Try("env", variable+"=/no/env", "cotenant", "add", "--host", "lab", "true"), 1, "lab has no environment /no/env")
	}
	here.Write(".conda/envs/torch/bin/python", "")
	conda := here.Write("conda", "#!/bin/sh\n")
	wantResult(t, add(conda, "run", "-n", "torch", "python"), 1, "lab has no environment torch")
	if result := add("--dir", "~", "./only-there"); result.Stdout != "lab:1\n" || strings.Contains(result.Stderr, "no program") {
		t.Errorf("after the refusals, a program that only the host has: %+v", result)
	}

	const commit = "git -c user.name=a -c user.email=a@localhost commit -qam change"
	clone := filepath.Join(lab.Dir, "clone")
	here.Exec("sh", "-c", "git init -q && git add train.py && "+commit+" && git clone -q . "+clone)
	wantResult(t, add("--dir", clone, "true"), 0)
	here.Write("train.py", "changed")
	wantResult(t, add("--dir", clone, "true"), 1, "without your uncommitted changes", "--any-code")
	lab.Write("clone/train.py", "otherwise")
	wantResult(t, add("--dir", clone, "true"), 1, "other uncommitted changes")
	lab.Write("clone/train.py", "changed")
	wantResult(t, add("--dir", clone, "true"), 0)
	here.Exec("sh", "-c", commit)
	wantResult(t, add("--dir", clone, "true"), 1, "at commit")

	var receipt struct {
		IDs  []int
		Host string
		Refs []string
	}
	err := json.Unmarshal([]byte(add("--dir", clone, "--any-code", "--json", "true").Stdout), &receipt)
	if err != nil || !slices.Equal(receipt.IDs, []int{4}) || receipt.Host != "lab" || !slices.Equal(receipt.Refs, []string{"lab:4"}) {
		t.Errorf("with --any-code: %+v, %v", receipt, err)
	}
}

func TestAHostThatCannotServeSaysWhy(t *testing.T) {
	t.Parallel()
	here := rig.New(t)
	for name, path := range map[string]string{"bare": "/usr/bin:/bin", "old": filepath.Dir(rig.Released(t).Binary) + ":/usr/bin:/bin"} {
		target := rig.New(t)
		target.Env = append(target.Env, "PATH="+path)
		here.SSH(name, target)
	}
	here.SSH("off", here).SetDown(true)
	for host, cause := range map[string]string{
		"bare": "bare: cotenant is not installed there",
		"old":  "old: its cotenant is older than this one",
		"off":  "off: unreachable",
	} {
		wantResult(t, here.Try("cotenant", "add", "--host", host, "true"), 1, cause)
		wantResult(t, here.Try("cotenant", "wait", host+":1"), 1, cause)
	}
}
