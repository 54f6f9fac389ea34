package library

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The steps share one compilation, which is most of the test's time.
func TestFind(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	cached := filepath.Join(cache, "cotenant", Name())
	prefix := t.TempDir()
	installed := filepath.Join(prefix, Name())
	expect := func(when, want string) {
		t.Helper()
		got, err := find(t.Context(), installed)
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %s", when, got, err, want)
		}
	}
	expectError := func(when, cause, cure string) {
		t.Helper()
		got, err := find(t.Context(), installed)
		if err == nil {
			t.Fatalf("%s: got %s", when, got)
		}
		gotCause, gotCure, _ := strings.Cut(err.Error(), "; ")
		if !strings.Contains(gotCause, cause) || !strings.Contains(gotCure, cure) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %q, want one line with %q and then %q", when, err, cause, cure)
		}
	}

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() { expect("built from source", cached) })
	}
	callers.Wait()
	built, err := os.ReadFile(cached)
	must(t, err)

	tools := t.TempDir()
	realpath, err := exec.LookPath("realpath")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(tools, "cc"), []byte("#!/bin/sh\necho 'stdio.h: No such file; sorry' >&2\nexit 1\n"), 0o755))
	t.Setenv("PATH", tools+":"+filepath.Dir(realpath))
	expect("built once", cached)
	must(t, os.Remove(cached))
	expectError("with a broken compiler", "stdio.h: No such file", "headers")

	t.Setenv("PATH", "")
	must(t, os.WriteFile(filepath.Join(prefix, "libcotenant-cap-0123456789ab-amd64.so"), built, 0o644))
	expectError("with only another release's library", "no C compiler", "install gcc")

	must(t, os.WriteFile(installed, []byte("not a library"), 0o644))
	expectError("with a damaged installation", "does not load", "install cotenant again")

	must(t, os.WriteFile(installed, built, 0o644))
	expect("installed", cached)
	must(t, os.Truncate(cached, 2000))
	expect("with a damaged copy", cached)

	for _, unusable := range []string{filepath.Join(cache, "with space"), filepath.Join(installed, "file"), "relative"} {
		t.Setenv("XDG_CACHE_HOME", unusable)
		expect("with the cache in "+unusable, installed)
	}
	must(t, os.Remove(installed))
	expectError("with nowhere to keep it", "the cache cannot hold", "XDG_CACHE_HOME")

	t.Setenv("XDG_CACHE_HOME", cache)
	expect("after an upgrade has removed the installed one", cached)
	left, err := os.ReadDir(filepath.Dir(cached))
	if err != nil || len(left) != 1 {
		t.Errorf("the cache holds %v, %v", left, err)
	}
}
