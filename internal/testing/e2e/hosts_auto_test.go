package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// No host has run such a job, and all the commands are typed at once, on a machine without a GPU.
func TestAutoSpreadsJobsOverTheGPUs(t *testing.T) {
	t.Parallel()
	const jobsPerGPU = 5
	here := rig.New(t)
	hosts := map[string]*rig.Machine{"one": rig.New(t, 24576), "two": rig.New(t, 24576, 24576), "three": rig.New(t, 24576, 24576, 24576)}
	for name, host := range hosts {
		here.SSH(name, host)
	}
	here.Run("config", "set", "remote.hosts", "one,two,three")
	var adding sync.WaitGroup
	for range 3 {
		adding.Go(func() {
			for range 2 * jobsPerGPU {
				if added := here.Try("cotenant", "add", "--host", "auto", "--", "sleep", "600"); added.Status != 0 {
					t.Errorf("%+v", added)
				}
			}
		})
	}
	adding.Wait()
	for name, gpus := range map[string]int{"one": 1, "two": 2, "three": 3} {
		counts := rig.JSON[api.Listing](hosts[name], "ls").Counts
		if counts[job.Running] != gpus || counts[job.Queued] != gpus*(jobsPerGPU-1) {
			t.Errorf("%s has %v", name, counts)
		}
	}
}

func TestAutoSaysWhyItChose(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	big := here.Hosts(81920, "big")[0]
	here.SSH("alias", big.Machine)
	here.SSH("off", big.Machine).SetDown(true)
	here.Run("config", "set", "remote.hosts", "big,alias,off")
	auto := func(command, stdout string, status int, stderr ...string) {
		t.Helper()
		verb, rest, _ := strings.Cut(command, " ")
		got := here.Try("cotenant", append([]string{verb, "--host", "auto"}, strings.Fields(rest)...)...)
		if strings.TrimSpace(got.Stdout) != stdout || got.Status != status || strings.Contains(got.Stderr, "alias") {
			t.Errorf("%s: %+v", command, got)
		}
		wantMatches(t, got.Stderr, stderr...)
	}
	auto("add --time-limit 2h -- sleep 600", "1", 0, `passed over off: unreachable`, `chose this machine, where it would start now; on big now$`)
	auto("add --time-limit 3h -- sleep 600", "big:1", 0, `chose big, where it would start now; on this machine in about (1h59m|2h00m)$`)
	auto("add --mem 40G -- true", "big:2", 0, `passed over this machine: .*40G`, `chose big, where it would start in about`)
	auto("add --mem 100G -- true", "", 1, `no host can take it`, `passed over big: .*100G`)
	auto("add --dir /nowhere -- true", "", 1, `passed over big: it has no folder /nowhere: .*--dir`)
	auto("add --after big:1 -- true", "big:3", 0)
	here.Run("pause")
	auto("sweep --param n=1,2 -- echo {n}", "big:4\nbig:5", 0, `where the last job would start .*on this machine once the queue is resumed$`, `sweep big:s1`)
}

// A host that has never run the job would guess an hour for it, and lose to one with a long queue of them.
func TestAutoTellsHostsHowLongLikeJobsTake(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	here.Hosts(24576, "lab")
	here.Run("config", "set", "remote.hosts", "lab")
	here.Run("add", "--", "echo", "train")
	here.Run("wait")
	here.Run("add", "--time-limit", "30m", "--", "sleep", "600")
	here.Run("add", "--host", "lab", "--time-limit", "10m", "--", "sleep", "600")
	here.Run("add", "--host", "lab", "--", "echo", "train")
	if added := here.Try("cotenant", "add", "--host", "auto", "--", "echo", "train"); strings.TrimSpace(added.Stdout) != "lab:3" {
		t.Errorf("%+v", added)
	}
}

// Meanwhile the idle daemon on lab lets go of its driver, and must still offer a start.
func TestASilentHostIsGivenUpAndAutoWaitsForItOnce(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	here.Hosts(24576, "lab")
	silent, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}) // which accepts nobody
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for _, name := range []string{"mute", "named"} {
		setSSH(here, name, fmt.Sprint("HostName 127.0.0.1\nProxyCommand none\nPort ", silent.Addr().(*net.TCPAddr).Port))
	}
	here.Run("config", "set", "remote.hosts", "mute,lab")
	// By another name, so that it waits at the same time.
	var naming sync.WaitGroup
	defer naming.Wait()
	naming.Go(func() {
		result := here.Try("cotenant", "add", "--host", "named", "true")
		wantResult(t, result, 1, "named: unreachable")
		if strings.Contains(result.Stderr, "not known whether") {
			t.Errorf("nothing was sent, so nothing is in doubt: %s", result.Stderr)
		}
	})
	first := here.Try("cotenant", "add", "--host", "auto", "--", "sleep", "600")
	wantMatches(t, first.Stderr, `passed over mute: unreachable`, `chose this machine`)
	second := here.Try("cotenant", "add", "--host", "auto", "--", "sleep", "600")
	wantMatches(t, second.Stderr, `passed over mute: it did not answer .* ago`, `chose lab, where it would start now`)
}

// Each host's cotenant is behind a script that keeps all that it is sent.
func TestOnlyTheChosenHostGetsSecrets(t *testing.T) {
	t.Parallel()
	here := rig.New(t)
	hosts := map[string]*rig.Machine{"small": rig.New(t, 8192), "big": rig.New(t, 81920)}
	for name, host := range hosts {
		binary := host.Command("cotenant").Path
		host.Write("tap/cotenant", "#!/bin/sh\ntee -a \"$HOME/heard\" | "+binary+" \"$@\"\n")
		host.Env = append(host.Env, "PATH="+host.Dir+"/tap:/usr/bin:/bin")
		here.SSH(name, host)
	}
	here.Run("config", "set", "remote.hosts", "small,big")
	here.Env = append(here.Env, "MODEL_API_KEY=hush", "CONDA_TOKEN=hush")
	here.Write("night.sh", "#!/bin/bash\ntrue --key $MODEL_API_KEY\n")
	for _, command := range []string{
		"add --name hush --output hush.log -- LITERAL_KEY=hush true --iter hush",
		"add --file night.sh",
		"sweep --param key=hush1,hush2 -- true {key} hush",
	} {
		verb, rest, _ := strings.Cut(command, " ")
		here.Run(append([]string{verb, "--host", "auto", "--mem", "40G"}, strings.Fields(rest)...)...)
	}
	for name, chosen := range map[string]bool{"small": false, "big": true} {
		heard := hosts[name].Exec("cat", "heard")
		if !strings.Contains(heard, `"kinds"`) || strings.Contains(heard, "hush") != chosen {
			t.Errorf("%s has heard %q", name, heard)
		}
	}
}

// The kind rests on a variable and on a script, which is in another folder there.
func TestAutoKnowsWhatAHostHasLearned(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	here.Run("config", "set", "remote.hosts", "lab")
	here.Env = append(here.Env, "NAP=1")
	for _, m := range []*rig.Machine{here, lab.Machine} {
		m.Write("train.sh", "exec gpurig job --mem 1024 --work $NAP\n")
	}
	train := []string{"--dir", "~", "--mem", "auto", "--retries", "0", "--", "sh", "train.sh"} // which gets no trial
	here.Run("wait", here.Run(append([]string{"add", "--host", "lab"}, train...)...))
	lab.Run("add", "--mem", "4G", "--util", "10", "--time-limit", "1h", "--", "sleep", "600")
	auto := append([]string{"cotenant", "add", "--host", "auto", "--hold"}, train...)
	wantResult(t, here.Try("env", auto...), 0, "would start now, beside another job")
	wantResult(t, here.Try("env", append([]string{"NAP=2"}, auto...)...), 0, "would start in about")
}
