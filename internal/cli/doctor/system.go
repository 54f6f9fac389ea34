package doctor

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/login"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

const daemonPatience = 5 * time.Second

// System says what is running where.
func System() []Check {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // it fails only for a bad pointer
	release, _ := os.ReadFile("/etc/os-release")
	_, distribution, _ := strings.Cut(string(release), "PRETTY_NAME=")
	distribution, _, _ = strings.Cut(distribution, "\n")
	checks := []Check{
		fine("cotenant", "%s, built with %s", instance.Version(), runtime.Version()),
		fine("system", "%s", strings.TrimPrefix(fmt.Sprintf("%s, Linux %s, %s",
			strings.Trim(distribution, `"'`), unix.ByteSliceToString(kernel.Release[:]), runtime.GOARCH), ", ")),
	}
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		checks = append(checks, Check{"environment", Warning, fmt.Sprintf("CUDA_VISIBLE_DEVICES=%s limits the jobs that you add to those GPUs", visible), "unset it, unless you mean that"})
	}
	return checks
}

// Settings checks the settings files.
func Settings(paths config.Paths) Check {
	if _, err := config.Load(paths); err != nil {
		return Check{"settings", Problem, err.Error(), "correct it; `cotenant config --defaults` prints valid settings"}
	}
	if _, err := os.Stat(paths.Settings); err != nil {
		return fine("settings", "none of your own; they would be in %s", paths.Settings)
	}
	return fine("settings", "%s", paths.Settings)
}

// Daemon checks the daemon, and does not start one.
func Daemon(ctx context.Context, paths config.Paths) Check {
	const name = "daemon"
	pid, running := instance.PID(paths)
	switch {
	case !running && instance.Stopped(paths):
		return Check{name, Warning, "you stopped it, so queued jobs do not start", "cotenant daemon start"}
	case !running:
		return fine(name, "not running; it starts when it is needed")
	}
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	status, err := api.NewClient(paths, api.StartNever).Status(ctx)
	seeLog := "see " + instance.LogPath(paths)
	switch {
	case err != nil:
		return Check{name, Problem, fmt.Sprintf("PID %d does not answer (%v)", pid, err), seeLog + ", then run `cotenant daemon stop` and `cotenant daemon start`"}
	case status.Problem != "":
		return Check{name, Problem, status.Problem, seeLog}
	case status.Paused:
		return Check{name, Warning, "the queue is paused", "cotenant resume"}
	}
	return fine(name, "%s, PID %d", status.Version, status.PID)
}

// Logout checks that jobs outlive the session of the daemon, or the one in which it would now be started.
func Logout(paths config.Paths) Check {
	pid, running := instance.PID(paths)
	if !running {
		pid = os.Getpid()
	}
	if warning := login.WarningFor(pid); warning != "" {
		return fromMessage("logout", Warning, warning)
	}
	return fine("logout", "jobs go on after you log out")
}
