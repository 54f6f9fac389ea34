package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/login"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

func daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "daemon",
		Short:   "Start, stop or install the daemon that runs your queue",
		Long:    "The daemon starts by itself on first use, and leaves after 12 idle hours. Jobs do not depend on it once they run.",
		Example: "  cotenant daemon status\n  cotenant daemon install   # resume the queue after a reboot",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("daemon takes start, stop, status, run or install")
		},
	}
	cmd.AddCommand(
		daemonVerb("start", "Start the daemon, if it is not running", startDaemon),
		daemonVerb("stop", "Stop the daemon; running jobs go on, and no other starts until you next use the queue", stopDaemon),
		daemonStatusCommand(),
		daemonRunCommand(),
		daemonVerb("install", "Write and enable a systemd user unit, so that the queue survives logouts and reboots", installDaemon),
		daemonGuardCommand(),
		daemonHooksCommand(),
	)
	return cmd
}

func daemonVerb(name, short string, run func(context.Context, config.Paths) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: "  cotenant daemon " + name, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			return run(cmd.Context(), paths)
		},
	}
}

func startDaemon(ctx context.Context, paths config.Paths) error {
	status, err := api.NewClient(paths, api.StartAlways).Status(ctx)
	if status.Problem != "" {
		return errors.New("the daemon runs, but " + status.Problem)
	}
	return err
}

func stopDaemon(_ context.Context, paths config.Paths) error {
	if !instance.Used(paths) {
		return nil
	}
	if err := instance.SetStopped(paths, true); err != nil {
		remark("a running job may start the daemon again: %v", err)
	}
	// A daemon loses nothing by being killed, so one that is stuck is.
	const killAfter = 10 * time.Second
	signal := syscall.SIGTERM
	asked := 0
	for start := time.Now(); time.Since(start) < 2*killAfter; time.Sleep(2 * time.Millisecond) {
		pid, running := instance.PID(paths)
		if !running {
			return nil
		}
		if pid <= 0 {
			return errors.New("the daemon runs in another container: stop it from there")
		}
		if time.Since(start) > killAfter && signal != syscall.SIGKILL {
			signal = syscall.SIGKILL
			asked = 0
		}
		if pid != asked {
			if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
				return fmt.Errorf("stop the daemon (PID %d): %w", pid, err)
			}
			asked = pid
		}
	}
	return errors.New("the daemon does not die, as when its disk or a GPU hangs: look in dmesg")
}

func daemonStatusCommand() *cobra.Command {
	var asJSON *bool
	cmd := daemonVerb("status", "Say whether the daemon runs", func(ctx context.Context, paths config.Paths) error {
		status, err := api.NewClient(paths, api.StartNever).Status(ctx)
		running := err == nil
		switch {
		case !running && !errors.Is(err, api.ErrNoDaemon):
			return err
		case *asJSON && running:
			return printJSON(struct {
				Running bool `json:"running"`
				api.Status
			}{true, status})
		case *asJSON:
			return printJSON(map[string]any{"running": false, "pid": nil})
		case !running:
			_, err = fmt.Println("not running")
			return err
		}
		if status.Problem != "" {
			remark("%s", status.Problem)
		}
		_, err = fmt.Printf("running: PID %d, version %s, for %s\n", status.PID, status.Version, text.Duration(time.Since(status.Started)))
		return err
	})
	asJSON = jsonFlag(cmd)
	return cmd
}

func installDaemon(ctx context.Context, paths config.Paths) error {
	unit, err := login.NewUnit(instance.Executable(), paths.State)
	if err != nil {
		return err
	}
	wasRunning := instance.Running(paths)
	if err := stopDaemon(ctx, paths); err != nil {
		return err
	}
	left, err := unit.Install(ctx)
	if err == nil {
		remark("wrote %s", unit.Path)
	}
	for _, step := range left {
		remark("%s", step)
	}
	// A queue that had a daemon must not be left without one where systemd did not take over.
	if wasRunning && (err != nil || len(left) > 0) {
		return errors.Join(err, startDaemon(ctx, paths))
	}
	return err
}
