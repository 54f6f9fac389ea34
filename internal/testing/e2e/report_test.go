package e2e

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

type reportAnswer struct {
	Energy    float64 `json:"energy_joules"`
	Outsiders float64 `json:"outsider_energy_joules"`
	Idle      float64 `json:"idle_energy_joules"`
	Jobs      []struct {
		Energy float64 `json:"energy_joules"`
	}
	GPUs []struct {
		Watched float64 `json:"watched_seconds"`
	}
}

func TestEnergyAddsUpToTheCounter(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 1, "")
	m.Configure("") // at the default interval, a job's first and last second matter
	type reading struct {
		At     time.Time `json:"read_at"`
		Energy float64   `json:"energy_joules"`
		Power  float64   `json:"power_watts"`
	}
	counter := func() reading { return rig.JSON[struct{ GPUs []reading }](m, "status").GPUs[0] }
	m.Run("daemon", "start")

	before := counter()
	m.Run("add", "--mem", "2G", "--util", "60", "--", "gpurig", "job", "--util", "60", "--work", "4")
	m.Run("add", "--mem", "2G", "--util", "20", "--", "gpurig", "job", "--util", "20", "--work", "4")
	m.Exec("gpurig", "job", "--util", "10", "--work", "2")
	m.Run("wait")
	after := counter()
	// The jobs' energy runs to their ends, and the history only to its last reading, which comes once a second.
	rig.Eventually(t, "the history has passed the jobs' ends", func() bool { return counter().At.Sub(after.At) > 2*time.Second })
	m.Run("daemon", "stop") // which writes the last of the history
	r := rig.JSON[reportAnswer](m, "report")

	// The card idles in the moments by which the history is longer or shorter than the time between the two readings.
	drawn := after.Energy - before.Energy + after.Power*(r.GPUs[0].Watched-after.At.Sub(before.At).Seconds())
	heavy, light := r.Jobs[0].Energy, r.Jobs[1].Energy
	sum := heavy + light + r.Outsiders + r.Idle
	t.Logf("the counter rose by %.0f J: jobs %.0f and %.0f, outsider %.0f, idle %.0f, which is %+.2f%%", drawn, heavy, light, r.Outsiders, r.Idle, 100*(sum/drawn-1))
	if math.Abs(sum/drawn-1) > 0.05 || heavy < 1.5*light || light <= 0 || r.Outsiders <= 0 || r.Idle <= 0 {
		t.Error("the energy does not add up, or is not split by use")
	}

	// A counter that starts again in the middle of a job neither takes its energy away nor inflates it.
	m.Run("add", "--mem", "2G", "--", "sh", "-c", "gpurig job --util 100 --work 1; gpurig set 0 reset_energy 1; gpurig job --util 100 --work 1")
	m.Run("wait")
	if joules := rig.JSON[reportAnswer](m, "report").Jobs[2].Energy; joules < 0.5*2*busyWatts || joules > 1.25*2*busyWatts {
		t.Errorf("across a reset, two seconds at %d W came to %.0f J", busyWatts, joules)
	}
}

// busyWatts is what a card of the rig draws at full utilisation.
const busyWatts = 400

func TestWhyLooksBack(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "")
	m.Exec("gpurig", "set", "1", "throttle", "64")
	rival := outsider(m, "0", "--util 80")
	m.Run("add", "--hold", "--name", "victim", "--mem", "2G", "--on", "0", "--", "gpurig", "job", "--util", "80", "--work", "600")
	m.Run("start", "1")
	if a := awaitWhy(t, m, "0:time-sliced", "1"); a.Job.State != "running" {
		t.Errorf("the job is %+v", a.Job)
	}
	var then string
	rig.Eventually(t, "the history has it too", func() bool {
		then = time.Now().Add(-time.Second).Format(time.RFC3339Nano)
		return strings.Contains(m.Try("cotenant", "why", "--at", then).Stdout, "time-sliced")
	})
	m.Run("cancel", "1")
	m.Try("cotenant", "wait", "1")
	m.Exec("gpurig", "set", "1", "throttle", "0")

	awaitWhy(t, m, "0:time-sliced", "1")
	contains(t, m.Run("why", "1"), "Job 1 (victim) was cancelled", "that it ran", "time-sliced (warning, for ")
	m.Run("daemon", "stop")
	awaitWhy(t, m, "0:time-sliced 1:throttled", "--at", then)
	awaitWhy(t, m, "1:throttled", "--at", then, "--gpu", "1")
	contains(t, m.Run("why", "--at", then), "victim", strconv.Itoa(rival), "(nobody)")
	contains(t, m.Try("cotenant", "why", "--at", "2h").Stderr, "it begins at")
}

func TestWhyAJobWaits(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "[diagnose]\nidle_after = '4s'\n")
	holder := outsider(m, "0", "--mem 20480 --work 0 --hold 600")
	outsider(m, "1", "--mem 23500")
	rig.Eventually(t, "the memory is held", func() bool { return strings.Contains(m.Run("status"), strconv.Itoa(holder)) })
	m.Run("add", "--name", "llama", "--mem", "18G", "--on", "0", "--", "true")

	// Only the daemon can have watched for 4 s.
	var a whyAnswer
	rig.Eventually(t, "it is known to idle", func() bool {
		a = awaitWhy(t, m, "0:idle-holder", "1")
		return strings.Contains(a.Findings[0].Summary, "no work for")
	})
	contains(t, a.Findings[0].Summary, "keeps job 1 (llama) waiting")
	contains(t, a.Job.Reason, "GPU 0")
}
