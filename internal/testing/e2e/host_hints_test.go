package e2e

import (
	"regexp"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// meantForHere finds a command or an id that would act on this machine if it were pasted.
var meantForHere = regexp.MustCompile("(?m)(`|To book: )cotenant [a-z]+( [^-]|`| --[^h]| --hold)|(`sudo )|\\b([Jj]obs? |[Ss]weep s)\\d|^(after|sweep) +s?\\d|^  s?\\d+  .*(failed|ok)|\\(\\d+-\\d+\\)")

var ownHelp = regexp.MustCompile("See `cotenant [a-z]+ --help`")

func TestWhatIsSaidOfAHostCanBePasted(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	lab.Run("sweep", "--hold", "--gpus", "0", "--param", "n=1..11", "--", "sh", "-c", "exit {n}")
	lab.Run("release", "1-2")
	wantResult(t, lab.Try("cotenant", "wait", "--timeout", "1m", "1-2"), 1)
	lab.Run("cancel", "3-11")
	lab.Run("add", "--name", "big", "--", "gpurig", "job", "--mem", "9000", "--work", "600")
	lab.Run("add", "--name", "twin", "--after", "12", "--", "true")
	lab.Run("add", "--name", "twin", "--hold", "--", "true")
	rig.Eventually(t, "the job is on its GPU", func() bool { return strings.Contains(lab.Run("status"), "gpurig job") })

	for typed, want := range map[string]string{
		"add --host lab --after 1 -- true":                   "job lab:1, which it waited for",
		"sweep --host lab --after 1 --param n=1,2 -- id {n}": "`cotenant retry --host lab`",
		"ls --host lab":               "waits for job lab:12 (big)",
		"ls --host lab --json":        "waits for job lab:12 (big)",
		"show lab:13":                 "waits for job lab:12 (big)",
		"show lab:2":                  "lab:s1 n=2",
		"show --host lab twin":        "the last of them, job lab:14",
		"show --host lab succeeded":   "`cotenant ls --host lab --all`",
		"show --host lab 1-3":         "`cotenant ls --host lab 1-3`",
		"show --host lab 1 2":         "`cotenant ls --host lab`",
		"logs lab:13":                 "waits for job lab:12 (big)",
		"wait --timeout 1m lab:s1":    "1 more did not succeed: see `cotenant report --host lab`",
		"why lab:2":                   "Job lab:2 (",
		"why --host lab twin":         `"twin" names 2 jobs, and this is the last of them, job lab:14`,
		"why lab:14 --json":           "`cotenant release --host lab`",
		"report --host lab":           "Sweep lab:s1",
		"report --host lab --json":    "waits for job lab:12 (big)",
		"report --host lab --csv":     "`cotenant export --host lab`",
		"export --host lab succeeded": "`cotenant ls --host lab --all`",
		"status --host lab":           " lab:12 ",
		"book --host lab":             "cotenant book --host lab --gpus 2",
		"hold lab:12":                 "job lab:12 is running",
		"cancel lab:99":               "no job lab:99",
		"set --host lab 13":           "`cotenant set --host lab 13 --mem 8G`",
		"pause --host lab 13":         "`cotenant hold --host lab 13`",
	} {
		result := here.Try("cotenant", strings.Fields(typed)...)
		said := result.Stdout + result.Stderr
		if wrong := meantForHere.FindString(ownHelp.ReplaceAllString(said, "")); wrong != "" || !strings.Contains(said, want) {
			t.Errorf("%s: want %q, and not %q, in:\n%s", typed, want, wrong, said)
		}
	}
	wantResult(t, here.Try("cotenant", "show", "lab:1-3"), 2, "`cotenant ls lab:1-3`")
	wantResult(t, lab.Try("cotenant", "why", "twin"), 0, `"twin" names 2 jobs, and this is the last of them, job 14`)
}

func TestAJobsLastWordsOnAHostStayItsOwn(t *testing.T) {
	t.Parallel()
	const words = "ValueError: `top` is 0 in job 3, so try `sudo make`"
	here, lab := withLab(t)
	lab.Write("fail.sh", "echo '"+words+"'; exit 1")
	lab.Run("sweep", "--gpus", "0", "--limit", "1", "--param", "n=1..6", "--", "sh", "fail.sh", "{n}")
	rig.Eventually(t, "the last job is held", func() bool { return strings.Contains(lab.Run("show", "6"), "held because") })

	failed := "exit status 1: " + words
	held := "as job lab:5 did (" + failed + "): mend it, then `cotenant release --host lab` them"
	wantResult(t, here.Try("cotenant", "wait", "lab:1"), 1, failed)
	wantResult(t, here.Try("cotenant", "show", "--json", "lab:1"), 0, failed)
	wantResult(t, here.Try("cotenant", "why", "lab:1"), 0, failed)
	wantResult(t, here.Try("cotenant", "ls", "lab:s1"), 0, held)
	wantResult(t, here.Try("cotenant", "report", "--host", "lab"), 0, held)
}

func TestWhatARunSaysOnAHostCanBePasted(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	wantResult(t, here.Try("cotenant", runOnLab("true", "--on", "5")...), 1, "cotenant: lab: --on 5: there is no such GPU")
	lab.Run("add", "--", "gpurig", "job", "--work", "600")
	rig.Eventually(t, "the daemon hears an Xid", func() bool { return lab.Try("gpurig", "xid", "0", "119").Status == 0 })
	rig.Eventually(t, "the GPU is closed", func() bool { return strings.Contains(lab.Run("status"), "closed after Xid 119") })

	const advice = "`ssh -t lab sudo nvidia-smi -r -i 0`, then `ssh lab cotenant reopen 0`"
	wantResult(t, here.Try("cotenant", runOnLab("true", "--timeout", "0")...), 124, "lab: there was no room in time", advice)
	term := here.Terminal(rig.Window{Columns: 250, Rows: 10}, runOnLab("true")...)
	term.Await("lab: waiting: GPU 0 is closed", advice)
}
