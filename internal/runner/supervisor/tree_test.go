package supervisor

import (
	"os"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

// trainer takes a moment over its checkpoint, and needs its output and its helper for that.
const trainer = `#!/usr/bin/perl
$| = 1;
$helper = fork or exec "sleep", "600";
$SIG{TERM} = $SIG{USR1} = sub {
	select undef, undef, undef, 0.2;
	print "checkpoint on $_[0]", waitpid($helper, 1) ? " without its helper\n" : " saved\n";
	exit 3;
};
print "ready\n";
sleep 1 while 1;
`

func TestStopLetsAProgramCheckpoint(t *testing.T) {
	t.Parallel()
	for line, code := range map[string]int{
		"exec ./train":          3,
		"./train; echo went on": 143,
		"./train 2>&1 | tee copy | grep --line-buffered .": 143,
		"yes | ./train":                            143,
		"./wrapper > >(cat)  && echo went on":      143,
		"trap 'wait; exit 5' TERM; ./train & wait": 5,
		`exec perl -e 'system "./train"'`:          143,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			l := script(t, line).write("train", trainer, 0o755)
			exit := l.write("wrapper", "#!/bin/sh\n./train\necho went on\n", 0o755).ready().stop().stop().expect(runner.Stopped, code)
			if want := "ready\ncheckpoint on TERM saved\n"; l.log() != want {
				t.Errorf("the log has %q", l.log())
			}
			contains(t, strings.Join(exit.Notes, "\n"), "left running", "sleep (PID")
		})
	}
}

func TestStopSignalReachesAStoppedProcess(t *testing.T) {
	t.Parallel()
	l := script(t, "echo $$ >pid; exec ./train").write("train", trainer, 0o755)
	l.order.StopSignal = "SIGUSR1"
	rig.Freeze(t, l.ready().process("pid").PID)
	l.stop().expect(runner.Stopped, 3)
	contains(t, l.log(), "checkpoint on USR1 saved")
}

func TestWholeTreeIsKilledAfterTheGracePeriod(t *testing.T) {
	t.Parallel()
	l := script(t, `trap '' TERM; (setsid env -i sleep 600 & echo $! >hidden); echo ready; while :; do setsid sleep 600 & sleep 0.05; done`)
	l.order.Grace = 300 * time.Millisecond
	hidden, asked := l.ready().process("hidden"), time.Now()
	exit := l.stop().expect(runner.Stopped, 137)
	if hidden.Alive() || time.Since(asked) < l.order.Grace {
		t.Errorf("after %v, the hidden process lives: %t", time.Since(asked), hidden.Alive())
	}
	contains(t, strings.Join(exit.Notes, "\n"), "killed", "bash (PID")
}

func TestTimeLimitEndsAJobThatPrintsWithoutEnd(t *testing.T) {
	t.Parallel()
	l := prepare(t, "yes")
	l.order.TimeLimit, l.order.LogSize = 300*time.Millisecond, 64*config.KiB
	exit := l.start().expect(runner.TimedOut, 143)
	if ran := exit.Ended.Sub(exit.Started); ran < l.order.TimeLimit || len(l.log()) > 65<<10 {
		t.Errorf("it ran for %v and logged %d bytes", ran, len(l.log()))
	}
}

func TestLeftoverHoldsTheClaimUntilItIsStopped(t *testing.T) {
	t.Parallel()
	l := script(t, `setsid perl -e '$|=1; $SIG{TERM} = sub { print "asked\n" }; open F, ">up"; select undef, undef, undef, 0.02 until -e "go"' &
		until [ -e up ]; do sleep 0.02; done; exit 4`).start()
	l.awaitLog("asked")
	if len(l.claims()) != 1 {
		t.Error("the claim went before the last process")
	}
	// The job has its result by now, which a stop does not change.
	exit := l.stop().write("go", "", 0o644).expect(runner.Finished, 4)
	contains(t, strings.Join(exit.Notes, "\n"), "left running", "perl (PID")
}

func TestLoggerMayFlush(t *testing.T) {
	t.Parallel()
	l := script(t, "exec > >(sort); echo b; echo a").start()
	if exit := l.expect(runner.Finished, 0); l.log() != "a\nb\n" || len(exit.Notes) > 0 {
		t.Errorf("got %+v and %q", exit, l.log())
	}
}

func TestOutsiderWithThePipeDoesNotHoldTheJob(t *testing.T) {
	t.Parallel()
	l := script(t, "echo $$ >pid; echo ready; until [ -e go ]; do sleep 0.02; done; seq 10000").ready()
	pipe, err := os.OpenFile("/proc/"+l.read("pid")+"/fd/1", os.O_WRONLY, 0)
	l.check(err)
	defer pipe.Close()
	l.write("go", "", 0o644).expect(runner.Finished, 0)
	contains(t, l.log(), "\n10000\n")
}

func TestDeletedClaimComesBack(t *testing.T) {
	t.Parallel()
	l := script(t, "echo ready; exec sleep 600").ready()
	files, _ := os.ReadDir(l.paths.Ledger)
	l.check(os.Remove(l.paths.Ledger + "/" + files[0].Name()))
	rig.Eventually(t, "the claim is back", func() bool { return len(l.claims()) == 1 })
	l.stop().expect(runner.Stopped, 143)
}

func TestAGraceCanBeEndedEarly(t *testing.T) {
	t.Parallel()
	l := script(t, `trap 'echo signalled' TERM; echo ready; while :; do sleep 0.05; done`)
	l.order.Grace = time.Hour
	l.ready().stop().awaitLog("signalled")
	l.stop() // the daemon goes on asking
	l.check(askToStop(l.paths, l.id, job.StopAtOnce))
	l.expect(runner.Stopped, 137)
}
