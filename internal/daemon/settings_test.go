package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"time"

	"cotenant/config"
)

func (f *fixture) settingsReader() *settingsReader {
	f.paths.Settings = filepath.Join(f.paths.State, "config.toml")
	return startSettingsReader(f.loop.ctx, f.paths)
}

func (f *fixture) readAfterWriting(r *settingsReader, document string) *settings {
	f.t.Helper()
	f.check(os.WriteFile(f.paths.Settings, []byte(document), 0o600))
	r.catchUp(f.loop.ctx, time.Minute)
	return r.latest.Load()
}

func TestTheLastGoodSettingsOutlastABadFileAndTheDaemon(t *testing.T) {
	f := newFixture(t)
	first := f.settingsReader()
	never := f.readAfterWriting(first, "nonsense")
	if never.loaded || never.err == nil {
		t.Fatalf("a file that was never good gave %+v", never)
	}
	good := f.readAfterWriting(first, "[queue]\ngpus = [1]\n[clusters.a]\ngpu_memory = '24G'")
	want, err := config.Load(f.paths)
	f.check(errors.Join(err, good.err))
	for _, reader := range []*settingsReader{first, f.settingsReader()} {
		got := f.readAfterWriting(reader, "nonsense")
		if !got.loaded || got.err == nil || !reflect.DeepEqual(got.Settings, want) {
			t.Errorf("a bad file after a good one gave %+v", got)
		}
	}
}

func TestSettingsThatHangAreWaitedForOnce(t *testing.T) {
	f := newFixture(t)
	r := f.settingsReader()
	f.check(syscall.Mkfifo(f.paths.Settings, 0o600))
	r.catchUp(f.loop.ctx, time.Millisecond)
	r.catchUp(f.loop.ctx, time.Hour)
	if !errors.Is(r.problem(), errSettingsUnread) {
		t.Fatalf("the problem is %v", r.problem())
	}
	go func() { _ = os.WriteFile(f.paths.Settings, []byte("[queue]\nmax_gpus = 3"), 0o600) }()
	for r.problem() != nil {
		r.poll()
		time.Sleep(time.Millisecond)
	}
	if got := r.latest.Load().Queue.MaxGPUs; got != 3 {
		t.Errorf("once the file answered, max_gpus is %d", got)
	}
}
