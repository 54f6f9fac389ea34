package ledger

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cotenant/internal/base/proc"
)

func closureNow(gpu string) Closure {
	return Closure{GPU: gpu, Cause: "xid", Xid: 119, Since: time.Now(), Until: time.Now().Add(time.Hour)}
}

func forgeNotice(t *testing.T, dir, boot, body string) {
	t.Helper()
	path := filepath.Join(dir, prefix+randomName()+noticeSuffix)
	must(t, os.WriteFile(path, fmt.Appendf(nil, `{"version":1,"id":"x","boot":%q,%s}`, boot, body), 0o644))
}

func TestAReopeningEndsOnlyEarlierClosuresOfItsCard(t *testing.T) {
	dir := t.TempDir()
	must(t, CloseGPU(dir, closureNow("GPU-a")))
	must(t, CloseGPU(dir, closureNow("GPU-b")))
	must(t, ReopenGPU(dir, "GPU-a"))
	if got := read(t, NewReader(dir)).Closures; len(got) != 1 || got[0].GPU != "GPU-b" || got[0].UID != os.Geteuid() {
		t.Errorf("after the reopening: %+v", got)
	}
	must(t, CloseGPU(dir, closureNow("GPU-a")))
	if got := read(t, NewReader(dir)).Closures; len(got) != 2 {
		t.Errorf("after another fault: %+v", got)
	}
}

func TestAnotherUsersClosureIsReopenedAndLeftInPlace(t *testing.T) {
	dir := t.TempDir()
	must(t, CloseGPU(dir, closureNow("GPU-a")))
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	if err := os.Chown(paths[0], 4321, -1); err != nil {
		t.Skip("needs root, to make a file of another user")
	}
	if got := read(t, NewReader(dir)).Closures; len(got) != 1 || got[0].UID != 4321 {
		t.Fatalf("got %+v", got)
	}
	must(t, ReopenGPU(dir, "GPU-a"))
	if got := read(t, NewReader(dir)).Closures; len(got) != 0 {
		t.Errorf("after the reopening: %+v", got)
	}
	_, err := os.Stat(paths[0])
	must(t, err)
}

func TestAClosureEndsWithItsTimeOrTheBoot(t *testing.T) {
	const format = `"closure":{"gpu":"GPU-a","since":%q,"until":%q}`
	at := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339) }
	dir := t.TempDir()
	forgeNotice(t, dir, proc.Boot(), fmt.Sprintf(format, at(-time.Hour), at(-time.Minute)))
	forgeNotice(t, dir, proc.Boot(), fmt.Sprintf(format, at(-25*time.Hour), at(time.Hour)))
	forgeNotice(t, dir, "another boot", fmt.Sprintf(format, at(-time.Hour), at(time.Hour)))
	reader := NewReader(dir)
	if got := read(t, reader).Closures; len(got) != 0 {
		t.Errorf("in force: %+v", got)
	}
	if names, _ := reader.Names(); len(names) != 0 {
		t.Errorf("dead files are left: %v", names)
	}
}

func TestForgedNoticesAreBounded(t *testing.T) {
	dir := t.TempDir()
	forgeNotice(t, dir, proc.Boot(), `"claim":{"committed":true,"whole":true}`)
	forgeNotice(t, dir, proc.Boot(), `"reopening":{"gpu":"GPU-b","at":"2999-01-01T00:00:00Z"}`)
	forgeNotice(t, dir, proc.Boot(), `"closure":{"gpu":"GPU-a","xid":-5,"cause":"\u001b[2J","since":"2999-01-01T00:00:00Z","until":"3999-01-01T00:00:00Z"}`)
	contents := read(t, NewReader(dir))
	if len(contents.Claims) != 0 || len(contents.Closures) != 1 {
		t.Fatalf("got %+v", contents)
	}
	soon := time.Now().Add(time.Second)
	closure := contents.Closures[0]
	if closure.Since.After(soon) || closure.Until.After(soon.Add(LongestClosure)) || closure.Xid != 0 || closure.Cause != "" {
		t.Errorf("the closure is %+v", closure)
	}
	if contents.Reopened["GPU-b"].After(soon) {
		t.Errorf("the reopening is at %v", contents.Reopened["GPU-b"])
	}
}
