// Package library finds the cap's library for a job: the one that a release carries, or one that it builds.
//
// Jobs load a copy in the user's cache. Each new process of a job opens the file again, and an upgrade removes
// the installed one while jobs run.
package library

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner/memcap"
)

// Folder is where a release has the library, under the prefix of bin/cotenant.
const Folder = "lib/cotenant"

const patience = 2 * time.Minute

// Name is the library's file name. It follows from the source and the processor, so releases and machines can share a folder.
var Name = sync.OnceValue(func() string {
	digest := sha256.New()
	// Embedded files can always be read.
	_ = fs.WalkDir(memcap.Source, ".", func(path string, _ fs.DirEntry, _ error) error {
		content, _ := memcap.Source.ReadFile(path)
		fmt.Fprintf(digest, "%s %d\n%s", path, len(content), content)
		return nil
	})
	return fmt.Sprintf("%s-%.6x-%s.so", memcap.LibraryName, digest.Sum(nil), runtime.GOARCH)
})

// Path gives a library that a process has just been seen to load, or an error of one line that reads "cause; cure".
// That takes a few milliseconds, and seconds when it has to compile.
func Path(ctx context.Context) (string, error) {
	return find(ctx, filepath.Join(filepath.Dir(instance.Executable()), "..", Folder, Name()))
}

// finding spares one process from building twice. Two processes may, and each puts a whole file in place.
var finding sync.Mutex

func find(ctx context.Context, installed string) (string, error) {
	finding.Lock()
	defer finding.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	cached, err := cachedPath()
	if err == nil && load(ctx, cached) == nil {
		return cached, nil
	}
	if err == nil {
		err = fill(ctx, cached, installed)
	}
	if err == nil {
		return cached, nil
	}
	// Without a cache, the installed one serves until the next upgrade.
	if load(ctx, installed) == nil {
		return installed, nil
	}
	return "", err
}

func cachedPath() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", cacheError(err)
	}
	path := filepath.Join(cache, "cotenant", Name())
	err = memcap.CheckPath(path)
	if err != nil {
		return "", cacheError(err)
	}
	return path, nil
}

func cacheError(err error) error {
	return fmt.Errorf("the cache cannot hold the cap's library (%w); set XDG_CACHE_HOME to another folder of yours", err)
}

func fill(ctx context.Context, cached, installed string) error {
	err := os.MkdirAll(filepath.Dir(cached), 0o700)
	if err != nil {
		return cacheError(err)
	}
	content, err := os.ReadFile(installed)
	if err != nil {
		content, err = compile(ctx)
	}
	if err != nil {
		return err
	}
	err = wholefile.Write(cached, content)
	if err != nil {
		return cacheError(err)
	}
	err = load(ctx, cached)
	if err != nil {
		return fmt.Errorf("%s does not load (%w); install cotenant again, or set XDG_CACHE_HOME to a folder from which programs may run", cached, err)
	}
	return nil
}

func compile(ctx context.Context) ([]byte, error) {
	compiler, err := findCompiler()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "cotenant-cap-")
	if err != nil {
		return nil, fmt.Errorf("the cap's library cannot be built (%w); set TMPDIR to a folder of yours", err)
	}
	defer os.RemoveAll(folder)
	output := filepath.Join(folder, Name())
	// Warnings are errors in this build, and a compiler that is newer than the source may have more.
	err = memcap.Build(ctx, []string{compiler, "-w"}, output)
	if err != nil {
		return nil, fmt.Errorf("%s; install gcc and the C library's headers, or a release of cotenant", inOneLine(err.Error()))
	}
	return os.ReadFile(output)
}

func findCompiler() (string, error) {
	for _, name := range []string{"cc", "gcc", "clang"} {
		path, err := exec.LookPath(name)
		if err == nil {
			return path, nil
		}
	}
	return "", errors.New("the cap's library is not installed, and there is no C compiler to build it; install gcc, or a release of cotenant")
}

// load has a process start with the library, which would end any job if the file were cut short.
func load(ctx context.Context, path string) error {
	err := memcap.CheckPath(path)
	if err != nil {
		return err
	}
	var complaint strings.Builder
	probe := exec.CommandContext(ctx, "/bin/sh", "-c", `while read -r line; do case $line in *"$0"*) exit 0; esac; done </proc/self/maps; exit 1`, Name())
	probe.Env = []string{"LD_PRELOAD=" + path}
	probe.Stderr = &complaint
	err = probe.Run()
	if complaint.Len() > 0 {
		return errors.New(inOneLine(complaint.String()))
	}
	return err
}

// inOneLine keeps the start of what a program said, without the semicolons that would pass for a cure's.
func inOneLine(said string) string {
	lines := strings.Split(strings.TrimSpace(said), "\n")
	return strings.ReplaceAll(strings.Join(lines[:min(len(lines), 3)], ": "), "; ", ", ")
}
