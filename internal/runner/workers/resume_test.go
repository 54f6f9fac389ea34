package workers

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// resumed gives the tasks that are left, and what the results file holds afterwards.
func resumed(t *testing.T, tasks, results string) (left []string, found earlier, mended string, err error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"tasks": tasks, "results": results} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	taskFile, err := openTasks(filepath.Join(dir, "tasks"), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer taskFile.file.Close()
	resultsFile, err := openResults(filepath.Join(dir, "results"), true)
	if err != nil {
		t.Fatal(err)
	}
	defer resultsFile.file.Close()
	found, err = resume(taskFile, resultsFile)
	for line := range taskFile.undone(found.done) {
		left = append(left, line.Text)
	}
	after, _ := os.ReadFile(filepath.Join(dir, "results"))
	return left, found, string(after), err
}

const (
	resultOfA = `{"task":"a","result":"1","error":null,"gpu":0,"line":1}` + "\n"
	resultOfB = `{"task":"b","result":null,"error":"é","gpu":0,"line":2}` + "\n"
)

func TestResumeAfterACrashAtAnyByte(t *testing.T) {
	const whole = resultOfA + resultOfB
	for cut := range len(whole) + 1 {
		wantLeft, wantFile := "a b a", ""
		if cut >= len(whole)-1 {
			wantLeft, wantFile = "a", whole
		} else if cut >= len(resultOfA)-1 {
			wantLeft, wantFile = "b a", resultOfA
		}
		left, _, mended, err := resumed(t, "a\nb\na\n", whole[:cut])
		if err != nil || strings.Join(left, " ") != wantLeft || mended != wantFile {
			t.Errorf("cut at %d: %q left, %q, %v", cut, left, mended, err)
		}
	}
}

func TestResumeAfterEditsAndPowerCuts(t *testing.T) {
	saved := "\ufeff" + strings.ReplaceAll(resultOfB+"\n"+resultOfA+`{"task":"gone","result":""}`+"\n", "\n", "\r\n")
	left, found, mended, err := resumed(t, "new\nb\na\n", saved+"\x00\x00\x00")
	if err != nil || !slices.Equal(left, []string{"new"}) || mended != saved || found.succeeded != 1 || found.failed != 1 || found.strays != 1 {
		t.Errorf("%q left, %+v, %q, %v", left, found, mended, err)
	}
}

func TestResumeLeavesOtherFilesAlone(t *testing.T) {
	for _, content := range []string{"notes", "notes\n", `{"other": 1}`, resultOfA[:20] + "\n" + resultOfB, resultOfB + `{"ta`} {
		if _, _, after, err := resumed(t, "a\n", content); err == nil || after != content {
			t.Errorf("%q became %q: %v", content, after, err)
		}
	}
}

func TestResumeCountsDuplicatesAcrossBuckets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var tasks, results strings.Builder
	var want []string
	for range 2*tasksPerBucket + 1 {
		task := fmt.Sprint(random.IntN(tasksPerBucket))
		if fmt.Fprintln(&tasks, task); random.IntN(4) == 0 {
			fmt.Fprintf(&results, "{\"task\":%q}\n", task)
		} else {
			want = append(want, task)
		}
	}
	left, _, _, err := resumed(t, tasks.String(), results.String())
	if slices.Sort(left); err != nil || !slices.Equal(left, slices.Sorted(slices.Values(want))) {
		t.Errorf("%d left, want %d: %v", len(left), len(want), err)
	}
}

func FuzzScanResults(f *testing.F) {
	f.Add([]byte(resultOfA + resultOfB[:30]))
	f.Fuzz(func(t *testing.T, content []byte) {
		before, after := 0, 0
		end, err := scanResults("f", bytes.NewReader(content), func(result) { before++ })
		if err != nil {
			return
		}
		mended, err := scanResults("f", bytes.NewReader(content[:end.intactBytes]), func(result) { after++ })
		if err != nil || mended.torn || after != before {
			t.Errorf("mending left %d results of %d: %+v, %v", after, before, mended, err)
		}
	})
}

func TestGaugeFollowsTheRecentRate(t *testing.T) {
	var gauge Gauge
	p := Progress{Tasks: 10_000, Done: 1000, Workers: 2, At: time.Date(2030, 1, 1, 12, 0, 0, 0, time.Local)}
	for second := range 400 {
		// Loading, then one task a second, then ten.
		p.At, p.Done = p.At.Add(time.Second), p.Done+[]int{0, 1, 10, 10}[second/100]
		gauge.Add(p)
	}
	if got, want := gauge.Line(), "31%  3100/10000  10.0/s  11m30s left (12:18)  2 workers"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
