package remote

import (
	"bufio"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/status"
	"cotenant/internal/testing/rig"
)

type statusOfHosts struct {
	machine.View
	Hosts []machine.View
}

func TestStatusOfOtherMachines(t *testing.T) {
	t.Parallel()
	laptop := rig.New(t)
	lab := rig.New(t, 81920)
	broken := rig.New(t, 24576)
	laptop.SSH("lab", lab)
	laptop.SSH("broken", broken)
	laptop.SSH("off", lab).SetDown(true)
	broken.Exec("gpurig", "set", "0", "driver_mismatch", "1")
	lab.Start("gpurig", "job", "--mem", "4096", "--work", "600")
	rig.Eventually(t, "the job runs", func() bool { return strings.Contains(lab.Run("status"), "gpurig job") })

	hosts := rig.JSON[statusOfHosts](laptop, "status", "--host", "lab", "--host", "off", "--host", "broken", "--sample").Hosts
	if h := hosts[0]; h.Hostname != "lab" || h.Error != "" || h.GPUs[0].Processes[0].Memory.Value != 4<<30 || !h.Host.CPU.Known {
		t.Errorf("got %+v", h)
	}
	if h := hosts[1]; h.Hostname != "off" || !strings.HasPrefix(string(h.Error), "unreachable: ") {
		t.Errorf("got %+v", h)
	}
	if h := hosts[2]; !strings.Contains(string(h.Error), "version mismatch") {
		t.Errorf("got %+v", h)
	}

	table := laptop.Run("status", "--host", "lab", "--host", "off")
	if !strings.HasPrefix(table, "lab  driver") || !strings.Contains(table, "Simulated GPU 80GB") || !strings.Contains(table, "\noff  unreachable: ") {
		t.Errorf("got\n%s", table)
	}
	if result := laptop.Try("cotenant", "status", "--host", "off"); result.Status != 1 {
		t.Errorf("nothing could be read, and got %+v", result)
	}
}

func TestWatchConnectsAgain(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	lab := rig.New(t, 81920)
	server := here.SSH("lab", lab)
	watch := here.Command("cotenant", "status", "--watch", "100ms", "--host", "lab", "--count", "450")
	stdout, _ := watch.StdoutPipe()
	if err := watch.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	local := 0
	await := func(reachable bool) {
		t.Helper()
		for lines.Scan() && local < 450 {
			var view machine.View
			if err := json.Unmarshal(lines.Bytes(), &view); err != nil {
				t.Fatal(err)
			}
			if view.Hostname != "lab" {
				local++
			} else if (view.Error == "") == reachable {
				return
			}
		}
		t.Fatalf("reachable never became %t", reachable)
	}
	await(true)
	server.SetDown(true)
	await(false)
	server.SetDown(false)
	await(true)
	if local == 0 {
		t.Error("this machine was not shown")
	}
	_, _ = watch.Process.Kill(), watch.Wait()
	rig.Eventually(t, "nothing is left running over there", func() bool { return len(lab.Processes()) == 0 })
}

func TestWhatElseAHostMayAnswer(t *testing.T) {
	t.Parallel()
	laptop := rig.New(t)
	lab := rig.New(t)
	lab.Env = append(lab.Env, "PATH=/usr/bin:/bin")
	laptop.SSH("lab", lab)
	expect := func(want string) {
		t.Helper()
		if out := laptop.Try("cotenant", "status", "--host", "lab").Stdout; !strings.Contains(out, want) || strings.Contains(out, "\x1b") {
			t.Errorf("got %q, want %q", out, want)
		}
	}
	expect("cotenant is not installed there")
	for _, test := range [][2]string{
		{`printf 'Welcome!\nno newline{"time":"2030-01-01T00:00:00Z","gpus":[{"name":"a\\u001b[2Jb"}]}\n'`, "0    ab "},
		{`echo '<html>'`, "its answer is not a status"},
		{`echo 'cotenant: bad settings' >&2; exit 1`, "cotenant failed there: bad settings"},
		{`head -c 9000000 /dev/zero`, "over the limit of 8 MiB"},
	} {
		lab.Write(".local/bin/cotenant", "#!/bin/sh\n"+test[0])
		expect(test[1])
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"gpus":[{"memory_total_bytes":100,"memory_used_bytes":-5,"memory_promised_bytes":-9,"util_percent":37100}]}`)
	f.Add(`{"gpus":[{"memory_total_bytes":100,"memory_reserved_bytes":100,"memory_used_bytes":90,"memory_promised_bytes":9000000000000000000}]}`)
	f.Add(`{"hostname":"another","gpus":[{"processes":[{"util_percent":-1}],"claims":[{}]}],"waiting":[{}],"later":1}`)
	f.Add(`{"gpus":null}`)
	f.Fuzz(func(t *testing.T, line string) {
		view, err := decode("lab", []byte(line))
		if err != nil {
			return
		}
		absurd := func(g machine.GPU) bool {
			return g.Util.Value > 100 || g.MemoryUsed.Value < 0 || g.Promised < 0 || g.Processes == nil ||
				slices.ContainsFunc(g.Processes, func(p machine.Process) bool { return p.Util.Value < 0 })
		}
		if view.Hostname != "lab" || slices.ContainsFunc(view.GPUs, absurd) || status.Write(io.Discard, status.Machine{Host: "lab", View: &view}, 0) != nil {
			t.Errorf("got %+v", view)
		}
	})
}
