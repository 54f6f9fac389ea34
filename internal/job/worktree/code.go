// Package worktree records the state of a git work tree, and lets a job run a copy of it. It never writes to a
// repository, or takes its locks.
//
// A snapshot holds the tracked files as they were at `add`, uncommitted changes included: at most 100,000 files
// and 1G, and each content is stored once. A tracked file above 32M is taken for data, and is not copied.
//
// The job runs in a copy of its own, in which everything else is a link to the real thing: untracked and ignored
// paths, folders that hold only a placeholder such as .gitkeep, and the two folders above the work tree. So it reads
// today's data, and what it writes into such a folder appears there at once. Absolute paths to tracked files and
// their folders, in the command, the environment and editable Python installs, are turned to the copy.
//
// What the job creates beside tracked files, or changes in them, is delivered to the real work tree when it ends, and
// a link that it has renamed is renamed there. Delivery deletes and overwrites nothing: of two things with one name,
// one gets another, such as result.job-7.csv. A link that it has copied becomes a copy, or else the job fails.
// docs/queue.md has the rules and the limits.
package worktree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// Code identifies the code in the work tree around dir, with one run of git. Outside a work tree it is unknown,
// and no program is run.
func Code(ctx context.Context, dir job.Path) (config.Maybe[job.Code], error) {
	root, found := findRoot(dir)
	if !found {
		return config.Maybe[job.Code]{}, nil
	}
	records, err := git(ctx, root, "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames",
		"--untracked-files=no", "--ignore-submodules=untracked")
	if err != nil {
		return config.Maybe[job.Code]{}, err
	}
	commit, changed := parseStatus(records)
	return config.Known(job.Code{Commit: commit, Change: digestFiles(ctx, root, changed)}), nil
}

// Changed reports whether the files differ between two states, of which now is the present one.
// Committing a change does not make it another.
func Changed(ctx context.Context, dir job.Path, then, now job.Code) bool {
	root, found := findRoot(dir)
	if then.Commit == now.Commit || then.Commit == "" || !found {
		return then != now
	}
	changed, err := git(ctx, root, "diff-index", "--name-only", "-z", "--ignore-submodules=untracked", then.Commit, "--")
	return err != nil || digestFiles(ctx, root, changed) != then.Change
}

// Tracked gives a test of whether git tracks the file at an absolute path, in the work tree around dir.
func Tracked(ctx context.Context, dir job.Path) func(path string) bool {
	tracked := map[string]bool{}
	if root, found := findRoot(dir); found {
		names, _ := git(ctx, root, "ls-files", "-z", "--recurse-submodules") // Capture reports what is wrong
		for _, name := range names {
			tracked[filepath.Join(root, name)] = true
		}
	}
	return func(path string) bool {
		resolved, _ := filepath.EvalSymlinks(path)
		return tracked[resolved]
	}
}

func findRoot(dir job.Path) (root string, found bool) {
	root, err := filepath.EvalSymlinks(string(dir))
	for err == nil {
		if _, err := os.Stat(filepath.Join(root, ".git")); err == nil {
			return root, true
		}
		if root == filepath.Dir(root) {
			break
		}
		root = filepath.Dir(root)
	}
	return "", false
}

// git returns the NUL-separated records that a command prints.
func git(ctx context.Context, root string, args ...string) ([]string, error) {
	// Git enters the folder itself: a child that hangs there before its exec would hold up this whole process.
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", root, "--no-optional-locks", "-c", "core.fsmonitor=false"}, args...)...)
	// Inside a git hook these point at the hook's repository, whatever the folder.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}, name)
	})
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && len(exit.Stderr) > 0 {
		err = errors.New(text.Clean(string(bytes.TrimSpace(exit.Stderr))))
	}
	if err != nil {
		return nil, fmt.Errorf("git cannot read %s: %w", text.Clean(root), err)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), nil
}

func parseStatus(records []string) (commit string, changed []string) {
	fieldsBeforePath := map[string]int{"1": 8, "u": 10} // an ordinary change, and a conflict
	for _, record := range records {
		if id, isCommit := strings.CutPrefix(record, "# branch.oid "); isCommit && id != "(initial)" {
			commit = id
		}
		kind, _, _ := strings.Cut(record, " ")
		if n, isChange := fieldsBeforePath[kind]; isChange {
			fields := strings.SplitN(record, " ", n+1)
			changed = append(changed, fields[len(fields)-1])
		}
	}
	return commit, changed
}

func digestFiles(ctx context.Context, root string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	digest := sha256.New()
	for _, name := range slices.Compact(names) {
		fmt.Fprintf(digest, "%s\x00%s\x00", name, describe(ctx, filepath.Join(root, name)))
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}

func describe(ctx context.Context, path string) string {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return "absent"
	case info.IsDir():
		if _, err := os.Stat(filepath.Join(path, ".git")); err != nil {
			return "folder"
		}
		submodule, _ := Code(ctx, job.Path(path))
		return fmt.Sprint(submodule)
	case info.Mode().IsRegular() && config.Bytes(info.Size()) <= largestFile:
		return digestFile(path)
	}
	if target, err := os.Readlink(path); err == nil {
		return target
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// digestFile gives "" for a file that cannot be read.
func digestFile(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
