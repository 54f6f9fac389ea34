package wholefile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWritesLeaveNoDraft(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	folder := filepath.Join(dir, "folder")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	for content, write := range map[string]func(string, []byte) error{"synced": Write, "not synced": WriteUnsynced} {
		if err := write(path, []byte(content)); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != content {
			t.Errorf("got %q, want %q", got, content)
		}
		if write(folder, []byte(content)) == nil {
			t.Errorf("%s: a folder was replaced", content)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != 2 {
			t.Errorf("%s: the folder holds %v", content, entries)
		}
	}
}
