package keeper

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/base/wholefile"
)

const (
	// keeperVerb is the first argument of a keeper, and processName is what top calls it.
	keeperVerb  = "--keep-container"
	processName = "cotenant-keeper"
	// killOrder has a keeper kill its container.
	killOrder = syscall.SIGPWR

	detachedSuffix = ".detached"
	endedSuffix    = ".ended"
	doubtName      = "doubt"
)

// A Set is the containers of one attempt. It is the path of a folder, which the first of them makes.
// The ends of those that were detached are recorded there, since no process of the job waits for them.
type Set string

// NewSet touches no file. The token is the attempt's, or any other random word.
func NewSet(paths config.Paths, token string) Set {
	return Set(filepath.Join(paths.State, "containers", token))
}

func (s Set) exists() bool { return s != "" && wholefile.Exists(string(s)) }

// Keepers lists those that are alive.
func (s Set) Keepers() []proc.Process {
	if !s.exists() {
		return nil
	}
	return proc.Scan().Select(s.HasKeeper)
}

// HasKeeper reports whether a process keeps one of its containers.
func (s Set) HasKeeper(p proc.Process) bool { return Is(p) && slices.Contains(p.Args(), string(s)) }

// Await returns when all of its containers have gone. It kills any whose keeper was killed.
func (s Set) Await(ctx context.Context) error {
	if !s.exists() {
		return nil
	}
	for keepers := s.Keepers(); len(keepers) > 0; keepers = s.Keepers() {
		for keepers[0].Alive() {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(tick):
			}
		}
	}
	return s.killOrphans(ctx)
}

// Conclude is called when the containers have gone, and removes the folder.
// It gives the status of a detached one that failed, with a clean note, or 0.
func (s Set) Conclude() (status int, note string) {
	files, err := os.ReadDir(string(s))
	if err != nil {
		return 0, ""
	}
	defer os.RemoveAll(string(s))
	for _, file := range files {
		run, isDetached := strings.CutSuffix(file.Name(), detachedSuffix)
		if !isDetached {
			continue
		}
		verdict, err := os.Readlink(s.path(run, endedSuffix))
		if err != nil {
			return engineFailure, "the keeper of a container that it started was killed, so that container was too"
		}
		number, what, _ := strings.Cut(verdict, " ")
		status, _ = strconv.Atoi(number)
		if status != 0 {
			return status, text.Clean(what)
		}
	}
	return 0, ""
}

func (s Set) path(run, suffix string) string { return filepath.Join(string(s), run+suffix) }

func (s Set) markDetached(run string) error {
	return os.WriteFile(s.path(run, detachedSuffix), nil, 0o600)
}

// hasDetached is given the value of a container's label.
func (s Set) hasDetached(run string) bool {
	return run != "" && wholefile.Exists(s.path(run, detachedSuffix))
}

// recordEnd counts only the first time. A link is made whole or not at all, and one that is missing counts as a failure.
func (s Set) recordEnd(run string, end ending) (recorded bool) {
	what := fmt.Sprintf("its main process succeeded, but the container %s, which that started, ended with status %d", end.Name, end.Status)
	if end.Unknown {
		what = "a container that it started had gone before its status could be read"
	}
	return os.Symlink(strconv.Itoa(end.Status)+" "+what, s.path(run, endedSuffix)) == nil
}

// recordDoubt keeps the first that is not "".
func (s Set) recordDoubt(doubt string) {
	if doubt != "" && os.MkdirAll(string(s), 0o700) == nil {
		_ = os.Symlink(doubt, s.path(doubtName, "")) // the log has a remark in any case
	}
}

// Doubt says why a call that a shim could not follow may have hidden a failure, or is "". It comes before Conclude.
func (s Set) Doubt() string {
	if s == "" {
		return ""
	}
	doubt, _ := os.Readlink(s.path(doubtName, "")) // most jobs have none
	return text.Clean(doubt)
}

// Is reports whether a process is a keeper.
func Is(p proc.Process) bool {
	// One just started is named after /proc/self/exe.
	return p.Name == processName || (p.Name == "exe" && slices.Contains(p.Args(), keeperVerb))
}

// Kill is SIGKILL for all that is not a keeper. A keeper kills its container instead, and leaves when that has gone.
func Kill(p proc.Process) error {
	if Is(p) {
		return p.Signal(killOrder)
	}
	return p.Signal(syscall.SIGKILL)
}

// WithoutHelpers leaves out the keepers' own calls to their engines.
func WithoutHelpers(processes []proc.Process) []proc.Process {
	below := map[int]bool{}
	for _, p := range processes {
		below[p.PID] = below[p.Parent] || Is(p)
	}
	return slices.DeleteFunc(slices.Clone(processes), func(p proc.Process) bool { return below[p.Parent] })
}

// ServesAllContainers tells the process that rootless Podman leaves, once, to hold the user's namespaces. It is no job's.
func ServesAllContainers(p proc.Process) bool {
	return p.Name == "podman pause" || (p.Name == "catatonit" && slices.Equal(p.Args()[1:], []string{"-P"}))
}
