package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

// These run against stand-ins, which differ as the sources of Slurm's releases do. slurm_test.go has the real 22.05.

func TestSlurmOfEachVersion(t *testing.T) {
	t.Parallel()
	for _, version := range rig.SlurmVersions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			n := loginNode{Machine: rig.New(t), t: t}
			n.StandInSlurm(version)
			n.Configure("[monitor]\ninterval = '30ms'\n\n[clusters.alpha]\ngpu_memory = '24G'\n")
			n.Exec("env", "OF_THE_DAEMON=1", "cotenant", "daemon", "start")

			n.Env = append(n.Env, "MINE=it's\n$x caf\xe9", "odd.name=2", "BASH_FUNC_greet%%=() { echo hello; }", "UID=5", "CUDA_VISIBLE_DEVICES=7")
			const inspect = `echo "$MINE [$OF_THE_DAEMON] $(printenv odd.name) $(greet) $CUDA_VISIBLE_DEVICES $COTENANT_JOB_ID" >seen`
			whole := n.add("alpha", "--", "bash", "-c", inspect)
			// The batch script dies, and so leaves no word of its own.
			cutShort := n.add("alpha", "--", "sh", "-c", "kill -KILL $PPID")

			n.await(whole, job.Succeeded, "")
			if seen := workFile(n.Machine, "seen"); seen != "it's\n$x caf\xe9 [] 2 hello 1 1\n" {
				t.Errorf("it saw %q", seen)
			}
			if failed := n.await(cutShort, job.Failed, ""); failed.ExitCode != config.Known(137) {
				t.Errorf("it ended with %v: %s", failed.ExitCode, failed.Reason)
			}
		})
	}
}

func TestSlurmJobsOfTheReleaseAreFollowed(t *testing.T) {
	t.Parallel()
	released := rig.Released(t).Binary
	n := loginNode{Machine: rig.New(t), t: t}
	paused := filepath.Join(n.StandInSlurm("22.05"), "paused")
	submit := func(reason string, args ...string) {
		id := n.Exec(released, append([]string{"add", "--cluster", "alpha", "--", "sh", "-c"}, args...)...)
		rig.Eventually(t, "job "+id+" is "+reason, func() bool { return strings.Contains(n.Exec(released, "show", id), reason) })
	}
	submit("node n1", "exec sleep 600")
	n.Exec("touch", paused)
	submit("as Slurm job 2", "echo $COTENANT_JOB_ID >>runs; exit 3")
	n.Exec(released, "daemon", "stop")

	n.Run("cancel", "1")
	n.await("1", job.Cancelled, "")
	if err := os.Remove(paused); err != nil {
		t.Fatal(err)
	}
	n.await("2", job.Failed, "exit status 3")
	if runs := workFile(n.Machine, "runs"); runs != "2\n" {
		t.Errorf("it left %q", runs)
	}
}
