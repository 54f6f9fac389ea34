package link

import (
	"os"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

func TestOnlyTheHostThatDidNotAnswerMayHaveTheJobs(t *testing.T) {
	typed := job.Submission{Context: job.Context{Dir: "/here"}, Specs: []job.Spec{{Command: job.Words{"train"}}}}
	other := job.Submission{Context: typed.Context, Specs: []job.Spec{{Command: job.Words{"eval"}}}}
	sent := typed
	sent.Context = job.Context{Dir: "/there", Env: job.Words{"SCRATCH=/big"}}
	for age, want := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
		paths := config.Paths{State: t.TempDir()}
		lab := To(paths, "lab")
		if err := lab.makeFolder(); err != nil {
			t.Fatal(err)
		}
		key := newKey(lab.folder(), digestOf(lab.Name, sent))
		key.release()
		if err := os.Chtimes(key.path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		if lab.MayHave(typed) != want {
			t.Errorf("after %v, MayHave is not %v", age, want)
		}
		if lab.MayHave(other) || To(paths, "other").MayHave(typed) {
			t.Error("other jobs, or another host, are in doubt")
		}
	}
}
