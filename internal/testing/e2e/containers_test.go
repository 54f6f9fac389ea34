package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

// A dock is a machine with two GPUs and a stand-in for Docker and Podman.
type dock struct {
	night
	engine string
}

func newDock(t *testing.T) dock {
	n := newNight(t, 24576, 24576)
	return dock{n, n.StandInEngine()}
}

// line queues a shell line, and command a plain command.
func (n night) line(flags, line string) string {
	n.t.Helper()
	return n.Run(slices.Concat([]string{"add", "--shell"}, strings.Fields(flags), []string{"--", line})...)
}

func (n night) command(words string) string {
	n.t.Helper()
	return n.Run(strings.Fields("add " + words)...)
}

type gpuProcess struct {
	PID           int    `json:"pid"`
	ClaimID       string `json:"claim_id"`
	JobID         int    `json:"job_id"`
	ContainerID   string `json:"container_id"`
	ContainerName string `json:"container_name"`
}

type gpuStatus struct {
	GPUs []struct {
		UUID      string       `json:"uuid"`
		Room      config.Bytes `json:"memory_room_bytes"`
		Processes []gpuProcess `json:"processes"`
	} `json:"gpus"`
}

func (n night) status() gpuStatus { return rig.JSON[gpuStatus](n.Machine, "status") }

func (n night) awaitOnGPU(what string, wanted func(gpuProcess) bool) (found gpuProcess) {
	n.t.Helper()
	rig.Eventually(n.t, what+" is on a GPU", func() bool {
		for _, gpu := range n.status().GPUs {
			if i := slices.IndexFunc(gpu.Processes, wanted); i >= 0 {
				found = gpu.Processes[i]
				return true
			}
		}
		return false
	})
	return found
}

// awaitMatched gives a process that counts as a job's.
func (n night) awaitMatched(id string) proc.Process {
	n.t.Helper()
	matched := n.awaitOnGPU("a process of job "+id, func(p gpuProcess) bool { return strconv.Itoa(p.JobID) == id })
	p, _ := proc.Find(matched.PID)
	return p
}

func (n night) awaitLog(id, text string) {
	n.t.Helper()
	rig.Eventually(n.t, "job "+id+" prints "+text, func() bool { return strings.Contains(n.Try("cotenant", "logs", id).Stdout, text) })
}

func (n night) expectGone(p proc.Process) {
	n.t.Helper()
	if p.Alive() {
		n.t.Errorf("the container's %s has outlived its job", p.Name)
	}
}

// startOutsider runs a container that is no job's.
func (d dock) startOutsider(name string) gpuProcess {
	d.t.Helper()
	d.Exec(filepath.Join(d.engine, "docker"), "run", "-d", "--name", name, "--gpus", "device="+d.status().GPUs[0].UUID,
		"image", "gpurig", "job", "--mem", "2048", "--work", "600")
	return d.awaitOnGPU("the outsider", func(p gpuProcess) bool { return p.ContainerID != "" })
}

func (d dock) calls() string {
	calls, _ := os.ReadFile(filepath.Join(d.engine, "calls"))
	return string(calls)
}

func TestAContainerIsMatchedLearnedAndCancelled(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"docker", "podman", "apptainer"} {
		t.Run(engine, func(t *testing.T) {
			n := newNight(t, 24576, 24576)
			start := engine + " run --rm -it --gpus all image"
			if engine == "apptainer" {
				start = "apptainer exec --cleanenv " + n.Apptainer()
			} else {
				n.StandInEngine()
			}
			n.Write("train", `echo "job $COTENANT_JOB_ID, token ${COTENANT_TOKEN:+kept}"; exec gpurig job --mem 4096 --work 600`)
			words := "--on 1 --mem auto -- " + start + " sh " + filepath.Join(n.Dir, "train") + " --seed "
			first := n.command(words + "1")
			process := n.awaitMatched(first)
			n.says(n.Run("logs", first), "[cotenant: added ", "job 1, token kept", "running on GPU 1")
			if gpus := n.status().GPUs; len(gpus[0].Processes) != 0 {
				t.Errorf("it is on another GPU too: %+v", gpus)
			}

			// The second fits beside the first once that has settled, and only if it is counted once.
			second := n.command(words + "2")
			n.awaitMatched(second)
			n.says(n.show(second).MemoryFrom, "4G")
			if room := n.status().GPUs[1].Room; room < 10*config.GiB {
				t.Errorf("two jobs of 4G leave room for only %s", room)
			}

			n.Run("cancel", first)
			ended, _ := endOf(n.Machine, first)
			n.expectGone(process)
			if ended.State != job.Cancelled || ended.PeakMemory.Value != 4*config.GiB {
				t.Errorf("it is %s, with a peak of %v", ended.State, ended.PeakMemory)
			}
			n.awaitMatched(second)
		})
	}
}

func TestAContainerEndsWithItsJob(t *testing.T) {
	d := newDock(t)
	outsider, _ := proc.Find(d.startOutsider("bystander").PID)
	d.Write("launch.sh", `sh "$(dirname "$0")/inner.sh"`)
	d.Write("inner.sh", "docker run -d --rm image gpurig job --work 600")
	d.Write("saves", "trap 'echo saved; exit 0' TERM; gpurig job --work 600 & wait")
	const room = "--mem 2G --util 10 "
	saving := d.command(room + "-- docker run image sh saves")
	detached := d.command(room + "-- ./launch.sh")
	limited := d.line(room, "docker run image gpurig job --work 600 | cat")
	orphaned := d.line(room, "echo $PPID >4.runs; docker run image gpurig job --work 600; true")
	pulling := d.command(room + "-- docker run endless true")
	var processes []proc.Process
	for _, id := range []string{saving, detached, limited, orphaned} {
		processes = append(processes, d.awaitMatched(id))
	}
	d.awaitLog(pulling, "Pulling")

	d.Run("cancel", saving, detached, pulling)
	d.Run("set", limited, "--time-limit", "1s")
	d.kill(d.awaitRun(orphaned))
	for _, id := range []string{saving, detached, pulling} {
		if j, _ := endOf(d.Machine, id); j.State != job.Cancelled {
			t.Errorf("job %s is %s: %s", id, j.State, j.Reason)
		}
	}
	d.says(d.Run("logs", saving), "saved")
	timedOut, _ := endOf(d.Machine, limited)
	d.says(timedOut.Reason, "time limit")
	rig.Eventually(t, "the killed supervisor is noticed", func() bool { return strings.Contains(d.Run("show", orphaned), "supervisor was killed") })
	for _, p := range processes {
		d.expectGone(p)
	}
	if !outsider.Alive() {
		t.Error("a container that no job started was stopped")
	}
}

func TestAClaimLastsUntilItsContainerHasGone(t *testing.T) {
	d := newDock(t)
	id := d.command("--mem 2G --grace 0s -- docker run image gpurig job --work 600")
	process := d.awaitMatched(id)
	stuck := filepath.Join(d.engine, "stuck")
	d.check(os.WriteFile(stuck, nil, 0o600))
	d.Run("cancel", id)
	rig.Eventually(t, "it has tried three times", func() bool { return strings.Count(d.calls(), "docker kill") >= 3 })
	if claims := d.claims(); len(claims) != 1 || len(claims[0].Containers) != 1 || !process.Alive() {
		t.Fatalf("the claims are %+v", claims)
	}
	d.check(os.Remove(stuck))
	rig.Eventually(t, "the claim has gone", func() bool { return len(d.claims()) == 0 })
	d.expectGone(process)
}

func TestTheOutcomeOfAContainerIsTrue(t *testing.T) {
	d := newDock(t)
	d.Write("late", "sleep 1; echo last words; exit $1")
	d.Write("readme.sh", "#!/bin/bash\ndocker run --rm -it --runtime=nvidia \\\n  --ipc=host --shm-size 8g --user $(id -u) \\\n"+
		"  -e NVIDIA_VISIBLE_DEVICES=all image \"$@\"")
	d.Write("exp/by-name.sh", "docker run -d image sh late 7")
	d.Write("by-path.sh", d.engine+"/docker run -d image sleep 600")
	d.Write("mixed.sh", d.engine+"/docker run -d image true; ls")
	d.Write("sudo-bin/sudo", "#!/bin/sh\n[ $1 = -n ] && shift\nexec env -i PATH=$PATH \"$@\"")
	d.Env = append(d.Env, "PATH="+filepath.Join(d.Dir, "sudo-bin")+":"+d.Exec("printenv", "PATH"))
	cases := []struct {
		shell   bool
		command string
		code    int
		log     string
	}{
		{false, "docker run --rm image sh late 3", 3, "last words"},
		{false, "docker run -d --rm image sh late 0", 0, "last words"},
		{false, "docker run -d --rm image sh late 4", 4, "last words"},
		{false, "docker run -d missing", 125, "pull access denied"},
		{false, "sudo docker run -d image printenv COTENANT_JOB_ID", 0, "\n5"},
		{true, "id=$(docker run -d --rm image sh late 5); echo started", 5, "last words"},
		{true, "docker run -d --name server image sleep 600 && docker stop server", 0, ""},
		{true, "docker run --gpus device=7 image true", 0, "names GPUs of its own"},
		{true, "docker run image sh -c 'touch up; sleep 1; exit 6' & until test -e up; do sleep 0.1; done", 6, ""},
		{false, "./readme.sh gpurig job --work 0.1", 0, "running on GPU"},
		{true, "cd exp && bash by-name.sh", 7, "last words"},
		{false, "bash by-path.sh", 126, "call it by its name"},
		{false, "bash mixed.sh", 0, "call it by its name"},
		// The recipe of earlier releases.
		{true, `docker run --rm --init --gpus "\"device=$COTENANT_GPU_UUIDS\"" -v "$PWD:/work" -w /work image gpurig job --work 0.1`, 0, "running on GPU"},
	}
	for _, c := range cases {
		if c.shell {
			d.line("--mem 2G --util 10", c.command)
		} else {
			d.command("--mem 2G --util 10 -- " + c.command)
		}
	}
	for i, c := range cases {
		id := strconv.Itoa(i + 1)
		j, notes := endOf(d.Machine, id)
		log := d.Run("logs", id)
		if j.ExitCode.Or(noCode) != c.code || (j.State == job.Succeeded) != (c.code == 0) || !strings.Contains(log+notes, c.log) {
			t.Errorf("%s: %s with %v, notes %q\n%s", c.command, j.State, j.ExitCode, notes, log)
		}
	}
}

func TestAServiceThatFailsFailsItsJob(t *testing.T) {
	d := newDock(t)
	d.Write("good", "exit 0")
	d.Write("bad", "exit 3")
	const room = "--mem 2G --util 10 "
	for id, code := range map[string]int{
		d.command(room + "-- docker compose up good bad"):               3,
		d.command(room + "-- " + d.engine + "/docker compose up bad"):   3,
		d.line(room, "docker compose up good && docker compose up bad"): 3,
		d.command(room + "-- docker compose up good"):                   0,
	} {
		j, _ := endOf(d.Machine, id)
		if j.ExitCode.Or(noCode) != code || job.InDoubt(j.State, j.Reason) {
			t.Errorf("%q is %s: %s", j.Command, j.State, j.Reason)
		}
	}
}

func TestASuccessThatCannotBeCheckedSaysSo(t *testing.T) {
	d := newDock(t)
	d.check(os.WriteFile(filepath.Join(d.engine, "old"), nil, 0o600))
	d.Write("bad", "exit 3")
	d.Write("by-path.sh", d.engine+"/docker run -d image sh bad; ls")
	d.Write("hidden.py", "import os; os.system('docker compose up -d bad >/dev/null 2>&1')")
	const room = "--mem 2G --util 10 "
	doubts := map[string]string{
		d.command(room + "-- docker compose up bad"):        "a service of docker compose up may have failed",
		d.line(room, d.engine+"/docker compose up bad; ls"): "a service of docker compose up may have failed",
		d.line(room, "docker compose up -d bad; ls"):        "the work that docker compose up started may have failed",
		d.command(room + "-- python3 hidden.py"):            "the work that docker compose up started may have failed",
		d.command(room + "-- bash by-path.sh"):              "the work that docker run started may have failed",
	}
	plain := d.line(room, "docker run -d image true; ls")
	d.Run("wait")
	for id, doubt := range doubts {
		d.says(d.Run("show", id), "succeeded: exit status 0, but "+doubt)
		d.says(d.Run("ls", id), doubt)
		d.says(d.Run("report"), doubt)
	}
	if reason := d.show(plain).Reason; reason != "exit status 0" {
		t.Errorf("a container that was followed gives %q", reason)
	}
	dashboard := d.Terminal(rig.Window{Columns: 160, Rows: 36})
	dashboard.Await("but a service of")
	picture(dashboard, "doubts")
}

func TestAContainersOverrunIsSeen(t *testing.T) {
	d := newDock(t)
	d.Write("greedy", "test $COTENANT_ATTEMPT = 1 && work=600 || work=0.1; exec gpurig job --mem 8000 --grow-to 18432 --grow-at 0.1 --work $work")
	neighbour := d.addGated(0, "--on", "0", "--mem", "12G", "--util", "20")
	id := d.command("--on 0 --mem 8G --util 20 -- docker run --name train image sh greedy")
	rig.Eventually(t, "it is stopped", func() bool { return strings.Contains(d.Run("show", id), "it grew to 18G on a claim of 8G") })
	d.open(neighbour)
	d.expect(id, job.Succeeded, 0, 2) // though its first container still had the name
}

// expectEnds waits for a container under a claim, and sees both go after a signal.
func (d dock) expectEnds(signal func()) {
	d.t.Helper()
	process, _ := proc.Find(d.awaitOnGPU("the container", func(p gpuProcess) bool { return p.ClaimID != "" }).PID)
	signal()
	rig.Eventually(d.t, "the claim has gone", func() bool { return len(d.claims()) == 0 })
	d.expectGone(process)
}

func TestContainersUnderRun(t *testing.T) {
	d := newDock(t)
	result := d.Try("cotenant", "run", "--mem", "2G", "--shell", "--", "docker run -d image sh -c 'sleep 0.5; exit 6' >/dev/null")
	if result.Status != 6 || !strings.Contains(result.Stderr, "ended with status 6") {
		t.Errorf("got %+v", result)
	}
	// No kill follows this signal, so it must outlast an engine that fails.
	run := d.Start("cotenant", strings.Fields("run --mem 2G -- docker run image gpurig job --work 600")...)
	d.expectEnds(func() {
		stuck := filepath.Join(d.engine, "stuck")
		d.check(os.WriteFile(stuck, nil, 0o600))
		d.check(run.Signal(syscall.SIGTERM))
		rig.Eventually(t, "it has tried twice", func() bool { return strings.Count(d.calls(), "docker kill") >= 2 })
		d.check(os.Remove(stuck))
	})
}

func TestContainersUnderMap(t *testing.T) {
	d := newDock(t)
	d.Write("tasks", "a\nb\n")
	d.Write("worker", `while read -r task; do echo "$task by $COTENANT_WORKER" >&$1; done`)
	mapTo := func(results string, words ...string) rig.Result {
		return d.Try("cotenant", slices.Concat(strings.Fields("map --tasks tasks --workers 1 --on 0 --mem 2G --results "+results), words)...)
	}
	mapTo("podman.jsonl", "--", "podman", "run", "image", "sh", "worker", "3")
	mapTo("docker.jsonl", "--shell", "--", "docker run -i image sh worker 1 >&3")
	d.says(workFile(d.Machine, "podman.jsonl"), "a by 1", "b by 1")
	d.says(workFile(d.Machine, "docker.jsonl"), "a by 1", "b by 1")
	d.says(mapTo("refused.jsonl", "--", "docker", "run", "image", "sh", "worker", "3").Stderr, "docker run -i IMAGE >&3")

	mapper := d.Start("cotenant", strings.Fields("map --tasks tasks --workers 1 --mem 2G --results killed.jsonl -- podman run image gpurig job --work 600")...)
	d.expectEnds(func() { d.check(mapper.Kill()) })
}

func TestAContainerDoesNotOutliveAKilledKeeper(t *testing.T) {
	d := newDock(t)
	outsider, _ := proc.Find(d.startOutsider("bystander").PID)
	killKeeper := func() {
		for _, pid := range d.Processes() {
			if p, _ := proc.Find(pid); p.Name == "cotenant-keeper" {
				d.kill(p)
			}
		}
	}
	const start = "docker run --rm image gpurig job --work 600"
	for line, after := range map[string]func(id string){
		strings.Replace(start, "run", "run -d", 1): func(string) {},
		start: func(id string) { d.Run("cancel", id) },
		"echo $PPID >$COTENANT_JOB_ID.runs; " + start: func(id string) { d.kill(d.awaitRun(id)) },
	} {
		id := d.line("--on 1 --mem 2G --grace 0s", line)
		process := d.awaitMatched(id)
		killKeeper()
		after(id)
		rig.Eventually(t, "the container of "+line+" has gone", func() bool { return !process.Alive() })
		if d.show(id).State == job.Succeeded {
			t.Errorf("%s succeeded", line)
		}
		d.Try("cotenant", "cancel", id)
		endOf(d.Machine, id)
	}
	if !outsider.Alive() {
		t.Error("a container that no job started was stopped")
	}
}

func TestAJobWithoutContainersIsUntouched(t *testing.T) {
	d := newDock(t)
	id := d.command("-- env")
	d.expect(id, job.Succeeded, 0, 1)
	variables := d.Run("logs", id)
	d.says(variables+"\n", "PATH="+d.Exec("printenv", "PATH")+"\n")
	_, err := os.Stat(filepath.Join(d.paths().State, "containers"))
	if strings.Contains(variables, "COTENANT_CONTAINERS") || d.calls() != "" || err == nil {
		t.Errorf("the engine was called with %q, and the variables are\n%s", d.calls(), variables)
	}
}

func TestAForgedEntryNeitherHidesNorStopsAContainer(t *testing.T) {
	d := newDock(t)
	outsider := d.startOutsider("bert\x1b[2J")
	var table string
	rig.Eventually(t, "status names the container", func() bool {
		table = d.Run("status")
		return strings.Contains(table, "[bert")
	})
	if strings.Contains(table, "\x1b[2J") {
		t.Errorf("status shows %q", table)
	}
	forger := newTenant(t, d.Machine, 60001, "")
	forger.run("add", "--on", "0", "--mem", "2G", "--", "sleep", "600")
	rig.Eventually(t, "the forger has a claim", func() bool { return len(d.claims()) == 1 })
	entry, err := ledger.AddContainer(d.Ledger, d.claims()[0].ID, outsider.ContainerID)
	d.check(err)
	defer entry.Release()
	d.check(entry.File().Chown(forger.uid, forger.uid))
	if claims := d.claims(); len(claims[0].Containers) != 1 {
		t.Fatalf("the entry was not read: %+v", claims)
	}
	if seen := d.status().GPUs[0].Processes[0]; seen.ClaimID != "" {
		t.Errorf("the container counts as the forger's: %+v", seen)
	}
	forger.run("cancel", "1")
	rig.Eventually(t, "the claim has gone", func() bool { return len(d.claims()) == 0 })
	if len(d.status().GPUs[0].Processes) != 1 || strings.Contains(d.calls(), "kill") {
		t.Errorf("the container was stopped: %s", d.calls())
	}
}

func TestTheLastReleaseReadsALedgerWithContainers(t *testing.T) {
	d := newDock(t)
	released := rig.Released(t).Binary
	d.awaitMatched(d.command("--name boxed --mem 2G -- docker run image gpurig job --work 600"))
	d.Env = append(d.Env, "COTENANT_HOME="+t.TempDir())
	result := d.Try(released, "status")
	if result.Status != 0 || result.Stderr != "" || !strings.Contains(result.Stdout, "boxed") || strings.Contains(result.Stdout, "ledger") {
		t.Errorf("got %+v", result)
	}
	d.Exec(released, "run", "--mem", "2G", "--", "true")
}

func TestApptainerKeepsTheJobsGPUsHoweverItIsCalled(t *testing.T) {
	n := newNight(t, 24576, 24576)
	rest := " exec --nv --cleanenv " + n.Apptainer() + " sh -c 'printenv COTENANT_TOKEN && gpurig job --work 0.1'"
	n.Write("by-path.sh", n.Exec("sh", "-c", "command -v apptainer")+rest)
	for _, line := range []string{
		`APPTAINERENV_CUDA_VISIBLE_DEVICES="$COTENANT_GPU_UUIDS" apptainer` + rest, // the recipe of earlier releases
		"bash by-path.sh",
	} {
		id := n.line("--on 1 --mem 8G", line)
		n.expect(id, job.Succeeded, 0, 1)
		n.says(n.Run("logs", id), "running on GPU 1")
	}
}

func TestContainersOnATerminal(t *testing.T) {
	d := newDock(t)
	d.startOutsider("bert")
	d.Write("train", `trap 'echo interrupted; exit 9' INT; gpurig job --work 600 & wait`)
	run := d.Terminal(rig.Window{}, strings.Fields("run --mem 2G --util 10 -- docker run --name mine image sh train")...)
	run.Await("running on GPU")
	dashboard := d.Terminal(rig.Window{Columns: 120, Rows: 36})
	dashboard.Await("[bert] gpurig", "[mine] gpurig")
	picture(dashboard, "containers")

	// Another user believes root's entry.
	seen, err := newTenant(t, d.Machine, 60001, "").command("status", "--json").Output()
	d.check(err)
	d.says(string(seen), `"claim_id":"`+d.claims()[0].ID)

	run.Type("\x03")
	run.Await("interrupted")
	if status := run.Wait(); status != 9 || strings.Count(d.calls(), "kill --signal 2 ") != 1 {
		t.Errorf("exit status %d, after\n%s", status, d.calls())
	}
}
