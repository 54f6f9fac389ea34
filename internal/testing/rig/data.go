package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// Data gives the files of the public data sets that match a pattern, such as "runs/*.csv". It skips the test without them.
func Data(t testing.TB, pattern string) []string {
	t.Helper()
	folder := os.Getenv("COTENANT_DATA")
	if folder == "" {
		t.Skip("needs the data sets: set COTENANT_DATA")
	}
	folder, err := filepath.Abs(folder)
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(folder, pattern)) // a bad pattern matches nothing
	if len(files) == 0 {
		t.Fatalf("$COTENANT_DATA has no %s", pattern)
	}
	return files
}
