package ledger

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/text"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, reader *Reader) Contents {
	t.Helper()
	contents, err := reader.Read()
	must(t, err)
	return contents
}

func announce(t *testing.T, dir string) *Entry {
	t.Helper()
	entry, err := Announce(dir, Claim{Name: "train", GPUs: []string{"GPU-a"}, Memory: 8 * config.GiB})
	must(t, err)
	t.Cleanup(entry.Release)
	return entry
}

// forge makes a locked file, as another release or a hostile user might.
func forge(t *testing.T, dir, name, content string) *os.File {
	t.Helper()
	file, err := os.Create(filepath.Join(dir, prefix+name+entrySuffix))
	must(t, err)
	t.Cleanup(func() { file.Close() })
	_, err = file.WriteString(content)
	must(t, err)
	must(t, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	return file
}

func TestAClaimLastsAsLongAsItsLastHolder(t *testing.T) {
	dir := t.TempDir()
	reader := NewReader(dir)
	entry := announce(t, dir)
	if claims := read(t, reader).Claims; len(claims) != 1 || claims[0].Committed || claims[0].ID != entry.ID() {
		t.Fatalf("announced: %+v", claims)
	}
	must(t, entry.Commit())
	child := exec.Command("sh", "-c", "printf stray >&3; echo; exec sleep 60")
	child.ExtraFiles = []*os.File{entry.File()}
	output, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	_, err = output.Read(make([]byte, 1))
	must(t, err)
	entry.Close()
	if claims := read(t, reader).Claims; len(claims) != 1 || !claims[0].Committed {
		t.Errorf("held by the child: %+v", claims)
	}
	must(t, child.Process.Kill())
	_ = child.Wait()
	if claims := read(t, reader).Claims; len(claims) != 0 {
		t.Errorf("after the child was killed: %+v", claims)
	}
	if names, _ := reader.Names(); len(names) != 0 {
		t.Errorf("dead files are left: %v", names)
	}
}

func TestADeletedEntryIsPutBackByAnHeir(t *testing.T) {
	dir := t.TempDir()
	reader := NewReader(dir)
	entry := announce(t, dir)
	heir, err := Inherit(entry.File(), dir)
	must(t, err)
	must(t, heir.SetPID(42))
	must(t, os.Remove(entry.file.path))
	must(t, heir.Restore())
	if claims := read(t, reader).Claims; len(claims) != 1 || claims[0].ID != entry.ID() || claims[0].PID != 42 {
		t.Errorf("restored: %+v", claims)
	}
	heir.Release()
	if claims := read(t, reader).Claims; len(claims) != 0 {
		t.Errorf("released: %+v", claims)
	}
}

func TestAQueueCountsOnlyWhileItsHeartbeatIsFresh(t *testing.T) {
	dir := t.TempDir()
	entry, err := Join(dir, Queue{})
	must(t, err)
	defer entry.Release()
	reader := NewReader(dir)
	for ahead, want := range map[time.Duration]int{-time.Second: 0, 20 * time.Second: 1, time.Hour: 0} {
		// Enough beats to outgrow a file several times.
		for range 1000 {
			must(t, entry.Update(Queue{FreshUntil: Uptime() + ahead, Candidates: make([]Candidate, 4)}))
		}
		if got := len(read(t, reader).Queues); got != want {
			t.Errorf("fresh for %v: %d queues, want %d", ahead, got, want)
		}
	}
}

func TestHostileFilesAreSkipped(t *testing.T) {
	dir := t.TempDir()
	good := announce(t, dir)
	const claim = `{"version":1,"id":"x","claim":{"memory_bytes":1}}` + "\n"
	forge(t, dir, "garbage", "\x00\xff{{{\n{\"version\":")
	forge(t, dir, "empty", "")
	forge(t, dir, "deep", `{"a":`+strings.Repeat("[", 100_000))
	must(t, forge(t, dir, "huge", claim).Truncate(1<<40))
	must(t, os.WriteFile(filepath.Join(dir, prefix+"unlocked"+entrySuffix), []byte(claim), 0o644))
	must(t, os.Symlink(forge(t, t.TempDir(), "target", claim).Name(), filepath.Join(dir, prefix+"link"+entrySuffix)))
	must(t, unix.Mkfifo(filepath.Join(dir, prefix+"fifo"+entrySuffix), 0o666))
	must(t, os.Mkdir(filepath.Join(dir, prefix+"folder"+entrySuffix), 0o777))
	if claims := read(t, NewReader(dir)).Claims; len(claims) != 1 || claims[0].ID != good.ID() {
		t.Errorf("got %+v", claims)
	}
}

func TestAnEntrysOwnerIsTheFilesOwner(t *testing.T) {
	dir := t.TempDir()
	file := forge(t, dir, "liar", `{"version":1,"id":"x","claim":{"UID":0,"uid":0,"user":"root"}}`)
	if err := file.Chown(4321, -1); err != nil {
		t.Skip("needs root, to make a file of another user")
	}
	if claims := read(t, NewReader(dir)).Claims; len(claims) != 1 || claims[0].UID != 4321 {
		t.Errorf("got %+v", claims)
	}
}

// The first line is what the first release writes, and must be read for ever.
func TestEveryVersionCountsByItsCoreFields(t *testing.T) {
	for _, line := range []string{
		`{"version":1,"id":"x","claim":{"committed":true,"queue":"q","job":7,"name":"n","gpus":["GPU-a"],"memory_bytes":5,"util_percent":40,"pid":9}}`,
		`{"version":9,"id":"x","more":[],"claim":{"committed":true,"queue":"q","job":7,"cpus":[0,1],"name":"n","gpus":["GPU-a"],"memory_bytes":5,"util_percent":40,"pid":9}}`,
	} {
		want := Claim{Committed: true, Queue: "q", Job: 7, Name: "n", GPUs: []string{"GPU-a"}, Memory: 5, Util: 40, PID: 9}
		if r, ok := lastRecord([]byte(line + "\n{\"version\":1,\"id\":\"torn")); !ok || !reflect.DeepEqual(*r.Claim, want) {
			t.Errorf("%s: got %+v", line, r.Claim)
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(`{"version":1,"claim":{"name":"\u001b[2J","memory_bytes":-5,"util_percent":1e300,"gpus":["a","a"]}}`)
	f.Add(`{"version":1,"queue":{"candidates":[{"gpus":-1,"memory_bytes":9223372036854775807}],"drain":{},"peaks":[{"memory_bytes":-1}]}}`)
	f.Fuzz(func(t *testing.T, content string) {
		r, _ := lastRecord([]byte(content))
		if c := r.Claim; c != nil && (c.Memory < 0 || c.Memory > mostMemory || c.Util < 0 || c.Util > 100 || c.Name != text.Clean(c.Name)) {
			t.Errorf("an unbounded claim: %+v", c)
		}
		if r.Queue != nil {
			for _, c := range r.Queue.Candidates {
				if c.GPUs < 0 || c.Memory < 0 || c.Memory > mostMemory || c.Name != text.Clean(c.Name) {
					t.Errorf("an unbounded candidate: %+v", c)
				}
			}
		}
	})
}

func TestADeletedClaimCountsUntilItIsReleased(t *testing.T) {
	for _, putBack := range []bool{false, true} {
		dir := t.TempDir()
		reader := NewReader(dir)
		entry := announce(t, dir)
		want := func(when string, claims int) {
			if got := read(t, reader).Claims; len(got) != claims {
				t.Errorf("%s: %+v", when, got)
			}
		}
		childsCopy, err := unix.Dup(int(entry.File().Fd()))
		must(t, err)
		defer unix.Close(childsCopy)
		want("announced", 1)
		must(t, os.Remove(entry.file.path))
		want("deleted", 1)
		if putBack {
			must(t, entry.Restore())
			want("put back", 1)
		}
		entry.Release()
		want("released", 0)
	}
}
