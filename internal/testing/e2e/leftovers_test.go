package e2e

import (
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func endOf(m *rig.Machine, id string) (j api.Job, notes string) {
	m.Try("cotenant", "wait", id)
	j = rig.JSON[api.Job](m, "show", id)
	return j, strings.Join(j.Notes, "\n")
}

func TestAJobLastsForTheWorkThatItLeft(t *testing.T) {
	t.Parallel()
	cases := []struct {
		script string
		state  job.State
		code   int
		note   string
	}{
		{"nohup sh -c 'gpurig job --work 8 && touch on-gpu' >/dev/null 2>&1 &", job.Succeeded, 0, "for the work of gpurig"},
		{"(sleep 2; touch late) & sleep 600 &", job.Succeeded, 0, "left running after the main process: sleep"},
		{"nohup gpurig job --delay 2 --work 0.1 --exit 3 &", job.Failed, 3, "gpurig (PID"},
		{"setsid -f sh -c 'sleep 2; exit 4'", job.Failed, 4, "ended with status 4"},
		{"gpurig job --work 600 & kill $!", job.Succeeded, 0, ""},
		{"gpurig job --work 600 & exit 5", job.Failed, 5, "left running after the main process"},
	}
	m := rig.New(t, 24576, 24576, 24576, 24576, 24576, 24576)
	var ids []string
	for _, c := range cases {
		ids = append(ids, m.Run("add", "--", "sh", "-c", c.script))
	}
	for i, c := range cases {
		j, notes := endOf(m, ids[i])
		if j.State != c.state || j.ExitCode.Value != c.code || !strings.Contains(notes, c.note) {
			t.Errorf("%s: %s with %v, and the notes %q", c.script, j.State, j.ExitCode, notes)
		}
	}
	m.Exec("ls", "on-gpu", "late")
}

func TestWorkThatWasLeftCanBeStopped(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	m.Write("launch", "echo $$ >launcher; nohup gpurig job --work 600 &")
	cancelled := m.Run("add", "--", "./launch")
	timedOut := m.Run("add", "--time-limit", "1s", "--", "sh", "-c", "nohup gpurig job --work 600 &")
	rig.Eventually(t, "the launcher has gone", func() bool {
		pid := strings.TrimSpace(workFile(m, "launcher"))
		return pid != "" && m.Try("test", "-e", "/proc/"+pid).Status != 0
	})
	m.Run("cancel", cancelled)
	if j, _ := endOf(m, cancelled); j.State != job.Cancelled {
		t.Errorf("after cancel it is %s: %s", j.State, j.Reason)
	}
	if j, _ := endOf(m, timedOut); j.State != job.Failed || !strings.Contains(j.Reason, "time limit") {
		t.Errorf("after its time limit it is %s: %s", j.State, j.Reason)
	}
}

func TestAClusterJobLastsForTheWorkThatItLeft(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.StandInSlurm("26.05")
	id := m.Run("add", "--cluster", "alpha", "--", "sh", "-c", "(sleep 2; echo saved >seen) & sleep 600 &")
	if j, _ := endOf(m, id); j.State != job.Succeeded || workFile(m, "seen") != "saved\n" {
		t.Errorf("it is %s, and saved %q", j.State, workFile(m, "seen"))
	}
}

// capturer is like `conda run`: it has a shell run the command, prints its output at the end, and dies of TERM.
const capturer = `#!/usr/bin/perl
shift;
open OUTPUT, "-|", "sh", "-c", "@ARGV 2>&1; exit";
print <OUTPUT>;
`

const talkativeSaver = `#!/usr/bin/perl
$| = 1;
$SIG{TERM} = sub { select undef, undef, undef, 0.2; print "saving\n"; open SEEN, ">seen"; print SEEN "saved\n"; exit };
print "training\n";
open READY, ">ready";
print READY $$;
close READY;
sleep 1 while 1;
`

func TestContractProgramUnderCondaRunCanSaveAndPrint(t *testing.T) {
	forEachWay(t, func(t *testing.T, m *rig.Machine, w way) {
		m.Write("conda", capturer)
		m.Write("train", talkativeSaver)
		startToStop(t, m, w, "--grace", "1m", "--shell", "--", "./conda run ./train >printed; true")
		w.stop()
		if w.wait() || workFile(m, "seen") != "saved\n" || workFile(m, "printed") != "training\nsaving\n" {
			t.Errorf("it succeeded, or saved %q and printed %q", workFile(m, "seen"), workFile(m, "printed"))
		}
	})
}

func TestProgramOutlivesALauncherThatCapturesItsOutput(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Write("launcher", capturer)
	m.Write("train", talkativeSaver)
	id := m.Run("add", "--grace", "1m", "--", "./launcher", "run", "./train")
	awaitPIDFile(t, m, "ready")
	m.Run("cancel", id)
	j, _ := endOf(m, id)
	if log := m.Run("logs", id); j.State != job.Cancelled || workFile(m, "seen") != "saved\n" || !strings.Contains(log, "saving") {
		t.Errorf("it is %s, saved %q and printed %q", j.State, workFile(m, "seen"), log)
	}
}
