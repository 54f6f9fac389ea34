package ledger

import (
	"encoding/json"
	"slices"
	"testing"
	"time"
)

func TestAnExpectedEntryReadsAsADecodedOne(t *testing.T) {
	dir := t.TempDir()
	entry, err := Join(dir, Queue{FreshUntil: Uptime() + LongestFreshness})
	if err != nil {
		t.Fatal(err)
	}
	defer entry.Release()
	read := func(r *Reader) string {
		contents, err := r.Read()
		if err != nil || len(contents.Queues) != 1 {
			t.Fatalf("%d queues: %v", len(contents.Queues), err)
		}
		encoded, _ := json.Marshal(contents.Queues)
		return string(encoded)
	}
	own := NewReader(dir)
	read(own)
	gpus := []string{"b", "a"}
	// Enough for the file to be started afresh.
	for id := range 40 {
		waiting := slices.Repeat([]Candidate{{Job: id, Name: "\x1b[2Jtrain", On: gpus, Since: time.Now()}}, 20)
		queue := Queue{FreshUntil: Uptime() + LongestFreshness, Candidates: waiting, Line: Line{Jobs: waiting}, Drain: &Drain{GPUs: gpus}}
		if err := entry.Update(queue); err != nil {
			t.Fatal(err)
		}
		own.Expect(entry)
		expected := read(own)
		decoded := read(NewReader(dir))
		if expected != decoded {
			t.Fatalf("expected %s\ndecoded %s", expected, decoded)
		}
		if gpus[0] != "b" || queue.Drain.GPUs[0] != "b" || waiting[0].Name[0] != '\x1b' {
			t.Fatal("what the writer holds was changed")
		}
	}
}
