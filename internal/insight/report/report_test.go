package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"cotenant/config"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/energy"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

var (
	dusk = time.Date(2027, 3, 1, 20, 0, 0, 0, time.Local)
	dawn = dusk.Add(12 * time.Hour)
)

// ran is a job that was added at dusk, and claims 8G.
func ran(id int, name string, gpu int, after, length time.Duration, exitCode int) api.Job {
	attempt := api.Attempt{Number: 1, GPUs: []int{gpu}, StartedAt: dusk.Add(after), EndedAt: config.Known(dusk.Add(after + length)), ExitCode: config.Known(exitCode)}
	j := api.Job{
		ID: id, Name: name, State: job.Succeeded, GPUs: attempt.GPUs, Attempts: 1, ExitCode: attempt.ExitCode, SubmittedAt: dusk, EndedAt: attempt.EndedAt,
		Memory: config.Known(8 * config.GiB), PeakMemory: config.Known(6 * config.GiB), Energy: config.Known(300 * length.Seconds()),
		Detail: &api.Detail{History: []api.Attempt{attempt}},
	}
	if exitCode != 0 {
		j.State = job.Failed
		j.Reason = fmt.Sprint("exit status ", exitCode)
	}
	return j
}

// night has GPU 0 busy for its first half, and GPU 1 idle.
func night() (records []history.Record) {
	const step = 10 * time.Minute
	for from := dusk; from.Before(dawn); from = from.Add(step) {
		idle := history.GPU{Label: "1", Means: history.Means{history.Util: 0}, Energy: energy.Use{Idle: 30 * step.Seconds()}}
		first := idle
		if from.Sub(dusk) < 6*time.Hour {
			first = history.GPU{Means: history.Means{history.Util: 90}, Busy: step, Energy: energy.Use{Claims: 300 * step.Seconds()}}
		}
		first.Label = "0"
		records = append(records, history.Record{From: from, To: from.Add(step), GPUs: []history.GPU{first, idle}})
	}
	records[3].Findings = []history.Finding{
		{Finding: diagnose.Finding{Kind: diagnose.Throttled, Summary: "Heat holds GPU 0's clocks down.", Severity: diagnose.Warning}, Lasted: step},
		{Finding: diagnose.Finding{Kind: diagnose.TimeSliced, Severity: diagnose.Warning}, Lasted: 4 * time.Second},
	}
	return records
}

func smallNight() Report {
	jobs := []api.Job{
		ran(1, "resnet", 0, 0, 4*time.Hour, 0),
		ran(2, "llama\x1b[2J-lora", 0, 4*time.Hour, 2*time.Hour, 1),
		{ID: 3, Name: "eval.py", State: job.Skipped, Reason: "job 2 failed", SubmittedAt: dusk},
		{ID: 4, Name: "big", State: job.Queued, Reason: "GPU 1 has 3.3G of room", SubmittedAt: dusk},
		{ID: 5, Name: "later", State: job.Held, SubmittedAt: dusk},
	}
	jobs[1].CodeChanged = true
	logs := map[int]Log{2: {Lines: []string{`File "train.py", line 9, in main`, "KeyError: 'lr'"}, Cause: "KeyError: 'lr'"}}
	return Build(Sources{Jobs: jobs, Records: night(), Logs: logs}, dusk, dawn)
}

func largeNight(jobs int) Report {
	sources := Sources{Records: night(), Logs: map[int]Log{}}
	for id := 1; id <= jobs; id++ {
		j := ran(id, fmt.Sprint("tune-", id), id%2, time.Duration(id)*6*time.Hour/time.Duration(jobs), 8*time.Second, max(0, id%50-48))
		if id <= jobs*9/10 {
			j.Sweep = 1 + id*2/jobs
		}
		cause := fmt.Sprintf("CUDA out of memory. Tried to allocate %d.50 MiB", id)
		sources.Jobs = append(sources.Jobs, j)
		sources.Logs[id] = Log{[]string{cause}, cause}
	}
	return Build(sources, dusk, dawn)
}

func TestASmallNight(t *testing.T) {
	t.Parallel()
	const want = `
Since Mar 1 20:00: 1 succeeded, 1 failed, 1 skipped, 1 queued, 1 held.
Waits to start: 2h00m at the median, 4h00m at most.
The GPUs drew 2.34 kWh: 1.80 kWh for jobs and 540 Wh idling.
The code changed between add and start for job 2 (llama-lora).

Failed
  job 2 (llama-lora) at 02:00: exit status 1
    | File "train.py", line 9, in main
    | KeyError: 'lr'

Skipped
  job 3 (eval.py): job 2 failed

Held
  job 5 (later)

Still waiting
  job 4 (big), for 12h00m: GPU 1 has 3.3G of room

Runs
  ID  NAME        RESULT     WAITED  RAN    PEAK/CLAIM  ENERGY
  1   resnet      succeeded  0s      4h00m  6G/8G       1.20 kWh
  2   llama-lora  failed     4h00m   2h00m  6G/8G       600 Wh

What was wrong
  throttled, for 10m00s: Heat holds GPU 0's clocks down.

GPUs, over the 12h00m that the daemon watched
  GPU  RUNS  BUSY  MEAN UTIL  ENERGY    OF THAT IDLE
  0    2     50%   45%        1.98 kWh  180 Wh
  1    0     0%    0%         360 Wh    360 Wh

Timeline (util from _ to #; a job's id where it starts, x where one failed)
  0 util ***********************************-___________________________________
    jobs 1----------------------2-----------x
  1 util _______________________________________________________________________
              |21:00            |00:00            |03:00            |06:00`
	if got := "\n" + strings.Join(smallNight().lines(80, true), "\n"); got != want {
		t.Errorf("got:%s\nwant:%s", got, want)
	}
}

func TestALargeNightFitsTwoScreens(t *testing.T) {
	t.Parallel()
	r := largeNight(5000)
	lines := r.lines(80, false)
	all := strings.Join(lines, "\n")
	if len(lines) > 48 || len(r.Failures) != 1 || len(r.Failures[0].JobIDs) != 100 || len(r.Jobs) != 5000 {
		t.Errorf("%d lines, %d ways to fail and %d jobs", len(lines), len(r.Failures), len(r.Jobs))
	}
	for _, part := range []string{"4900 succeeded, 100 failed", "2449/2499 ok", "4501-5000  tune-*", "100 jobs of sweep s1, sweep s2 and tune-*"} {
		if !strings.Contains(all, part) {
			t.Errorf("%q is missing from:\n%s", part, all)
		}
	}
}

func TestOfManyUnlikeJobsTheLongestAreShown(t *testing.T) {
	t.Parallel()
	var jobs []api.Job
	for i := range 26 {
		jobs = append(jobs, ran(i+1, string(rune('a'+i))+".py", 0, 0, time.Duration(i+1)*time.Minute, 0))
	}
	all := strings.Join(Build(Sources{Jobs: jobs}, dusk, dawn).lines(0, true), "\n")
	if !strings.Contains(all, "h.py") || strings.Contains(all, "g.py") || !strings.Contains(all, "(the others)  7/7 ok") {
		t.Error(all)
	}
}

func TestLinesFitAnyWidthAndLocale(t *testing.T) {
	t.Parallel()
	for _, r := range []Report{smallNight(), largeNight(100), Build(Sources{}, dusk, dawn), Build(Sources{Records: night()}, dawn, dawn)} {
		for _, width := range []int{1, 5, 19, 20, 40, 79, 200} {
			for _, line := range r.lines(width, true) {
				if ansi.StringWidth(line) > width || strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII || r < ' ' }) {
					t.Errorf("at width %d: %q", width, line)
				}
			}
		}
		if _, err := json.Marshal(r); err != nil {
			t.Error(err)
		}
	}
}

func TestRecordsAtTheEdgeCountInPart(t *testing.T) {
	t.Parallel()
	r := Build(Sources{Records: night()[:1]}, dusk.Add(5*time.Minute), dawn)
	if gpu := r.GPUs[0]; gpu.Watched != 300 || gpu.Busy.Value != 100 || r.Total.Value != 300*330 || r.Idle.Value != 300*30 {
		t.Errorf("got %+v, and %+v in all", gpu, r.Energy)
	}
}

func TestGatherTellsFailuresApartByTheirLogs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	listing := api.Listing{Paused: true}
	for i, last := range []string{"KeyError: 1", "KeyError: 2", "KeyError: 2"} {
		j := ran(i+1, "train.py", 0, 0, time.Second, 1)
		path := filepath.Join(dir, fmt.Sprint(i))
		if err := os.WriteFile(path, []byte("Traceback (most recent call last):\n"+last+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		j.History[0].Log = job.Path(path)
		listing.Jobs = append(listing.Jobs, j)
	}
	r := Gather(config.Paths{State: dir}, listing, dusk, dawn)
	if got := fmt.Sprint(r.Failures[0].JobIDs, r.Failures[0].LastLines, r.Remarks); len(r.Failures) != 2 ||
		!strings.HasPrefix(got, "[2 3]") || !strings.Contains(got, "KeyError: 2") || !strings.Contains(got, "paused") {
		t.Errorf("got %d failures, and %s", len(r.Failures), got)
	}
}

func BenchmarkBuildAndRender(b *testing.B) {
	for _, jobs := range []int{5000, 50_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			for b.Loop() {
				largeNight(jobs).lines(100, false)
			}
		})
	}
}

func TestSectionsAreTypedAndFitTheirColumns(t *testing.T) {
	t.Parallel()
	var topics []Topic
	for _, s := range smallNight().Sections() {
		topics = append(topics, s.Topic)
		for _, row := range s.Rows {
			if len(row) != len(s.Columns) {
				t.Errorf("%q has %d columns, and the row %q", s.Title, len(s.Columns), row)
			}
		}
	}
	want := []Topic{Overview, Failed, Unfinished, Unfinished, Unfinished, Runs, Findings, GPUs}
	if !slices.Equal(topics, want) {
		t.Errorf("got the topics %v, want %v", topics, want)
	}
}

func (r Report) lines(width int, ascii bool) []string {
	return r.Page(TimelineWidth(width), ascii).Lines(width)
}
