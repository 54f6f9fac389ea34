package runner

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// The statuses that a shell gives for a program that it cannot start.
const (
	CannotExecute = 126
	NotFound      = 127
)

// claimFD is above the descriptors that scripts use by number. A low `ulimit -n` lowers it.
const claimFD = 100

// A LaunchError says why a program cannot be started, with the status that a shell would give.
type LaunchError struct {
	Status int
	Detail string
}

func (e LaunchError) Error() string { return e.Detail }

func launchErrorf(status int, format string, args ...any) error {
	return LaunchError{status, text.Clean(fmt.Sprintf(format, args...))}
}

// CheckProgram finds a typing mistake before there is any wait for room. Its error is a LaunchError.
func (o Order) CheckProgram() error {
	program, err := o.findProgram()
	if err != nil {
		return err
	}
	if err := unix.Access(program, unix.X_OK); err != nil {
		return explain(program, err)
	}
	return nil
}

// CheckFolder tells whether the working folder can still be entered. Its error is a LaunchError.
func (o Order) CheckFolder() error {
	dir := string(o.Context.Dir)
	err := unix.Access(dir+"/.", unix.X_OK)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return launchErrorf(NotFound, "its working folder %s no longer exists: put it back and retry the job", dir)
	case err != nil:
		return launchErrorf(CannotExecute, "cannot enter its working folder %s: %v", dir, err)
	}
	return nil
}

// Start finds the program as the submitter's shell would have, and has exec start it. Its error is a LaunchError.
func (o Order) Start(exec func(program string, argv []string) error) error {
	program, err := o.findProgram()
	if err != nil {
		return err
	}
	err = exec(program, o.Argv)
	if errors.Is(err, syscall.ENOEXEC) && !strings.ContainsRune(firstLine(program), 0) {
		// As a shell does with a script that has no #! line.
		err = exec("/bin/sh", append([]string{"sh", program}, o.Argv[1:]...))
	}
	if err != nil {
		return explain(program, err)
	}
	return nil
}

// PassOnClaim has the processes that are started until done is called inherit a claim's file, and so keep the claim alive.
func PassOnClaim(claim *os.File) (done func(), err error) {
	inheritable, err := unix.FcntlInt(claim.Fd(), unix.F_DUPFD, min(claimFD, proc.FileLimit()/2))
	if err != nil {
		return nil, err
	}
	return func() { unix.Close(inheritable) }, nil
}

func (o Order) findProgram() (string, error) {
	if len(o.Argv) == 0 {
		return "", launchErrorf(NotFound, "there is no command")
	}
	name := o.Argv[0]
	if strings.Contains(name, "/") {
		return resolve(o.Context, name), nil
	}
	search, set := o.Context.Env.Lookup("PATH")
	if !set {
		search = "/usr/local/bin:/usr/bin:/bin"
	}
	var forbidden string
	for dir := range strings.SplitSeq(search, ":") {
		candidate := resolve(o.Context, cmp.Or(dir, ".")+"/"+name)
		if !isFile(candidate) {
			continue
		}
		if unix.Access(candidate, unix.X_OK) == nil {
			return candidate, nil
		}
		forbidden = cmp.Or(forbidden, candidate)
	}

	shown := text.Shorten(name, 200)
	switch {
	case forbidden != "":
		return forbidden, nil
	case isFile(resolve(o.Context, name)):
		return "", launchErrorf(NotFound, "%s is not in the job's PATH: to run the file in its folder, write ./%s", shown, shown)
	case strings.ContainsAny(name, " |;&"):
		return "", launchErrorf(NotFound, "there is no program %q: give --shell to run it as a line of shell", shown)
	}
	return "", launchErrorf(NotFound, "%s was not found in the job's PATH: install it, or activate its environment and add the job again", shown)
}

// resolve does without filepath.Join, which would take "link/.." for nothing.
func resolve(c job.Context, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return string(c.Dir) + "/" + strings.TrimPrefix(path, "./")
}

func isFile(path string) bool {
	status, err := os.Stat(path)
	return err == nil && !status.IsDir()
}

func explain(program string, err error) error {
	status, statErr := os.Stat(program)
	shown := text.Shorten(program, 500)
	switch {
	case errors.Is(statErr, fs.ErrNotExist):
		return launchErrorf(NotFound, "%s was not found: put it back and retry the job", shown)
	case statErr == nil && status.IsDir():
		return launchErrorf(CannotExecute, "%s is a folder, not a program", shown)
	case errors.Is(err, fs.ErrPermission):
		return launchErrorf(CannotExecute, "%s may not be executed: chmod +x it, or put its interpreter before it", shown)
	case errors.Is(err, syscall.E2BIG):
		return launchErrorf(CannotExecute, "its arguments and environment are too long for the kernel, which takes 128K in each: pass the data in a file")
	case !errors.Is(err, fs.ErrNotExist):
		return launchErrorf(CannotExecute, "cannot run %s: %v", shown, err)
	}

	interpreter, isScript := strings.CutPrefix(firstLine(program), "#!")
	switch {
	case strings.HasSuffix(interpreter, "\r\n"):
		return launchErrorf(NotFound, "%s has Windows line endings, so its interpreter was not found: convert it with dos2unix", shown)
	case isScript:
		return launchErrorf(NotFound, "the interpreter of %s, %s, was not found: mend its #! line", shown, text.Shorten(strings.TrimSpace(interpreter), 256))
	}
	return launchErrorf(NotFound, "the loader of %s was not found: it was built for another system", shown)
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
