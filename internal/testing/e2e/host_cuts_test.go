package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// awaitCommit returns as the host's daemon writes to its database, which is just before it answers, or when done is closed.
func awaitCommit(host rig.Host, done <-chan struct{}) {
	journals, _ := filepath.Glob(filepath.Join(host.Home, "hosts", "*", "queue.db-wal"))
	written := func() (at time.Time) {
		if info, err := os.Stat(journals[0]); err == nil {
			at = info.ModTime()
		}
		return at
	}
	for before := written(); written().Equal(before); {
		select {
		case <-done:
			return
		case <-time.After(200 * time.Microsecond):
		}
	}
}

// addUnderCuts cuts the connection during each submission: at any moment, or as the job is committed.
func addUnderCuts(t *testing.T, here *rig.Machine, host rig.Host, numbers []int) (ids []string) {
	random := rand.New(rand.NewPCG(uint64(numbers[0]), 0))
	takes := 200 * time.Millisecond
	for _, n := range numbers {
		done := make(chan struct{})
		var cutting sync.WaitGroup
		cutting.Go(func() {
			if random.IntN(2) == 0 {
				awaitCommit(host, done)
			} else {
				select {
				case <-time.After(time.Duration(random.Int64N(int64(takes)))):
				case <-done:
				}
			}
			host.Server.Cut()
		})
		began := time.Now()
		result := here.Try("cotenant", "add", "--host", host.Name, "--gpus", "0", "--", "sh", "-c", fmt.Sprintf("echo %d >> ran", n))
		close(done)
		cutting.Wait()
		takes = time.Since(began)
		if result.Status != 0 {
			t.Errorf("submission %d: %+v", n, result)
		}
		ids = append(ids, strings.TrimSpace(result.Stdout))
	}
	return ids
}

func TestSubmissionsUnderCutsEachRunOnce(t *testing.T) {
	t.Parallel()
	total := 24
	if os.Getenv("COTENANT_LONG") != "" {
		total = 200
	}
	numbers := make([]int, total)
	for i := range numbers {
		numbers[i] = i
	}
	here := rig.New(t)
	hosts := here.Hosts(24576, "a", "b")
	ids := make([][]string, len(hosts))
	var adding sync.WaitGroup
	for i, host := range hosts {
		host.Run("pause") // so that each commit is a submission's
		adding.Go(func() { ids[i] = addUnderCuts(t, here, host, numbers[i*total/2:(i+1)*total/2]) })
	}
	adding.Wait()
	for _, host := range hosts {
		host.Run("resume")
		host.Run("wait")
		if made := host.Server.Accepted(); made < total/4 { // a cut that comes before the connection ends none
			t.Errorf("only %d connections to %s were cut", made, host.Name)
		}
	}
	here.Run(append([]string{"wait"}, slices.Concat(ids...)...)...)
	var ran []int
	for word := range strings.FieldsSeq(here.Exec("cat", "ran")) {
		n, _ := strconv.Atoi(word)
		ran = append(ran, n)
	}
	slices.Sort(ran)
	if !slices.Equal(ran, numbers) {
		t.Errorf("these ran: %v", ran)
	}
}

// linkIsAsking reports whether a link on the machine has a request with its daemon.
func linkIsAsking(m *rig.Machine) bool {
	for _, pid := range m.Processes() {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/[3-9]", pid))
		for _, file := range files {
			target, _ := os.Readlink(file)
			if bytes.HasPrefix(line, []byte("cotenant\x00link")) && strings.HasPrefix(target, "socket:") {
				return true
			}
		}
	}
	return false
}

func TestAnUnansweredSubmissionCanBeTypedAgain(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	lab.Run("daemon", "start")
	daemon := rig.JSON[api.Status](lab.Machine, "daemon", "status").PID
	jobs := func() int { return len(rig.JSON[api.Listing](lab.Machine, "ls").Jobs) }
	add := []string{"add", "--host", "lab", "--hold", "--", "true"}

	rig.Freeze(t, daemon)
	client := here.Start("cotenant", add...)
	rig.Eventually(t, "the submission has arrived", func() bool { return linkIsAsking(lab.Machine) })
	rig.Freeze(t, client.Pid)
	_ = syscall.Kill(daemon, syscall.SIGCONT)
	rig.Eventually(t, "it is queued", func() bool { return jobs() == 1 })
	_ = client.Kill()
	rig.Eventually(t, "the client has gone", func() bool { return client.Signal(syscall.Signal(0)) != nil })

	wantResult(t, here.Try("cotenant", add...), 0, "lab:1\n", "queued once")
	wantResult(t, here.Try("cotenant", add...), 0, "lab:2\n")
	if jobs() != 2 {
		t.Errorf("there are %d jobs", jobs())
	}
}

func TestWaitAndLogsOutlastTheirConnection(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	id := here.Run("add", "--host", "lab", "--gpus", "0", "--", "sh", "-c",
		`n=0; until [ -e enough ]; do n=$((n+1)); printf 'line '; sleep 0.02; echo $n; done; echo $n > count; exit 3`)
	here.Start("sh", "-c", "cotenant logs -f "+id+" > followed 2> said; echo $? > logs.status")
	here.Start("sh", "-c", "cotenant wait --host lab 2> waited; echo $? > wait.status")
	read := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(here.Dir, name))
		return string(content)
	}
	grows := func() {
		size := len(read("followed"))
		rig.Eventually(t, "more lines come", func() bool { return len(read("followed")) > size+100 })
	}
	for range 3 {
		grows()
		lab.Server.Cut()
	}
	grows()
	lab.Server.SetDown(true)
	here.Write("enough", "")
	rig.Eventually(t, "both say that the host has gone", func() bool {
		return strings.Contains(read("said"), "tried again") && strings.Contains(read("waited"), "tried again") && read("count") != ""
	})
	lab.Server.SetDown(false)
	rig.Eventually(t, "both have ended", func() bool { return read("logs.status") != "" && read("wait.status") != "" })

	var want strings.Builder
	count, _ := strconv.Atoi(strings.TrimSpace(read("count")))
	for n := range count {
		fmt.Fprintln(&want, "line", n+1)
	}
	if read("followed") != want.String() || read("logs.status") != "0\n" {
		t.Errorf("logs -f of %d lines:\n%s%s", count, read("followed"), read("said"))
	}
	if read("wait.status") != "1\n" || !strings.Contains(read("waited"), "job lab:1 ") {
		t.Errorf("wait: %s%s", read("wait.status"), read("waited"))
	}
}
