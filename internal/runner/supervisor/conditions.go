package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// A supervisor cannot take on a job's limits and niceness itself: it might not survive them, nor be allowed to undo them for its
// next job. So it starts this program with execVerb, which reads an execRequest from execFD, and becomes the job or answers with an errno.
const (
	execVerb = "--exec-job"
	execFD   = 3
)

type execRequest struct {
	Conditions proc.Conditions
	Program    job.Path
	Argv, Env  job.Words
}

// forkExecUnder is syscall.ForkExec, under other conditions than this process's.
func forkExecUnder(conditions proc.Conditions, program string, argv []string, attributes *syscall.ProcAttr) (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	line := os.NewFile(uintptr(ends[0]), "exec")
	defer line.Close()
	request := execRequest{Conditions: conditions, Program: job.Path(program), Argv: argv, Env: attributes.Env}
	attributes.Env = os.Environ() // the job's LD_PRELOAD is not for this program
	attributes.Files = append(attributes.Files, uintptr(ends[1]))
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"cotenant", execVerb}, attributes)
	unix.Close(ends[1])
	if err != nil {
		return 0, err
	}
	_ = json.NewEncoder(line).Encode(request) // if it has died, its status is the job's
	var errno syscall.Errno
	if json.NewDecoder(line).Decode(&errno) != nil {
		return pid, nil
	}
	reap(pid)
	return 0, errno
}

// divertToExec never returns in a process that forkExecUnder started.
func divertToExec() {
	if len(os.Args) != 2 || os.Args[1] != execVerb {
		return
	}
	runtime.LockOSThread()
	unix.CloseOnExec(execFD)
	line := os.NewFile(execFD, "exec")
	var request execRequest
	if err := json.NewDecoder(line).Decode(&request); err != nil {
		os.Exit(runner.CannotExecute)
	}
	// This, like niceness and cores, belongs to a thread.
	_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0, 0, 0)
	request.Conditions.Assume()
	err := syscall.Exec(string(request.Program), request.Argv, request.Env)
	fmt.Fprintf(line, "%d\n", err)
	os.Exit(runner.CannotExecute)
}
