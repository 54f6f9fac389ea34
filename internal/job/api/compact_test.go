package api

import (
	"bytes"
	"reflect"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
)

func TestACompactListingArrivesWholeOrNotAtAll(t *testing.T) {
	for _, count := range []int{1, compactBatch, 2*compactBatch + 1} {
		sent := Listing{Paused: true, Counts: map[job.State]int{job.Queued: count}, Sweeps: []Sweep{{ID: 3}}}
		for id := range count {
			sent.Jobs = append(sent.Jobs, Job{ID: id, Command: []string{"caf\xe9"}, ExitCode: config.Maybe[int]{Known: id%2 == 0}})
		}
		var wire bytes.Buffer
		var got Listing
		if err := sent.WriteCompact(&wire); err != nil {
			t.Fatal(err)
		}
		if got.readCompact(bytes.NewReader(wire.Bytes()[:wire.Len()-1])) == nil {
			t.Errorf("%d jobs: a listing that was cut short was accepted", count)
		}
		if err := got.readCompact(&wire); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%d jobs: it arrived changed: %v", count, err)
		}
	}
}
