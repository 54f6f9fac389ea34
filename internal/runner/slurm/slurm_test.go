package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/internal/runner"
	"cotenant/scheduler"
)

const (
	sinfoLines = `old|gpu*|up|mix|2/6/0/8|4000|200|gpu:a100:4(S:0-1),shard:a100:32|gpu:a100:1(IDX:3),shard:a100:3(IDX:0-2)|
old|all|up|mix|2/6/0/8|4000|200|gpu:a100:4(S:0-1),shard:a100:32|gpu:a100:1(IDX:3),shard:a100:3(IDX:0-2)|
new|gpu*|up|mix-|1/7/0/8|4000|0|gpu:2,shard:16|gpu:(null):0(IDX:N/A),shard:(null):2(0/8,2/8)|
mixed|gpu*|up|idle~|0/8/0/8|4000|0|gpu:t4:1,gpu:v100:2|gpu:t4:0(IDX:N/A),gpu:v100:2(IDX:1,2)|
sick|gpu*|up|drain|0/0/8/8|4000|0|gpu:8|gpu:0|
other|cpu|up|idle|0/8/0/8|4000|0|(null)|(null)|
`
	scontrolLines = `JobId=1 JobName=Nodes=old GRES=shard:5(IDX:2)
   JobState=RUNNING Reason=None
     Nodes=old CPU_IDs=0 Mem=100 GRES=shard:3(IDX:0)
JobId=2
   JobState=COMPLETED
     Nodes=old CPU_IDs=0 Mem=100 GRES=shard:4(IDX:0)
JobId=3
   JobState=RUNNING
     Nodes=old CPU_IDs=1 Mem=100 GRES=shard:a100:6(IDX:1)
`
)

func TestReadingACluster(t *testing.T) {
	l := parseNodes(sinfoLines, true)
	l.countShards(scontrolLines)
	var got []string
	for _, n := range l.nodes {
		line := n.name
		for _, g := range n.gpus {
			line += fmt.Sprint(" ", n.allocated(g))
		}
		got = append(got, strings.TrimSpace(line+" "+n.trouble))
	}
	want := []string{"old 0.375 0.75 1 1", "new 0 0.25", "mixed 0 1 1", "sick 0 0 0 0 0 0 0 0 is in state drain"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := l.summary("a"); got != (api.Cluster{Name: "a", GPUs: 9, Allocated: 5.375}) {
		t.Errorf("got %+v", got)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(sinfoLines, scontrolLines)
	f.Add("n|p*|up|mix|1/1/1/1|1|1|gpu:999999999,shard:2K|shard:1(IDX:0-99999999),gpu:(null):|", "7|FAILED|1792|cotenant:a|x|y")
	f.Fuzz(func(t *testing.T, nodes, jobs string) {
		l := parseNodes(nodes, false)
		l.countShards(jobs)
		parseRecords(jobs)
		l.plannable("a")
		if s := l.summary("a"); s.Allocated < 0 || s.Allocated > float64(s.GPUs) {
			t.Errorf("got %+v", s)
		}
	})
}

func idle(name string, gpuMemory config.Bytes) view {
	l := parseNodes("n|gpu*|up|idle|0/64/0/64|4000|0|gpu:2,shard:16|gpu:0|", true)
	l.gpuMemory = gpuMemory
	return view{load: l, name: name}
}

func TestMemoryBecomesShards(t *testing.T) {
	for _, test := range []struct {
		gpus      int
		memory    string
		gpuMemory config.Bytes
		want      allocation
	}{
		{1, "6G", 24 * config.GiB, allocation{shards: 2}}, {1, "6.1G", 24 * config.GiB, allocation{shards: 3}}, {1, "1M", 24 * config.GiB, allocation{shards: 1}},
		{1, "50%", 0, allocation{shards: 4}}, {1, "6G", 0, allocation{gpus: 1}}, {1, "whole", 24 * config.GiB, allocation{gpus: 1}},
		{2, "6G", 24 * config.GiB, allocation{gpus: 2}}, {0, "whole", 0, allocation{}},
	} {
		memory, _ := config.ParseMemory(test.memory)
		v := idle("a", test.gpuMemory)
		if got, fits := v.take(scheduler.Need{GPUs: test.gpus, Memory: memory}); got != test.want || !fits {
			t.Errorf("%+v: got %+v, %t", test, got, fits)
		}
	}
}

func TestPlanning(t *testing.T) {
	const size = 24 * config.GiB
	full := idle("a", size)
	full.take(scheduler.Need{GPUs: 2})
	down := view{name: "b", trouble: "no answer"}
	auto := func(gpus int, memory config.Bytes) scheduler.Need {
		return scheduler.Need{GPUs: gpus, Memory: config.Memory{Bytes: memory}, Cluster: scheduler.AnyCluster}
	}
	for name, test := range map[string]struct {
		views  []view
		need   scheduler.Need
		jobs   int
		waited time.Duration
		want   string // the clusters chosen, sorted
	}{
		"fills both":             {[]view{idle("a", size), idle("b", size)}, auto(1, 0), 9, 0, "aabb"},
		"balances":               {[]view{idle("a", size), idle("b", size)}, auto(1, 0), 2, 0, "ab"},
		"rounds up to shards":    {[]view{idle("a", size)}, auto(1, 4*config.GiB), 20, 0, "aaaaaaaa"},
		"size unknown":           {[]view{idle("a", 0)}, auto(1, config.GiB), 9, 0, "aa"},
		"avoids a dead one":      {[]view{idle("a", size), down}, auto(1, 0), 9, 0, "aa"},
		"without a GPU too":      {[]view{down}, auto(0, 0), 2, time.Hour, ""},
		"waits to hear from all": {[]view{idle("a", size), {name: "b", trouble: unread}}, auto(1, 0), 2, 0, ""},
		"waits for room":         {[]view{full}, auto(1, 0), 3, time.Minute, ""},
		"but not for ever":       {[]view{full}, auto(1, 0), 3, time.Hour, "a"},
		"never fits":             {[]view{full}, auto(3, 0), 1, time.Hour, ""},
		"named":                  {[]view{full}, scheduler.Need{GPUs: 1, Cluster: "a"}, 150, 0, strings.Repeat("a", mostPending)},
		"named and dead":         {[]view{down}, scheduler.Need{GPUs: 1, Cluster: "b"}, 1, 0, ""},
	} {
		p := planner{views: test.views, now: time.Unix(1e9, 0)}
		s := scheduler.State{Queue: config.Default().Queue}
		for id := range test.jobs {
			s.Waiting = append(s.Waiting, scheduler.Job{ID: id + 1, Since: p.now.Add(-test.waited), Need: test.need})
		}
		p.plan(s)
		var got []string
		for _, placement := range p.placements {
			got = append(got, placement.Cluster)
		}
		if slices.Sort(got); strings.Join(got, "") != test.want || len(got)+len(p.waits) != test.jobs {
			t.Errorf("%s: got %q, and %d waits", name, got, len(p.waits))
		}
		if name == "never fits" && !strings.Contains(p.waits[0].Reason.String(), "the largest node has 2") {
			t.Errorf("%s: it waits because %s", name, p.waits[0].Reason)
		}
	}
}

func TestOutcomes(t *testing.T) {
	for _, test := range []struct {
		start, exit, state string
		markMayBeLate      bool
		kind               runner.Kind
		code               int
	}{
		{"7 n 0", "", "", false, "", -1},
		{"7 n 0", "3", "", false, runner.Finished, 3},
		{"7 n 0", "139", "RUNNING", false, "", -1},
		{"7 n 0", "139", "FAILED", true, runner.Finished, 139},
		{"7 n 0", "0 slurm", "TIMEOUT", true, runner.Interrupted, -1},
		{"7 n 0", "143", "CANCELLED", true, runner.Interrupted, 143},
		{"7 n 0", "0 limit", "", true, runner.TimedOut, 0},
		{"7 n 0", "", "NODE_FAIL", true, runner.Interrupted, -1},
		{"7 n 0", "", "FAILED", true, "", -1},
		{"7 n 0", "", "FAILED", false, runner.Finished, 7},
		{"7 n 0", "", "forgotten", true, "", -1},
		{"7 n 0", "", "forgotten", false, runner.Interrupted, -1},
		{"", "", "FAILED", false, runner.LaunchFailed, -1},
		{withdrawn, "", "PENDING", true, runner.NeverStarted, -1},
	} {
		e := evidence{
			id: "7", start: mark{words: strings.Fields(test.start)}, exit: mark{words: strings.Fields(test.exit)},
			record:    config.Known(parseRecords("7|" + test.state + "|1792|cotenant:t|None")["t"][0]),
			forgotten: test.state == "forgotten", markMayBeLate: test.markMayBeLate,
		}
		if got := e.status(time.Now()).Outcome.Value; got.Kind != test.kind || got.Code.Or(-1) != test.code {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

// The batch script has left no exit mark, so all hangs on what squeue prints.
func TestOnlyCompletedIsASuccessInEitherFormOfExitCode(t *testing.T) {
	for field, failedWith := range map[string]int{"1792": 7, "7:0": 7, "1:0": 1, "9": 137, "0:9": 137, "0": -1, "0:0": -1, "N/A": -1, "": -1} {
		for _, state := range []string{"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"} {
			e := evidence{id: "7", start: mark{words: []string{"7", "n"}}}
			e.record = config.Known(parseRecords("7|" + state + "|" + field + "|cotenant:t|None")["t"][0])
			got, ended := e.outcome()
			wantSuccess := state == "COMPLETED" && failedWith == -1
			if !ended || got.Succeeded() != wantSuccess || (state == "FAILED" && got.Code.Or(-1) != failedWith) {
				t.Errorf("%s with %q: got %+v", state, field, got)
			}
		}
	}
}

func TestOnlyTheControllersNoIsARefusal(t *testing.T) {
	for stderr, want := range map[string]bool{
		"sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified": true,
		"sbatch: error: Batch job submission failed: Unable to contact slurm controller (connect failure)":       false,
		"sbatch: error: Batch job submission failed: Socket timed out on send/recv operation":                    false,
		"sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed: Job violates":   false,
		"": false,
	} {
		if _, refused := errors.AsType[refusal](explain(context.Background(), "sbatch", errors.New("exit status 1"), stderr)); refused != want {
			t.Errorf("%q: refused is %t", stderr, refused)
		}
	}
}
