package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// A queuer is cotenant or a peer, with a machine of its own and a number of slots.
type queuer struct {
	*rig.Machine
	name           string
	adding, ending []string // the commands that queue a job, and that wait for them all
	slots          int
}

func (q queuer) add(command ...string) { q.Exec(q.adding[0], slices.Concat(q.adding[1:], command)...) }
func (q queuer) wait()                 { q.Exec(q.ending[0], q.ending[1:]...) }

// block fills the slots with jobs that end, at once, when the function returned is called.
func (q queuer) block() (unblock func()) {
	for i := range q.slots {
		q.add(q.Write(fmt.Sprint("block", i), fmt.Sprintf("#!/bin/sh\nmkfifo gate%d\nread line < gate%[1]d\nexit 0\n", i)))
	}
	q.Exec("sh", "-c", fmt.Sprintf("until test $(ls | grep -c gate) = %d; do sleep 0.05; done", q.slots))
	return func() { q.Exec("sh", "-c", "for gate in gate*; do echo > $gate; rm $gate; done") }
}

func cotenant(b *testing.B, slots int) queuer {
	m := rig.New(b, slices.Repeat([]int{24576}, slots)...)
	m.Configure("")
	m.Run("daemon", "start")
	return queuer{m, "cotenant", []string{"cotenant", "add", "--"}, []string{"cotenant", "wait"}, slots}
}

// fill queues jobs that are all different, as a long queue's are.
func (q queuer) fill(count int, flags ...string) {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "true train.py --config runs/%d.yaml --seed %[1]d\n", i)
	}
	q.Run(append([]string{"add", "--file", q.Write("jobs.txt", lines.String())}, flags...)...)
}

func taskSpooler(b *testing.B, slots int) queuer {
	needs(b, "tsp")
	m := rig.New(b)
	m.Env = append(m.Env, "TMPDIR="+m.Dir, "TS_SLOTS="+strconv.Itoa(slots))
	return queuer{m, "task-spooler", []string{"tsp"}, []string{"tsp", "-w"}, slots}
}

// pueue starts with a number of jobs queued, and paused. They are written into its state, because adding them takes minutes.
func pueue(b *testing.B, slots, queued int) queuer {
	needs(b, "pueue")
	m := rig.New(b)
	q := queuer{m, "pueue", []string{"pueue", "add", "--"}, []string{"pueue", "wait", "--quiet"}, slots}
	answers := func() bool { return m.Try("pueue", "group").Status == 0 }
	m.Start("pueued")
	rig.Eventually(b, "pueue answers", answers)
	m.Exec("pueue", "parallel", strconv.Itoa(slots))
	if queued == 0 {
		return q
	}
	m.Exec("pueue", "pause")
	q.add("true", "train.py", "--config", "runs/0.yaml", "--seed", "0")
	m.Exec("pueue", "shutdown")
	rig.Eventually(b, "pueue has stopped", func() bool { return len(m.Processes()) == 0 })
	copyFirstTask(b, filepath.Join(m.Dir, ".local/share/pueue/state.json"), queued)
	m.Start("pueued")
	rig.Eventually(b, "pueue answers", answers)
	if listed := strings.Count(m.Exec("pueue", "status"), "Queued"); listed != queued {
		b.Fatalf("pueue has %d jobs queued, want %d", listed, queued)
	}
	return q
}

func copyFirstTask(b *testing.B, path string, count int) {
	var state map[string]map[string]json.RawMessage
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &state)
	}
	var task map[string]any
	if err == nil {
		err = json.Unmarshal(state["tasks"]["0"], &task)
	}
	for id := 1; id < count && err == nil; id++ {
		task["id"] = id
		state["tasks"][strconv.Itoa(id)], err = json.Marshal(task)
	}
	if err == nil {
		content, err = json.Marshal(state)
	}
	if err == nil {
		err = os.WriteFile(path, content, 0o600)
	}
	if err != nil {
		b.Fatal(err)
	}
}
