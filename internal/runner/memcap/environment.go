package memcap

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/job"
)

const (
	// LibraryName begins the name of the library's file, by which it is known in LD_PRELOAD.
	LibraryName = "libcotenant-cap"

	addressVariable = "COTENANT_CAP_COUNTER"
	preloadVariable = "LD_PRELOAD"
	asanVariable    = "ASAN_OPTIONS"
	// Without this, a program that was built with AddressSanitizer refuses to start behind a preloaded library.
	asanOption = "verify_asan_link_order=0"
)

// CheckPath tells why the dynamic loader could not preload a library from this path.
func CheckPath(library string) error {
	if !filepath.IsAbs(library) || strings.ContainsAny(library, " :$") {
		return fmt.Errorf("LD_PRELOAD cannot name %q: it takes an absolute path with no space, colon or dollar sign", library)
	}
	return nil
}

// Environment caps a job that has these variables. The library's path has passed CheckPath.
// It goes after the user's own libraries, so that they see the program's calls as they did without it.
func Environment(env job.Words, library string, address Address) job.Words {
	env = slices.Clone(WithoutCap(env))
	env = withItem(env, preloadVariable, library)
	env = withItem(env, asanVariable, asanOption)
	return env.With(addressVariable, string(address))
}

// WithoutCap undoes Environment, for a job that is submitted from a capped one.
func WithoutCap(env job.Words) job.Words {
	_, capped := env.Lookup(addressVariable)
	if !capped {
		return env
	}
	env = without(env, addressVariable)
	env = withoutItems(env, asanVariable, func(item string) bool { return item == asanOption })
	return withoutItems(env, preloadVariable, func(item string) bool { return strings.HasPrefix(filepath.Base(item), LibraryName) })
}

func without(env job.Words, name string) job.Words {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func withItem(env job.Words, name, item string) job.Words {
	list, _ := env.Lookup(name)
	if list == "" {
		return env.With(name, item)
	}
	return env.With(name, list+":"+item)
}

// withoutItems takes items from a list that colons or spaces separate, and leaves the rest as it was written.
func withoutItems(env job.Words, name string, unwanted func(string) bool) job.Words {
	list, _ := env.Lookup(name)
	var kept []string
	for part := range strings.SplitSeq(list, ":") {
		items := slices.DeleteFunc(strings.Split(part, " "), unwanted)
		if len(items) > 0 {
			kept = append(kept, strings.Join(items, " "))
		}
	}
	rest := strings.Join(kept, ":")
	if rest == "" {
		return without(env, name)
	}
	return env.With(name, rest)
}
