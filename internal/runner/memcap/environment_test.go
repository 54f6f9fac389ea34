package memcap

import (
	"slices"
	"testing"

	"cotenant/internal/job"
)

func TestEnvironmentKeepsTheUsersOwnAndCanBeUndone(t *testing.T) {
	t.Parallel()
	const library = "/lib/" + LibraryName + "-new.so"
	sorted := func(env job.Words) []string { return slices.Sorted(slices.Values(env)) }
	for _, c := range []struct {
		env     job.Words
		preload string
	}{
		{job.Words{"A=b"}, library},
		{job.Words{"LD_PRELOAD=a.so b.so:c.so", "ASAN_OPTIONS=detect_leaks=0"}, "a.so b.so:c.so:" + library},
	} {
		// The job may have been submitted from one that another release capped.
		inherited := Environment(c.env, "/old/"+LibraryName+"-old.so", "1:1")
		capped := Environment(inherited, library, "2:2")
		preload, _ := capped.Lookup(preloadVariable)
		address, _ := capped.Lookup(addressVariable)
		if preload != c.preload || address != "2:2" {
			t.Errorf("%q became %q", c.env, capped)
		}
		undone := WithoutCap(capped)
		if !slices.Equal(sorted(undone), sorted(c.env)) {
			t.Errorf("%q came back as %q", c.env, undone)
		}
	}
}

func TestCheckPath(t *testing.T) {
	t.Parallel()
	for path, isGood := range map[string]bool{"/a/b.so": true, "b.so": false, "/a b/c.so": false, "/a:b/c.so": false, "/$LIB/c.so": false} {
		err := CheckPath(path)
		if (err == nil) != isGood {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func TestCreateRefusesWhatCUDACouldNotMatch(t *testing.T) {
	t.Parallel()
	for _, uuids := range [][]string{{""}, {"GPU-12"}, {"MIG-" + uuidOf(0) + "/1/0"}, slices.Repeat([]string{uuidOf(0)}, maxGPUs+1)} {
		_, err := Create(Options{UUIDs: uuids})
		if err == nil {
			t.Errorf("%q was accepted", uuids)
		}
	}
}
