package daemon

import (
	"errors"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func TestOldJobsArePrunedButNotUnderABadSettingsFile(t *testing.T) {
	f := newFixture(t)
	c := newCleaner(f.loop, f.paths, f.queue)
	f.add(job.Spec{}, nil, "kind")
	f.apply(api.Cancel, 1)
	good := &settings{Settings: config.Default()}
	expired := f.now.Add(good.Keep.EndedFor + pruneEvery)

	c.tick(good, f.now)
	c.tick(&settings{Settings: good.Settings, err: errors.New("line 1")}, expired)
	f.job(1)
	c.tick(good, expired)
	if _, err := f.queue.Find(1); err == nil {
		t.Error("the job was kept past keep.ended_for")
	}
}
