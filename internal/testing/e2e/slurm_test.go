package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// A loginNode has no GPUs of its own, and two real Slurm clusters.
type loginNode struct {
	*rig.Machine
	lab *rig.Lab
	t   *testing.T
}

func newLoginNode(t *testing.T) loginNode {
	t.Parallel()
	m := rig.New(t)
	// A job runs until its gate is opened, and leaves a line for every time that it was run.
	m.Write("gated", "#!/bin/sh\necho $COTENANT_JOB_ID >> runs\necho \"job $COTENANT_JOB_ID on $SLURM_CLUSTER_NAME\"\n"+
		"until [ -e \"$1\" ]; do sleep 0.2; done\nexit ${2:-0}\n")
	return loginNode{m, m.Slurm(), t}
}

func (n loginNode) add(cluster string, args ...string) string {
	n.t.Helper()
	return n.Run(append([]string{"add", "--cluster", cluster}, args...)...)
}

func (n loginNode) show(id string) api.Job { return rig.JSON[api.Job](n.Machine, "show", id) }

func (n loginNode) await(id string, state job.State, reason string) (j api.Job) {
	n.t.Helper()
	if !rig.Poll(func() bool { j = n.show(id); return j.State == state && strings.Contains(j.Reason, reason) }) {
		n.t.Fatalf("job %s is %s (%s), want %s (%s)", id, j.State, j.Reason, state, reason)
	}
	return j
}

func (n loginNode) lines(name string) []string {
	content, _ := os.ReadFile(filepath.Join(n.Dir, name))
	return strings.Fields(string(content))
}

func (n loginNode) killDaemon() {
	n.t.Helper()
	pid := rig.JSON[struct{ PID int }](n.Machine, "daemon", "status").PID
	if pid <= 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		n.t.Fatalf("the daemon, %d, could not be killed", pid)
	}
}

func (n loginNode) submissions(cluster string) int {
	return len(strings.Fields(n.lab.Run(cluster, "squeue", "--noheader", "--states=all", "--format=%A")))
}

// slowSbatch puts a script in front of the real sbatch. It waits while there is a file named before or after,
// and loses the answer if there is one named lose.
func (n loginNode) slowSbatch() {
	sbatch := n.Exec("sh", "-c", "command -v sbatch")
	n.Write("bin/sbatch", fmt.Sprintf(`#!/bin/sh
cd %s
pause() { if [ -e $1 ]; then echo yes > reached; while [ -e $1 ]; do sleep 0.1; done; fi; }
pause before
id=$(%s "$@") || exit
pause after
if rm lose 2>/dev/null; then echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1; fi
echo $id
`, n.Dir, sbatch))
	n.Env = append(n.Env, "PATH="+filepath.Join(n.Dir, "bin")+":"+n.Exec("printenv", "PATH"))
}

func TestSlurmJobsSpreadThroughADaemonKillAndAnOutage(t *testing.T) {
	n := newLoginNode(t)
	const jobs = 8
	for id := 1; id <= jobs; id++ {
		n.add("auto", "--", "./gated", "go", strconv.Itoa(id%3))
	}
	rig.Eventually(t, "all four GPUs are taken", func() bool { return len(n.lines("runs")) == 4 })
	n.await("5", job.Queued, "no cluster has a node with room")
	want := []api.Cluster{{Name: "alpha", GPUs: 2, Allocated: 2}, {Name: "beta", GPUs: 2, Allocated: 2}}
	rig.Eventually(t, "the listing has each cluster's load", func() bool {
		return slices.EqualFunc(rig.JSON[api.Listing](n.Machine, "ls").Clusters, want, func(got, want api.Cluster) bool {
			want.ReadAt = got.ReadAt
			return got == want
		})
	})

	regretted := n.add("alpha", "--", "./gated", "go")
	n.await(regretted, job.Running, "pending on alpha")

	n.killDaemon()
	n.lab.Down("alpha")
	n.Run("cancel", regretted)
	n.await(regretted, job.Cancelled, "before it started")
	var onAlpha string
	for id := range 4 {
		if j := n.await(strconv.Itoa(id+1), job.Running, ""); j.Cluster == "alpha" {
			onAlpha = strconv.Itoa(j.ID)
		}
	}
	n.await(onAlpha, job.Running, "Unable to contact slurm controller")
	named := n.add("alpha", "--gpus", "0", "--", "./gated", "go")
	n.await(named, job.Queued, "cluster alpha cannot be used")

	// The jobs on alpha come back without their controller, and beta takes the rest.
	n.Write("go", "")
	if result := n.Try("cotenant", "wait", "--timeout", "2m", fmt.Sprint("1-", jobs)); result.Status != 1 {
		t.Fatalf("wait: %+v", result)
	}
	n.lab.Up("alpha")
	n.Run("wait", "--timeout", "2m", named)

	ran := map[string]int{}
	for id := 1; id <= jobs; id++ {
		j, log := n.show(strconv.Itoa(id)), n.Run("logs", strconv.Itoa(id))
		if j.ExitCode.Or(-1) != id%3 || j.Attempts != 1 || (j.State == job.Succeeded) != (id%3 == 0) || log != fmt.Sprintf("job %d on %s", id, j.Cluster) {
			t.Errorf("job %d: %+v, with the log %q", id, j, log)
		}
		ran[j.Cluster]++
	}
	runs := slices.Sorted(slices.Values(n.lines("runs")))
	if ran["alpha"] != 2 || ran["beta"] != 6 || strings.Join(runs, " ") != "1 10 2 3 4 5 6 7 8" || n.submissions("alpha")+n.submissions("beta") != jobs+2 {
		t.Errorf("the clusters ran %v, the runs were %v, and Slurm has %d and %d", ran, runs, n.submissions("alpha"), n.submissions("beta"))
	}
}

func TestSlurmJobLeavesAClusterThatDiesBeforeTakingIt(t *testing.T) {
	n := newLoginNode(t)
	n.slowSbatch()
	n.Write("before", "")
	id := n.add("auto", "--", "sh", "-c", "echo $SLURM_CLUSTER_NAME >> runs")
	rig.Eventually(t, "sbatch has begun", func() bool { return len(n.lines("reached")) > 0 })
	first := n.show(id).Cluster
	n.lab.Down(first)
	n.Exec("rm", "before")
	if j := n.await(id, job.Succeeded, ""); j.Cluster == first || j.Attempts != 1 || !slices.Equal(n.lines("runs"), []string{j.Cluster}) {
		t.Errorf("it was for %s, and ran on %v: %+v", first, n.lines("runs"), j)
	}
}

func TestSlurmGetsAJobOnceWheneverItsSubmissionIsCut(t *testing.T) {
	n := newLoginNode(t)
	n.slowSbatch()
	for i, moment := range []string{"before", "after", "lose"} {
		n.Write(moment, "")
		id := n.add("alpha", "--mem", "3G", "--", "./gated", "go")
		if moment != "lose" {
			rig.Eventually(t, "sbatch has got that far", func() bool { return len(n.lines("reached")) > 0 })
			n.killDaemon()
			n.await(id, job.Running, map[string]string{"before": "an earlier sbatch", "after": "node alpha1"}[moment])
			n.Exec("rm", moment, "reached")
		}
		n.await(id, job.Running, "node alpha1")
		if got := n.submissions("alpha"); got != i+1 {
			t.Fatalf("%s: Slurm has %d jobs", moment, got)
		}
	}
	n.Write("go", "")
	n.Run("wait", "--timeout", "2m")
	if runs := n.lines("runs"); !slices.Equal(runs, []string{"1", "2", "3"}) {
		t.Errorf("the runs were %v", runs)
	}
}

func TestSlurmJobsAreLikeLocalOnes(t *testing.T) {
	n := newLoginNode(t)
	n.Env = append(n.Env, "CUDA_VISIBLE_DEVICES=7", "SBATCH_ARRAY_INX=1-5", "ODD=a,b\nc")
	if result := n.Try("cotenant", "add", "--cluster", "gamma", "--", "true"); result.Status == 0 || !strings.Contains(result.Stderr, "alpha, beta and auto") {
		t.Errorf("an unknown cluster: %+v", result)
	}
	exact := n.add("alpha", "--mem", "7G", "--", "X=1", "sh", "-c", `echo "$PWD|$ODD|$X|$CUDA_VISIBLE_DEVICES|$SLURM_SHARDS_ON_NODE|$1"`, "sh", "it's $a *")
	refused := n.add("alpha", "--gpus", "5", "--", "true")
	skipped := n.add("alpha", "--after", refused, "--", "true")
	retried := n.add("alpha", "--gpus", "0", "--retries", "1", "--", "sh", "-c", `test $COTENANT_ATTEMPT = 2`)
	limited := n.add("alpha", "--gpus", "0", "--time-limit", "1s", "--", "sleep", "60")
	local := n.Run("add", "--gpus", "0", "--after", exact, "--", "true")
	sweep := n.Run("sweep", "--cluster", "alpha", "--mem", "25%", "--param", "seed=1..3", "--", "echo", "seed", "{seed}")
	saver := n.add("beta", "--gpus", "2", "--stop-signal", "INT", "--", "sh", "-c", `trap 'echo saved; exit' INT; echo $COTENANT_JOB_ID > up; while :; do sleep 0.2; done`)
	pending := n.add("beta", "--", "./gated", "never")

	unshared := n.add("beta", "--", "./gated", "never")
	// Through run, so that the repository belongs to the queue's user.
	n.Run("run", "--gpus", "0", "--cpus", "0", "--", "sh", "-c", "git init -q; echo 'echo v1 > result' > code.sh; git add code.sh")
	frozen := n.add("beta", "--snapshot", "--hold", "--", "sh", "code.sh")
	n.Write("code.sh", "echo v2 > result")
	n.Run("release", frozen)

	n.await(pending, job.Running, "pending on beta")
	// A node that cannot open the log is as one that does not share the state folder.
	n.Exec("mkdir", "-p", string(n.await(unshared, job.Running, "pending on beta").History[0].Log))
	rig.Eventually(t, "the job that saves is up", func() bool { return len(n.lines("up")) > 0 })
	n.Run("cancel", pending, saver)
	n.await(pending, job.Cancelled, "before it started")
	n.await(saver, job.Cancelled, "")
	n.await(refused, job.Failed, "Requested node configuration is not available")
	n.await(skipped, job.Skipped, "")
	n.await(limited, job.Failed, "time limit")
	seeds := strings.Fields(sweep)
	n.Run(append([]string{"wait", "--timeout", "2m", exact, retried, local, frozen}, seeds...)...)
	for id, want := range map[string]string{exact: n.Dir + "|a,b\nc|1|0|3|it's $a *", saver: "saved", seeds[2]: "seed 3"} {
		if got := n.Run("logs", id); got != want {
			t.Errorf("job %s printed %q, want %q", id, got, want)
		}
	}
	n.await(unshared, job.Failed, "the nodes must be able to write")
	if got := n.lines("result"); !slices.Equal(got, []string{"v1"}) {
		t.Errorf("the snapshot left %q", got)
	}
	rig.Eventually(t, "Slurm holds nothing more", func() bool { return n.lab.Run("beta", "squeue", "--noheader") == "" })
	if runs := n.lines("runs"); len(runs) > 0 || n.show(retried).Attempts != 2 {
		t.Errorf("the cancelled job ran %d times, and the retried one %d", len(runs), n.show(retried).Attempts)
	}
}
