package e2e

import (
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

const nextHost = "\x0f" // Ctrl-O

func TestDashboardControlsAnotherHostsQueue(t *testing.T) {
	t.Parallel()
	here := rig.New(t, 24576)
	lab := here.Hosts(81920, "lab")[0]
	here.SSH("again", here)
	here.Run("config", "set", "remote.hosts", "again,lab")
	here.Run("add", "--name", "near", "--", "gpurig", "job", "--mem", "9000", "--util", "80", "--work", "600")
	term := here.Terminal(rig.Window{Columns: 120, Rows: 32})
	term.Await("near", "0/80G")
	term.AwaitGone("again")

	term.Type("a", "echo epoch 1 of 9; gpurig job --mem 30720 --work 600", nextHost)
	term.Await("Host      lab", "would start now")
	term.Type(nextHost)
	term.Await("chose lab, where it would start now; on this machine in")
	picture(term, "hosts-form")
	term.Type(rig.Enter)
	term.Await("Queued job lab:1", "2 running", "30/80G", "Output of job lab:1")
	picture(term, "hosts-jobs")
	term.Type("l")
	term.Await("Log of job lab:1", "epoch 1 of 9")
	term.Type("q", rig.Enter)
	term.Await("Job lab:1", "Command")
	picture(term, "hosts-details")

	term.Type("d")
	term.Await("on lab", "would start in")
	term.Type(rig.Enter)
	term.Await("Queued job lab:2")
	term.Type("x")
	term.Await("Cancel job lab:1")
	term.Type("y")
	term.Await("Cancelled job lab:1")
	rig.Eventually(t, "a job is cancelled there", func() bool { return len(rig.JSON[api.Listing](lab.Machine, "ls", "cancelled").Jobs) == 1 })
	if jobs := rig.JSON[api.Listing](here, "ls").Jobs; len(jobs) != 1 || jobs[0].State != job.Running {
		t.Errorf("the jobs here are %+v", jobs)
	}

	term.Type("7", rig.Right)
	term.Await("Report of lab", "1 cancelled")
	term.Type("8", rig.Down, "b", "1h", rig.Enter)
	term.Await("Booking 1")
	wantMatches(t, lab.Run("book"), `^ *1 `)

	term.Type("1")
	lab.Server.SetDown(true)
	term.Await("The queue on lab is unknown", "near")
	picture(term, "hosts-lost")
	lab.Server.SetDown(false)
	term.AwaitGone("unknown")
}

func TestDashboardSendsAJobToAnotherFolder(t *testing.T) {
	t.Parallel()
	const previousField = "\x1b[Z"
	here, lab := withLab(t)
	term := here.Terminal(rig.Window{Columns: 80, Rows: 24}, "--host", "lab")
	term.Await("0/24G")
	term.Type("a", "pwd", nextHost)
	term.Await("would start now", "as with --dir")
	picture(term, "hosts-folder-empty")
	term.Type(previousField, "~/proj")
	term.Await("lab has no folder")
	picture(term, "hosts-folder")
	lab.Write("proj/file", "")
	term.Type(rig.Enter)
	term.Await("Queued job lab:1")
	wantResult(t, here.Try("cotenant", "logs", "-f", "lab:1"), 0, lab.Dir+"/proj\n")
}

func TestDashboardLeavesAnotherHostsStoppedDaemonStopped(t *testing.T) {
	t.Parallel()
	here := rig.New(t)
	lab := here.Hosts(24576, "lab")[0]
	lab.Run("add", "--hold", "--", "true")
	lab.Run("daemon", "stop")
	term := here.Terminal(rig.Window{Columns: 120, Rows: 30}, "--host", "lab")
	if screen := term.Await("`ssh lab cotenant daemon start`"); strings.Contains(screen, "No jobs") {
		t.Errorf("it denies the job:\n%s", screen)
	}
}
