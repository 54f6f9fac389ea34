package released

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"cotenant/internal/testing/rig"
)

// A queue is a machine, and the binary that a user types there.
type queue struct {
	*rig.Machine
	t      *testing.T
	binary string
}

func (q queue) with(binary string) queue {
	q.binary = binary
	return q
}

func (q queue) run(args ...string) string {
	q.t.Helper()
	return q.Exec(q.binary, args...)
}

func (q queue) decode(printed string) (document any) {
	q.t.Helper()
	if err := json.Unmarshal([]byte(printed), &document); err != nil {
		q.t.Fatalf("%v in %q", err, printed)
	}
	return document
}

func (q queue) show(id string) map[string]any {
	q.t.Helper()
	return q.decode(q.run("show", id, "--json")).(map[string]any)
}

func (q queue) awaitKnown(id, key string) {
	q.t.Helper()
	rig.Eventually(q.t, "job "+id+" has a "+key, func() bool {
		value := q.show(id)[key]
		return value != nil && value != ""
	})
}

func (q queue) daemonBinary() string {
	pid := q.decode(q.run("daemon", "status", "--json")).(map[string]any)["pid"].(float64)
	path, _ := os.Readlink(filepath.Join("/proc", strconv.Itoa(int(pid)), "exe"))
	return path
}

// The jobs that fill makes, in its order. The sweep's are 4 and 5.
const (
	succeeded = "1"
	failed    = "2"
	held      = "3"
	running   = "6"
	waiting   = "7"
)

// train holds the MiB of its first argument on its GPU until the file of its second exists.
const train = `#!/bin/sh
gpurig job --mem "$1" --util 30 --work 600 &
echo began
until [ -e "$2" ]; do sleep 0.1; done
kill $!
echo ended | tee "$COTENANT_JOB_ID.result"
`

// fill makes a git work tree on a machine with one GPU, and a job in each state that lasts.
func fill(t *testing.T, binary string) queue {
	q := queue{rig.New(t, 24576), t, binary}
	q.Write("train", train)
	q.Exec("sh", "-c", "git init -q && git add train && git -c user.name=test -c user.email=test@example.com commit -qm train")
	q.run("config", "set", "queue.keep_free", "0")

	q.run("add", "--mem", "auto", "--", "./train", "3000", q.gate("first"))
	q.awaitKnown(succeeded, "util_percent")
	q.awaitKnown(succeeded, "peak_memory_bytes")
	q.open("first")
	q.run("wait", succeeded)
	q.run("add", "--gpus", "0", "--retries", "1", "--shell", "--", "echo broken; exit 3")
	q.run("add", "--hold", "--name", "later", "--priority", "2", "--time-limit", "1h", "--after", succeeded, "--", "true")
	q.run("sweep", "--gpus", "0", "--param", "seed=1,2", "--", "echo", "{seed}")
	q.Try(binary, "wait", failed, "s1")

	q.run("add", "--mem", "8G", "--util", "30", "--snapshot", "--", "./train", "6000", q.gate("second"))
	q.awaitKnown(running, "used_memory_bytes")
	q.awaitKnown(running, "last_line")
	q.run("add", "--", "true")
	q.awaitKnown(waiting, "reason")
	return q
}

// gate is the path of a file that a job waits for, outside its work tree and its snapshot.
func (q queue) gate(name string) string { return filepath.Join(filepath.Dir(q.Dir), name) }

func (q queue) open(gate string) {
	q.t.Helper()
	if err := os.WriteFile(q.gate(gate), nil, 0o600); err != nil {
		q.t.Fatal(err)
	}
}
