package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

type whyAnswer struct {
	Job      struct{ State, Reason string }
	Findings []whyFinding
	Remarks  []struct {
		Kind, Text string
		GPU        config.Maybe[int]
	}
	GPUs []struct {
		Processes []struct{ PID int }
	}
}

type whyFinding struct {
	Kind, Summary, Advice string
	GPU                   config.Maybe[int]
	PIDs                  []int
}

// drawn spells the findings as "0:time-sliced host:host-pressure", in a fixed order.
func (a whyAnswer) drawn() string {
	var words []string
	for _, f := range a.Findings {
		place := "host"
		if f.GPU.Known {
			place = strconv.Itoa(f.GPU.Value)
		}
		words = append(words, place+":"+f.Kind)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func (a whyAnswer) finding(kind string) whyFinding {
	return a.Findings[slices.IndexFunc(a.Findings, func(f whyFinding) bool { return f.Kind == kind })]
}

// awaitWhy asks until exactly these findings are drawn, since jobs take a moment to start.
func awaitWhy(t *testing.T, m *rig.Machine, want string, args ...string) (a whyAnswer) {
	t.Helper()
	if !rig.Poll(func() bool { a = rig.JSON[whyAnswer](m, append([]string{"why"}, args...)...); return a.drawn() == want }) {
		t.Fatalf("why %v drew %q, want %q\n%+v", args, a.drawn(), want, a)
	}
	return a
}

// calmMachine has 24G GPUs, and a host whose figures come from files of the test's, so that other tests cannot put it under pressure.
func calmMachine(t *testing.T, gpus int, settings string) *rig.Machine {
	m := rig.New(t, slices.Repeat([]int{24576}, gpus)...)
	m.Configure(rig.FastSettings + settings)
	m.Write("proc/meminfo", meminfo(32))
	m.Env = append(m.Env, "HOST_PROC="+filepath.Join(m.Dir, "proc"), "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	return m
}

func meminfo(availableGiB int) string {
	return fmt.Sprintf("MemTotal: %d kB\nMemFree: 1024 kB\nMemAvailable: %d kB\n", 64<<20, availableGiB<<20)
}

// outsider starts a long job of the rig that cotenant did not start, and returns its PID.
func outsider(m *rig.Machine, gpus, options string) int {
	return m.Start("env", strings.Fields("CUDA_VISIBLE_DEVICES="+gpus+" gpurig job --work 600 "+options)...).Pid
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// In these tests a scenario is on an even GPU, and its near miss on the next.

func TestWhyFindsWhatSlowsTheWork(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 8, "")
	greedy, modest := outsider(m, "0", "--util 90"), outsider(m, "0", "--util 60")
	outsider(m, "1", "--util 40")
	outsider(m, "1", "--util 40")
	outsider(m, "2", "--util 90 --dram 92")
	outsider(m, "3", "--util 100 --dram 70")
	outsider(m, "4", "--util 100 --sm 20")
	outsider(m, "5", "--util 100 --sm 35 --occupancy 18")
	outsider(m, "6", "--util 100 --occupancy 10")
	outsider(m, "7", "--util 100 --occupancy 10")
	m.Exec("gpurig", "set", "7", "no_gpm", "1")

	a := awaitWhy(t, m, "0:time-sliced 2:bandwidth-bound 4:low-occupancy 6:low-occupancy")
	if sliced := a.Findings[0]; !slices.Equal(sliced.PIDs, []int{greedy, modest}) {
		t.Errorf("the worst finding is %+v, want the time-slicing of %d and %d", sliced, greedy, modest)
	}
	contains(t, a.Findings[0].Summary, "gets 60%", "gets 40%")
	contains(t, a.finding("low-occupancy").Advice, "cotenant kernels occupancy")
	if len(a.Remarks) != 1 || a.Remarks[0].Kind != "low-occupancy" || a.Remarks[0].GPU != config.Known(7) {
		t.Errorf("remarks are %+v, want one that GPU 7's occupancy cannot be told", a.Remarks)
	}

	t.Run("for a GPU", func(t *testing.T) { t.Parallel(); awaitWhy(t, m, "2:bandwidth-bound", "--gpu", "2") })
	t.Run("for a process", func(t *testing.T) { t.Parallel(); awaitWhy(t, m, "0:time-sliced", "--pid", strconv.Itoa(modest)) })
	t.Run("when all is well", func(t *testing.T) {
		t.Parallel()
		contains(t, m.Run("why", "--gpu", "1"), "Nothing was wrong", "80%", "gpurig")
	})
}

func TestWhyFindsWhoWastesMemory(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 8, "[diagnose]\nidle_after = '1s'\n")
	holder := outsider(m, "0", "--mem 20480 --work 0 --hold 600")
	outsider(m, "1", "--mem 20480 --util 5")
	outsider(m, "1", "--mem 1500 --work 0 --hold 600 --graphics 1")
	outsider(m, "2", "--mem 23500")
	outsider(m, "3", "--mem 21500")
	leaker := outsider(m, "4", "--mem 13000 --leak 150")
	outsider(m, "5", "--mem 13000 --grow-to 18000 --grow-at 1")
	m.Exec("gpurig", "set", "6", "unowned_mib", "6144")
	m.Exec("gpurig", "set", "7", "unowned_mib", "300")

	a := awaitWhy(t, m, "0:idle-holder 2:memory-pressure 4:memory-pressure 6:unexplained-memory")
	if leak := a.Findings[0]; !slices.Equal(leak.PIDs, []int{leaker}) || !strings.Contains(leak.Summary, "gone in about") {
		t.Errorf("the worst finding is %+v, want the leak of %d with an estimate", leak, leaker)
	}
	contains(t, a.finding("idle-holder").Summary, strconv.Itoa(holder), "holds 20G", "no work for")
	contains(t, a.finding("unexplained-memory").Summary, "6G")
}

func TestWhyFindsFaultyCards(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 8, "")
	for _, setting := range []string{
		"0 throttle 64", "0 temp_c 88", "1 throttle 4", "2 pcie_width 8", "3 remap_failed 1",
		"4 lost 1", "5 no_permission 1", "6 ecc_errors 2", "7 xid 79",
	} {
		m.Exec("gpurig", strings.Fields("set "+setting)...)
	}
	outsider(m, "0,1,2", "--util 90") // GPU 2 is a healthy card in a narrow slot

	a := awaitWhy(t, m, "0:throttled 3:device-fault 4:device-fault 6:device-fault 7:device-fault")
	contains(t, fmt.Sprint(a.Findings), "88 C", "replaced", "is lost", "2 uncorrected ECC errors", "Xid 79")
	contains(t, fmt.Sprint(a.Remarks), "GPU 1 is at its power cap", "GPU 5 is not permitted")
}

func TestWhyAnswersBesideAHungGPU(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "")
	outsider(m, "1", "--util 100 --sm 20")
	m.Exec("gpurig", "set", "0", "hang", "1")
	// In its few seconds, a hung card cannot be told from a cold one.
	contains(t, fmt.Sprint(awaitWhy(t, m, "1:low-occupancy").Remarks), "GPU 0 is not answering yet: it may be waking", "cotenant doctor")
	contains(t, m.Run("why", "--gpu", "0"), "not every GPU answered")
}

func TestWhyFindsUnevenAndStrayJobs(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 8, "")
	outsider(m, "0,1", "--util 95 --util-rest 20")
	outsider(m, "2,3", "--util 95 --util-rest 80")
	m.Write("stray", "#!/bin/sh\nCUDA_VISIBLE_DEVICES=5 exec gpurig job --work 600\n")
	m.Start("cotenant", "run", "--on", "4", "--mem", "2G", "--", "./stray")
	m.Start("cotenant", "run", "--on", "6", "--mem", "2G", "--", "gpurig", "job", "--work", "600")

	contains(t, awaitWhy(t, m, "1:imbalanced 5:wrong-gpu").Findings[0].Summary, "was given GPU 4")
}

func TestWhyFindsAStarvedGPU(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "")
	starved := outsider(m, "0", "--util 60 --burst 0.3 --stall 0.5")
	// The near miss idles in bursts too, but only because short jobs follow each other.
	m.Start("sh", "-c", "while CUDA_VISIBLE_DEVICES=1 gpurig job --util 60 --work 0.3 --hold 0.5; do :; done")

	if a := awaitWhy(t, m, "0:input-starved"); !slices.Equal(a.Findings[0].PIDs, []int{starved}) {
		t.Errorf("the finding is %+v, want it to blame %d", a.Findings[0], starved)
	}
}

func TestWhyFindsAHostUnderPressure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		busyPercent, availableGiB int
		want, says                string
	}{
		"short of CPU": {99, 32, "host:host-pressure", "99% busy"},
		"short of RAM": {50, 2, "host:host-pressure", "only 2G of its 64G"},
		"near miss":    {88, 5, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := calmMachine(t, 1, "")
			m.Write("proc/meminfo", meminfo(c.availableGiB))
			stat, stopped := filepath.Join(m.Dir, "proc", "stat"), make(chan struct{})
			go func() {
				defer close(stopped)
				for tick := 1; t.Context().Err() == nil; tick++ {
					line := fmt.Appendf(nil, "cpu %d 0 0 %d 0 0 0 0 0 0\n", tick*c.busyPercent, tick*(100-c.busyPercent))
					if err := errors.Join(os.WriteFile(stat+".new", line, 0o600), os.Rename(stat+".new", stat)); err != nil {
						t.Error(err)
					}
					time.Sleep(50 * time.Millisecond) // the fake host's clock
				}
			}()
			t.Cleanup(func() { <-stopped })
			contains(t, fmt.Sprint(awaitWhy(t, m, c.want).Findings), c.says)
		})
	}
}

// BenchmarkWhy gives the time to an answer, which is meant to stay under 3 s.
func BenchmarkWhy(b *testing.B) {
	for _, hung := range []string{"0", "1"} {
		b.Run("hung="+hung, func(b *testing.B) {
			m := rig.New(b, 24576, 24576)
			m.Exec("gpurig", "set", "0", "hang", hung)
			for b.Loop() {
				m.Run("why")
			}
		})
	}
}
