package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// This conda prints the function that the real one does, in short. Like the real one, it cannot activate by itself.
const condaProgram = `#!/bin/sh
[ "$2" = hook ] || exit 1
echo 'conda() { [ "$2" = known ] && export CONDA_DEFAULT_ENV="$2"; }'
`

func TestAShellLineFailsWhenItsWorkDoes(t *testing.T) {
	t.Parallel()
	statuses := map[string]int{
		"./end 3 &":                                                3,
		"nohup ./end 0 > log 2>&1 & # a comment":                   0,
		"./end 3 & ./end 0 & wait":                                 3,
		"for s in 3 0; do ./end $s & done; echo on":                3,
		"./end 3 & ./end 0 & wait; echo done # all":                3,
		"./end 3 & wait":                                           3,
		"./end 0 & wait; test -x end":                              0,
		"./end 3 & while [ -e /proc/$! ]; do sleep 0.1; done":      3,
		"tail -f end & ./end 0":                                    0,
		"sh -c 'sleep 600' & ./end 0; kill $!; wait":               0,
		"./end 3 | tee log &":                                      3,
		"./end 3 & wait $!; ./end 0":                               0,
		"./end 3 2>&1 | tee log":                                   3,
		"./end 3 | stdbuf -oL tee log":                             3,
		"./end 3 | command /usr/bin/tee -a log":                    3,
		"./end 3 | stdbuf -oL grep -cv tee":                        0,
		"set -e; ./end 3 | tee a | tee b; ./end 0":                 3,
		"./end 0 | tee absent/log":                                 1,
		"./end 3 | tee log || ./end 4":                             4,
		"sh <<E | tee log\nexit 3\nE":                              3,
		"./end 0 | tee own && grep ended own":                      0,
		"./end 3 | cat":                                            0,
		"./end 3 | cat | tee log":                                  0,
		`conda activate known && [ "$CONDA_DEFAULT_ENV" = known ]`: 0,
		"conda activate other && ./end 0":                          1,
	}
	for _, shell := range []string{"/bin/sh", "/bin/bash"} {
		m := rig.New(t)
		m.Write("end", "#!/bin/sh\necho ended\nexit $1\n")
		m.Configure("[queue]\nhold_after_failures = 0\n")
		m.Env = append(m.Env, "SHELL="+shell, "CONDA_EXE="+m.Write("conda", condaProgram))
		lines := map[string]string{}
		for line := range statuses {
			lines[m.Run("add", "--gpus", "0", "--cpus", "0", "--shell", "--", line)] = line
		}
		m.Try("cotenant", "wait")
		listing := rig.JSON[api.Listing](m, "ls", "--all")
		if len(listing.Jobs) != len(statuses) {
			t.Fatalf("%d jobs are listed", len(listing.Jobs))
		}
		for _, j := range listing.Jobs {
			line := lines[fmt.Sprint(j.ID)]
			if !j.ExitCode.Known || j.ExitCode.Value != statuses[line] || (j.State == "succeeded") != (statuses[line] == 0) {
				t.Errorf("%s: %s is %s with %v, want %d", shell, line, j.State, j.ExitCode, statuses[line])
			}
		}
	}
}

func TestTeeHidesNoFailureInAShellThatIsNamed(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	id := m.Run("add", "--gpus", "0", "--", "bash", "-c", `(exit "$1") 2>&1 | tee log`, "bash", "3")
	if got := m.Try("cotenant", "wait", id); !strings.Contains(got.Stderr, "failed: exit status 3") {
		t.Errorf("got %+v", got)
	}
}

func TestWaitSaysCancelledOnce(t *testing.T) {
	n := newNight(t, 24576)
	id := n.Run("add", "--", "sh", "-c", gatedScript(0))
	n.awaitRun(id)
	n.Run("cancel", id)
	n.says(n.Try("cotenant", "wait", id).Stderr, ") cancelled while it ran")
}

func TestAnActivateThatWouldFailIsRefused(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	for add, want := range map[string]string{
		"--shell -- 'conda activate x && train'": "not on the PATH",
		"-- bash -c 'conda activate x; train'":   "write --shell",
	} {
		got := m.Try("sh", "-c", `c=$(command -v cotenant); PATH=/absent CONDA_EXE= SHELL=bash "$c" add `+add)
		if got.Status != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v", add, got)
		}
	}
}

func TestTooMuchIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Exec("truncate", "-s", "300M", "large")
	m.Write("nested", "for i in {1..100000}; do\nfor ((j = 0; ; j++)); do train; done\ndone\n")
	for add, want := range map[string]string{
		"cotenant add --file large":                      "larger than 128M",
		"head -c 300M /dev/zero | cotenant add --file -": "larger than 128M",
		"cotenant add --file nested":                     "nested:2: the script makes more than 100000 jobs",
	} {
		// The race detector reserves more than any cap allows.
		if rig.RaceFlag == "-race=false" {
			add = "ulimit -d 500000; " + add
		}
		if got := m.Try("bash", "-c", add); got.Status != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %+v", add, got)
		}
	}
}

func TestAFileOfLinesGivesTheJobsThatTheReleaseGave(t *testing.T) {
	t.Parallel()
	const lines = "\ufeff#!/bin/bash\r\necho 'a b' \\\n  c\n\n,,\ncd x && A=1 train $B > log &\nA=1 train\nrm x\n" +
		"for i in 1 2; do train $i; done\n\"echo \"\"a,b\"\"\"\nmkdir x\ntrain | tee log; wait\n"
	var got [2]string
	for i, program := range []string{"cotenant", rig.Released(t).Binary} {
		m := rig.New(t, 24576)
		m.Exec(program, "add", "--hold", "--mem", "2G", "--file", m.Write("lines", lines))
		for _, j := range rig.JSON[api.Listing](m, "ls", "--all").Jobs {
			got[i] += fmt.Sprintf("%s %q %t %d %s %v %v\n", j.Name, j.Command, j.Shell, j.GPUCount, j.Asked, j.After, j.AfterAny)
		}
	}
	if got[0] != got[1] || strings.Count(got[0], "\n") != 8 {
		t.Errorf("got\n%s\nand the release\n%s", got[0], got[1])
	}
}
