package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// The training stops half way for as long as the test has the gate locked. It learns best at lr=3e-3 with wd=0.1.
const pretendTraining = `#!/bin/sh
case $1 in *[!0-9e.-]*) echo "ValueError: could not convert string to float: '$1'"; exit 1; esac
epochs() {
	awk -v lr="$1" -v wd="$2" -v from="$3" -v to="$4" 'BEGIN {
		off = log(lr / 3e-3); top = 0.9 - 0.05 * off * off + 0.45 * wd
		for (e = from; e <= to; e++) {
			acc = 0.1 + (top - 0.1) * (1 - exp(-e / (7 - off))) + 0.006 * sin(e * (1.3 + off + 5 * wd))
			printf "Epoch %d/60 - loss: %.4f - val_acc: %.4f\n", e, -log(acc), acc
		}
	}'
}
epochs "$1" "$2" 1 30
flock --shared gate true
epochs "$1" "$2" 31 60
`

func TestDashboardFromASweepToItsAnswer(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	m.Write("train", pretendTraining)
	gate, err := os.Open(m.Write("gate", ""))
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Close()
	if err := syscall.Flock(int(gate.Fd()), syscall.LOCK_EX); err != nil {
		t.Fatal(err)
	}
	m.Run(strings.Fields("sweep --mem 2G --util 5 --metric val_acc --param lr=1e-4,3e-4,1e-3,3r-3,1e-2,3e-2 --param wd=0,0.1 -- ./train {lr} {wd}")...)

	term := m.Terminal(rig.Window{Columns: 120, Rows: 36})
	term.Await("0/12 done, 2 failed", "10 running")
	term.Type("\r")
	term.Await("lr=3r-3  wd=0.1", "lr=1e-4  wd=0    val_acc=0.")
	term.Type("c")
	term.Await("Sweep s1", "highest val_acc first", "could not convert", "30 values printed")

	m.Run("set", "7-8", "--param", "lr=3e-3")
	m.Run("retry", "s1")
	onTop := func(row string) {
		t.Helper()
		pattern := regexp.MustCompile(`ID +STATE +lr +wd +val_acc.*\n. +` + row)
		term.Until("the top row is "+row, pattern.MatchString)
	}
	onTop(`8 +running +3e-3 +0\.1 `)
	term.Type("M", "loss", rig.Enter)
	term.Until("all have a loss", func(screen string) bool {
		return len(regexp.MustCompile(`running +\S+ +\S+ +0\.\d+ +\d\.\d+ `).FindAllString(screen, -1)) == 12
	})

	term.Type("Gx")
	term.Await("Cancel job 1 ")
	term.Type("y")
	awaitFirstJob(t, m, job.Cancelled)
	gate.Close()
	term.Await("11/12 done, 1 cancelled", "60 values printed")
	onTop(`8 +succeeded +3e-3 +0\.1 `)
	if screen := term.AwaitGone("Cancelled job"); !strings.ContainsFunc(screen, func(r rune) bool { return '⠁' <= r && r <= '⣿' }) {
		t.Errorf("there is no curve:\n%s", screen)
	}
	picture(term, "sweep")
	term.Type("c")
	term.Await("lowest loss first")
	term.Resize(80, 24)
	term.Await("12/12", "60 values printed")
	picture(term, "sweep-loss-80")

	ranked := rig.JSON[api.Listing](m, "ls", "s1", "--sort=-val_acc").Jobs
	if ranked[0].ID != 8 || ranked[11].ID != 1 {
		t.Errorf("ls ranks job %d first, and job %d last", ranked[0].ID, ranked[11].ID)
	}
}

func TestTablesDropColumnsInANarrowPane(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Run(strings.Fields("sweep --name a-rather-long-name-for-a-job --mem 16G --metric acc --param learning_rate=0.001,0.01 -- " +
		"gpurig job --mem 9000 --work 600 --delay {learning_rate}")...)
	m.Run("add", "--name", "a-rather-long-name-for-a-job", "--", "true")
	rig.Eventually(t, "the job has its memory", func() bool { return strings.Contains(m.Run("status"), "gpurig job") })
	for command, wanted := range map[string][]string{
		"ls":               {"queued", "0/2 done"},
		"ls s1 --sort acc": {"learning_rate", "acc", "0.001"},
		"status":           {"UTIL", "ROOM", "gpurig job", "NEEDS"},
	} {
		term := m.Terminal(rig.Window{Columns: 45, Rows: 40}, strings.Fields(command)...)
		term.Wait()
		term.Await(wanted...)
		for line := range strings.Lines(term.Raw()) {
			if len(strings.TrimRight(line, "\r\n")) > 45 {
				t.Errorf("%s wraps: %q", command, line)
			}
		}
	}
}

func TestDashboardEditsASweepsCommand(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Run("sweep", "--gpus", "0", "--hold", "--param", "p=1,a b", "--", "echo", "{p}")
	term := m.Terminal(rig.Window{})
	term.Await("0/2 done")
	term.Type("e")
	term.Await("Edit sweep s1", "{p}")
	term.Type(rig.Up, " again={p}", rig.Enter)
	term.Await("Changed 2 jobs")
	m.Run("release", "s1")
	m.Run("wait", "s1")
	if printed := m.Run("logs", "s1"); printed != "1| 1 again=1\n2| a b again=a b" {
		t.Errorf("the jobs printed %q", printed)
	}
}
