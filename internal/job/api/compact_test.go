package api

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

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

func TestAJobThatHasYetToRunLosesNothingAsARow(t *testing.T) {
	at := time.Unix(1_800_000_000, 123)
	full := Job{
		ID: 7, Name: "train", State: job.Queued, Reason: "waits", Command: []string{"caf\xe9"}, Memory: config.Known(config.GiB), Priority: -2,
		SubmittedAt: at, Shell: true, GPUCount: 2, Asked: "1G", Sweep: 3, Cluster: "big", Params: []job.Param{{Name: "lr", Value: "1"}},
		WaitingSince: config.Known(at.Add(time.Minute)), Position: config.Known(4), ExpectedStart: config.Known(time.Unix(99_000_000_000, 0)),
	}
	notInRows := []string{
		"GPUs", "PeakMemory", "Energy", "Attempts", "ExitCode", "StartedAt", "EndedAt", "Metrics", "Curve", "UsedMemory", "LastLine", "Progress", "Detail",
		"Host", // no daemon sends it
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() != slices.Contains(notInRows, field.Name) {
			t.Errorf("give %s a place in a row, unless only a job that has run has it", field.Name)
		}
	}

	bare := Job{State: job.Held, SubmittedAt: at, WaitingSince: config.Known(at)}
	ran := Job{Attempts: 1, Reason: full.Reason, GPUs: []int{1}}
	sent := Listing{Jobs: slices.Repeat([]Job{full, full, bare, bare, ran, full, ran}, compactBatch)}
	var wire bytes.Buffer
	if err := sent.WriteCompact(&wire); err != nil {
		t.Fatal(err)
	}
	var got Listing
	err := got.readCompact(&wire)
	if err != nil || !full.fitsRow() || !reflect.DeepEqual(got, sent) {
		t.Errorf("it arrived changed, or not as a row: %v", err)
	}
}

func TestAListingInRowsCrossesAsJSON(t *testing.T) {
	at := time.Unix(1_800_000_000, 123)
	waiting := Job{ID: 7, State: job.Queued, Reason: "waits", Command: []string{"train"}, SubmittedAt: at, WaitingSince: config.Known(at)}
	sent := Listing{Paused: true, Jobs: []Job{waiting, waiting, {ID: 9, Attempts: 1, GPUs: []int{1}}}}
	want, _ := json.Marshal(sent)
	for daemon, form := range map[string]any{"this": sent.InRows(), "an older": sent} {
		wire, _ := json.Marshal(form)
		var arrived RowListing
		err := json.Unmarshal(wire, &arrived)
		if got, _ := json.Marshal(arrived.Expand()); err != nil || !bytes.Equal(got, want) {
			t.Errorf("from %s daemon: %s, %v", daemon, got, err)
		}
	}
}
