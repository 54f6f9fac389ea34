package instance

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"

	"golang.org/x/mod/semver"

	"cotenant/internal/base/wholefile"
)

// release is set by the linker in a release build.
var release string

// Version is this program's.
func Version() string { return version() }

// Each request to the daemon names it, and the build's information is slow to parse.
var version = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && semver.IsValid(build.Main.Version) {
		return build.Main.Version
	}
	return "devel"
})

// Executable is a path that runs this program: the installed one, or, once that is deleted, the one in memory.
func Executable() string {
	if path, err := os.Executable(); err == nil && wholefile.Exists(path) {
		return path
	}
	return "/proc/self/exe"
}

// A Build tells one cotenant binary from another.
type Build struct {
	Version  string
	Modified int64 // the file's time, in Unix nanoseconds
	Path     string
}

// ThisBuild describes the running binary.
func ThisBuild() Build {
	build := Build{Version: Version(), Path: Executable()}
	if status, err := os.Stat("/proc/self/exe"); err == nil {
		build.Modified = status.ModTime().UnixNano()
	}
	return build
}

// Encode spells the build for a header.
func (b Build) Encode() string { return fmt.Sprintf("%q %d %+q", b.Version, b.Modified, b.Path) }

// DecodeBuild reads what Encode wrote.
func DecodeBuild(encoded string) (b Build, ok bool) {
	_, err := fmt.Sscanf(encoded, "%q %d %q", &b.Version, &b.Modified, &b.Path)
	return b, err == nil
}

// NewerThan goes by version, and by the files' times where the versions cannot tell.
func (b Build) NewerThan(other Build) bool {
	ours := canonical(b.Version)
	theirs := canonical(other.Version)
	if order := semver.Compare(ours, theirs); ours != "" && theirs != "" && order != 0 {
		return order > 0
	}
	return b.Modified > other.Modified
}

func canonical(version string) string {
	return semver.Canonical("v" + strings.TrimPrefix(version, "v"))
}
