package admit

import (
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/monitor"
)

func soundCard(index int, uuid string) monitor.GPU {
	return monitor.GPU{Reading: monitor.Reading{
		Index: index, UUID: uuid, ReadAt: time.Now(), Util: config.Known(0.0),
		MemoryTotal: config.Known(24 * g), MemoryUsed: config.Known(0 * g), MemoryFree: config.Known(24 * g),
	}}
}

func TestNoJobIsRefusedThatAWakingCardMightServe(t *testing.T) {
	b := newBench(t, t.TempDir())
	waking := monitor.GPU{Reading: monitor.Reading{Index: 1, Fault: monitor.Waking, Error: "it may be waking"}}
	b.Observe(monitor.Snapshot{GPUs: []monitor.GPU{soundCard(0, "GPU-a"), waking}})
	wantWait := func(spec job.Spec) {
		t.Helper()
		err := b.Refuse(Request{Spec: spec})
		if err != nil {
			t.Errorf("%+v is refused: %v", spec, err)
		}
		if b.try(spec) == "" {
			t.Errorf("%+v starts", spec)
		}
	}
	for _, name := range []string{"1", "1:0", "GPU-b", "mig-c"} {
		wantWait(job.Spec{GPUs: 1, On: []string{name}})
	}
	wantWait(job.Spec{GPUs: 2})
	wantWait(job.Spec{GPUs: 1, Memory: config.Memory{Bytes: 70 * g}})
	b.wantWait("waking", job.Spec{GPUs: 1, On: []string{"1"}}, "waking")
	b.wantStart("beside it", wholeJob)

	err := b.Refuse(Request{Spec: job.Spec{GPUs: 1, On: []string{"2"}}})
	if err == nil || !strings.Contains(err.Error(), "no such GPU") {
		t.Errorf("--on 2 gives %v", err)
	}
	b.settings.Queue.GPUs = []string{"GPU-b"}
	wantWait(wholeJob)
}
