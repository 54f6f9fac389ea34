package link

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"cotenant/internal/job"
)

func TestLikeSubmissionsAtOnceHaveAKeyEach(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var sending sync.WaitGroup
	for range 8 {
		sending.Go(func() {
			for range 100 {
				key := takeKey(folder, "same")
				if key.repeated || key.file == nil {
					t.Errorf("took %+v", key)
				}
				key.forget()
				key.release()
			}
		})
	}
	sending.Wait()
}

func TestAnUnansweredKeyIsForTheSameSubmissionWhileItCounts(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	take := func(digest string) submissionKey {
		key := takeKey(folder, digest)
		key.release()
		return key
	}
	first := take("a")
	if take("b").repeated {
		t.Error("another submission took the key")
	}
	if again := take("a"); !again.repeated || again.value != first.value {
		t.Errorf("%+v after %+v", again, first)
	}
	long := time.Now().Add(-time.Hour)
	if err := os.Chtimes(first.path, long, long); err != nil {
		t.Fatal(err)
	}
	if take("a").repeated {
		t.Error("it took a key that the daemon has forgotten")
	}
}

func TestAHostCountsForTheRestOfItsList(t *testing.T) {
	t.Parallel()
	isJobName := func(ref Named) bool { return ref.Host == "opt" }
	got := ParseRefs([]string{"3,lab:4,7-9", "5", "me@fe80::1:s2", "llama:7b", "opt:13,6"}, "flagged", isJobName)
	want := []Named{
		{"flagged", "3"}, {"lab", "4"}, {"lab", "7-9"}, {"flagged", "5"}, {"me@fe80::1", "s2"},
		{"flagged", "llama:7b"}, {"flagged", "opt:13"}, {"flagged", "6"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestVariablesAreLaidOverTheLogin(t *testing.T) {
	t.Parallel()
	here := job.Words{"PATH=/env/bin:/bin", "HOME=/here", "SSH_AUTH_SOCK=/agent", "CONDA_PREFIX=/env", "PROXY=a", "SEED=1"}
	there := job.Words{"PATH=/bin:/cuda/bin", "HOME=/there", "CONDA_PREFIX=/base", "PROXY=b"}
	merged, overridden := mergeVariables(here, there)
	slices.Sort(merged)
	want := job.Words{"CONDA_PREFIX=/env", "HOME=/there", "PATH=/env/bin:/bin:/cuda/bin", "PROXY=a", "SEED=1"}
	if !slices.Equal(merged, want) || !slices.Equal(overridden, []string{"PROXY"}) {
		t.Errorf("got %q, and overrode %q", merged, overridden)
	}
}
