package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// A tenant is another Unix user of a machine, with a queue of their own.
type tenant struct {
	t   *testing.T
	m   *rig.Machine
	uid int
	dir string
}

func newTenant(t *testing.T, m *rig.Machine, uid int, settings string) tenant {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root, to act as several Unix users")
	}
	root := filepath.Dir(m.Home)
	u := tenant{t, m, uid, filepath.Join(root, "user"+strconv.Itoa(uid))}
	for _, err := range []error{
		os.Mkdir(u.dir, 0o700), os.Chown(u.dir, uid, uid), os.Chmod(filepath.Join(root, "gpus"), 0o666),
		os.WriteFile(filepath.Join(u.dir, "config.toml"), []byte(rig.FastSettings+settings), 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return u
}

func (u tenant) command(args ...string) *exec.Cmd {
	cmd := u.m.Command("cotenant", args...)
	cmd.Dir, cmd.Env = u.dir, append(slices.Clone(cmd.Env), "COTENANT_HOME="+u.dir, "HOME="+u.dir, "XDG_CACHE_HOME="+filepath.Join(u.dir, "cache"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.uid), Gid: uint32(u.uid)}}
	return cmd
}

func (u tenant) run(args ...string) {
	u.t.Helper()
	out, err := u.command(args...).CombinedOutput()
	if err != nil {
		u.t.Errorf("user %d: cotenant %s: %v\n%s", u.uid, strings.Join(args, " "), err, out)
	}
}

// stream is the arguments that queue many like jobs.
func stream(count, gigabytes int, work string, flags ...string) []string {
	return slices.Concat(
		[]string{"sweep", "--mem", fmt.Sprint(gigabytes, "G"), "--util", "5", "--param", fmt.Sprint("n=1..", count)}, flags,
		[]string{"--", "N={n}", "gpurig", "job", "--mem", fmt.Sprint(gigabytes * 1024), "--util", "5", "--delay", "0.02", "--work", work},
	)
}

func TestThreeUsersRaceOntoTwoGPUs(t *testing.T) {
	t.Parallel()
	queued, byRun := 16, 4
	if os.Getenv("COTENANT_LONG") != "" {
		queued, byRun = 284, 50
	}
	m := rig.New(t, 24576, 24576)
	var users sync.WaitGroup
	for i, gigabytes := range []int{4, 7, 11} {
		u := newTenant(t, m, 61001+i, "")
		users.Go(func() {
			u.run(stream(queued, gigabytes, "0.1", "--retries", "0")...)
			u.run("wait", "--timeout", "10m")
		})
		users.Go(func() {
			for range byRun {
				u.run("run", "--timeout", "3m", "--mem", "9G", "--util", "5", "--", "gpurig", "job", "--mem", "9216", "--delay", "0.02", "--work", "0.05")
			}
		})
	}
	users.Wait()
	if stats := m.Stats(); stats.OOMs > 0 || stats.Finished != 3*(queued+byRun) || stats.MostSharing < 2 {
		t.Errorf("%+v, want %d finished side by side and no out-of-memory failure", stats, 3*(queued+byRun))
	}
}

func TestAColleaguesOneJobIsNotShutOutByFiveHundred(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"small": {"--mem", "4G"}, "large": {"--mem", "18G"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 24576)
			colleague := newTenant(t, m, 61001, "[queue]\nstarve_after = '300ms'\n")
			m.Run(stream(500, 4, "0.5", "--priority", "99")...)
			colleague.run(slices.Concat([]string{"add", "--util", "5"}, flags, []string{"--", "sleep", "600"})...)
			rig.Eventually(t, "status shows the colleague's claim", func() bool {
				return slices.ContainsFunc(rig.JSON[machine.View](m, "status").GPUs[0].Claims, func(c machine.Claim) bool {
					return c.User == "61001" && c.Name == "sleep" && !c.JobID.Known
				})
			})
			if left := rig.JSON[api.Listing](m, "ls", "1").Counts[job.Queued]; left < 300 {
				t.Errorf("only %d of the 500 were still waiting", left)
			}
		})
	}
}

func TestALargeJobIsNotStarvedUnderAnyPolicy(t *testing.T) {
	t.Parallel()
	for _, policy := range []config.Policy{config.FIFO, config.MMU, config.PriorityFIFO, config.PriorityMMU} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 24576)
			m.Configure(rig.FastSettings + fmt.Sprintf("[queue]\nstarve_after = '300ms'\npolicy = '%s'\n", policy))
			m.Run(stream(5, 4, "1", "--stagger", "150ms")...)
			rig.Eventually(t, "the small jobs have started", func() bool { return rig.JSON[api.Job](m, "show", "5").Attempts > 0 })
			m.Run("pause")
			large := m.Run("add", "--mem", "18G", "--util", "5", "--", "gpurig", "job", "--mem", "18432", "--work", "0")
			m.Run(stream(300, 4, "0.5")...)
			m.Run("resume")
			m.Run("wait", "--timeout", "2m", large)
			if left := rig.JSON[api.Listing](m, "ls", "1").Counts[job.Queued]; left < 200 || m.Stats().OOMs > 0 {
				t.Errorf("%d of the 300 were still waiting; %+v", left, m.Stats())
			}
		})
	}
}

func TestAStoppedWaiterBlocksNobodyForLong(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Run("add", "--", "sleep", "600")
	waiter := m.Start("cotenant", "run", "--", "true")
	rig.Eventually(t, "the run waits", func() bool { return len(rig.JSON[machine.View](m, "status").Waiters) == 1 })
	rig.Freeze(t, waiter.Pid)
	m.Run("add", "--", "true")
	m.Run("cancel", "1")
	m.Run("wait", "--timeout", "40s", "2")
}

func TestADeletedClaimIsPutBack(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Run("add", "--mem", "8G", "--", "gpurig", "job", "--work", "600")
	claimed := func() bool {
		claims := rig.JSON[machine.View](m, "status").GPUs[0].Claims
		return len(claims) == 1 && claims[0].Use.Known
	}
	rig.Eventually(t, "the job uses its claim", claimed)
	m.Run("daemon", "stop")
	m.Exec("sh", "-c", `rm "$COTENANT_LEDGER"/*`)
	rig.Eventually(t, "the claim is back", claimed)
}

func TestShortJobsLeaveNoPhantomMemory(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	// With these a phantom would outlast the test.
	m.Configure("[monitor]\ninterval = '10ms'\n[admission]\nlinger = '10m'\n")
	m.Run(stream(200, 2, "0.01")...)
	m.Run("wait")
	m.Run("wait", "--timeout", "40s", m.Run("add", "--mem", "23G", "--", "true"))
	if stats := m.Stats(); stats.OOMs > 0 || stats.Finished != 200 {
		t.Errorf("%+v", stats)
	}
}
