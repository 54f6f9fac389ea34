package supervisor

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// The statuses that a shell gives.
const (
	cannotExecute = 126
	notFound      = 127
)

// jobsClaimFD is above the descriptors that scripts use by number.
const jobsClaimFD = 100

type launchFailure struct {
	code   int
	detail string
}

func failure(code int, format string, args ...any) *launchFailure {
	return &launchFailure{code, text.Clean(fmt.Sprintf(format, args...))}
}

func (s *supervisor) launch(order Order, output int) (pid int, failed *launchFailure) {
	if len(order.Argv) == 0 {
		return 0, failure(notFound, "there is no command")
	}
	if failed := checkFolder(string(order.Context.Dir)); failed != nil {
		return 0, failed
	}
	program, failed := findProgram(order.Argv[0], order.Context)
	if failed != nil {
		return 0, failed
	}
	pid, err := s.forkExec(program, order.Argv, order.Context, output)
	if errors.Is(err, syscall.ENOEXEC) && !strings.ContainsRune(firstLine(program), 0) {
		// As a shell does with a script that has no #! line.
		pid, err = s.forkExec("/bin/sh", append([]string{"sh", program}, order.Argv[1:]...), order.Context, output)
	}
	if err != nil {
		return 0, explain(program, err)
	}
	return pid, nil
}

func (s *supervisor) forkExec(program string, argv []string, c job.Context, output int) (pid int, err error) {
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(null)
	if s.entry != nil {
		_ = s.entry.SetPID(os.Getpid()) // without it the claim counts in full, on top of what the job uses
		shared, err := unix.FcntlInt(s.entry.File().Fd(), unix.F_DUPFD, jobsClaimFD)
		if err != nil {
			return 0, err
		}
		defer unix.Close(shared)
	}
	defer syscall.Umask(syscall.Umask(c.Umask))
	return syscall.ForkExec(program, argv, &syscall.ProcAttr{
		Dir: string(c.Dir), Env: lastOfEach(append(c.Env, tokenEntry(s.run))),
		Files: []uintptr{uintptr(null), uintptr(output), uintptr(output)},
		// In a group of its own, a script's `kill 0` does not reach the supervisor.
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
}

// keepInheritanceFromJobs covers what may have come through the daemon: ignored or blocked signals, and descriptors such as the driver's.
func keepInheritanceFromJobs() {
	// An ignored signal stays so across an exec, and a caught one does not. The runtime catches the others.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}

// lastOfEach drops overridden entries, because programs differ on which of two counts.
func lastOfEach(env []string) (kept []string) {
	seen := make(map[string]bool, len(env))
	for _, entry := range slices.Backward(env) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] {
			seen[name], kept = true, append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}

func checkFolder(dir string) *launchFailure {
	switch err := unix.Access(dir+"/.", unix.X_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return failure(notFound, "its working folder %s no longer exists: put it back and retry the job", dir)
	case err != nil:
		return failure(cannotExecute, "cannot enter its working folder %s: %v", dir, err)
	}
	return nil
}

// findProgram searches as the submitter's shell would have.
func findProgram(name string, c job.Context) (string, *launchFailure) {
	// Not filepath.Join, which would take "link/.." for nothing.
	resolve := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return string(c.Dir) + "/" + strings.TrimPrefix(path, "./")
	}
	if strings.Contains(name, "/") {
		return resolve(name), nil
	}
	search, set := c.Env.Lookup("PATH")
	if !set {
		search = "/usr/local/bin:/usr/bin:/bin"
	}
	var forbidden string
	for dir := range strings.SplitSeq(search, ":") {
		candidate := resolve(cmp.Or(dir, ".") + "/" + name)
		if status, err := os.Stat(candidate); err == nil && !status.IsDir() {
			if unix.Access(candidate, unix.X_OK) == nil {
				return candidate, nil
			}
			forbidden = cmp.Or(forbidden, candidate)
		}
	}
	if forbidden != "" {
		return forbidden, nil
	}
	shown := text.Shorten(name, 200)
	if status, err := os.Stat(resolve(name)); err == nil && !status.IsDir() {
		return "", failure(notFound, "%s is not in the job's PATH: to run the file in its folder, write ./%s", shown, shown)
	}
	if strings.ContainsAny(name, " |;&") {
		return "", failure(notFound, "there is no program %q: give --shell to run it as a line of shell", shown)
	}
	return "", failure(notFound, "%s was not found in the job's PATH: install it, or activate its environment and add the job again", shown)
}

func explain(program string, err error) *launchFailure {
	status, statErr := os.Stat(program)
	shown := text.Shorten(program, 500)
	switch {
	case errors.Is(statErr, fs.ErrNotExist):
		return failure(notFound, "%s was not found: put it back and retry the job", shown)
	case statErr == nil && status.IsDir():
		return failure(cannotExecute, "%s is a folder, not a program", shown)
	case errors.Is(err, fs.ErrPermission):
		return failure(cannotExecute, "%s may not be executed: chmod +x it, or put its interpreter before it", shown)
	case errors.Is(err, syscall.E2BIG):
		return failure(cannotExecute, "its arguments and environment are too long for the kernel, which takes 128K in each: pass the data in a file")
	case errors.Is(err, fs.ErrNotExist):
		interpreter, isScript := strings.CutPrefix(firstLine(program), "#!")
		if strings.HasSuffix(interpreter, "\r\n") {
			return failure(notFound, "%s has Windows line endings, so its interpreter was not found: convert it with dos2unix", shown)
		}
		if isScript {
			return failure(notFound, "the interpreter of %s, %s, was not found: mend its #! line", shown, text.Shorten(strings.TrimSpace(interpreter), 256))
		}
		return failure(notFound, "the loader of %s was not found: it was built for another system", shown)
	}
	return failure(cannotExecute, "cannot run %s: %v", shown, err)
}

func firstLine(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	return string(line)
}
