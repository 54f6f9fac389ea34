package ledger

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func publishForAnHour(t *testing.T, dir string, number int) string {
	t.Helper()
	key, err := PublishBooking(dir, Booking{Number: number, GPUs: []string{"GPU-a"}, From: time.Now(), Until: time.Now().Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func wantBookings(t *testing.T, r *Reader, count int) []Booking {
	t.Helper()
	contents, err := r.Read()
	if err != nil || len(contents.Bookings) != count {
		t.Fatalf("%+v, %v; want %d bookings", contents.Bookings, err, count)
	}
	return contents.Bookings
}

func TestADeletedBookingCountsForAWhileAndAWithdrawnOneDoesNot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := NewReader(dir)
	deleted := publishForAnHour(t, dir, 1)
	withdrawn := publishForAnHour(t, dir, 2)
	wantBookings(t, r, 2)
	WithdrawBooking(dir, withdrawn)
	if err := os.Remove(filepath.Join(dir, prefix+deleted+bookingSuffix)); err != nil {
		t.Fatal(err)
	}
	if left := wantBookings(t, r, 1)[0]; left.Number != 1 || !left.Deleted {
		t.Errorf("%+v", left)
	}
	back := publishForAnHour(t, dir, 1)
	if err := NoteBookingUsed(dir, back); err != nil {
		t.Fatal(err)
	}
	if b := wantBookings(t, r, 1)[0]; b.Deleted || b.Used.IsZero() {
		t.Errorf("%+v", b)
	}
	if late := r.readBookings(nil, time.Now().Add(deletedCountsFor)); len(late) > 0 {
		t.Errorf("it was never put back, and still counts: %+v", late)
	}
	names, _ := r.Names()
	r.readBookings(names, time.Now().Add(2*time.Hour))
	names, _ = r.Names()
	r.readBookings(names, time.Now().Add(3*time.Hour))
	names, _ = r.Names()
	if len(names) > 0 {
		t.Errorf("files are left: %v", names)
	}
}

func TestAbsurdBookingFilesAreBounded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	absurd := `{"version":1,"booking":{"gpus":["\u001b[2J"],"from":"0000-01-01T00:00:00+23:00","until":"9999-12-31T23:59:59-23:00"}}`
	for name, content := range map[string]string{"0": absurd, "1": "{", "2": `{"version":1}`, "3": strings.Repeat(" ", largestFile) + "\n" + absurd} {
		if err := os.WriteFile(filepath.Join(dir, prefix+name+bookingSuffix), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	b := wantBookings(t, NewReader(dir), 1)[0]
	if _, err := json.Marshal(b); err != nil || strings.Contains(b.GPUs[0], "\x1b") {
		t.Errorf("%+v: %v", b, err)
	}
	flooded := t.TempDir()
	for number := range 2 * mostBookingsRead {
		publishForAnHour(t, flooded, number)
	}
	wantBookings(t, NewReader(flooded), mostBookingsRead)
}
