package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/daemon"
	"cotenant/internal/job/instance"
	"cotenant/monitor"
)

func daemonRunCommand() *cobra.Command {
	var detached *bool
	cmd := daemonVerb("run", "Run the daemon in the foreground", func(ctx context.Context, paths config.Paths) error {
		return runDaemon(ctx, paths, *detached)
	})
	detached = cmd.Flags().Bool("detached", false, "it was started on first use")
	cmd.Flags().Lookup("detached").Hidden = true
	return cmd
}

func runDaemon(ctx context.Context, paths config.Paths, detached bool) error {
	options := daemon.Options{Paths: paths, OpenMonitor: monitor.Open, Ready: func() error { return instance.SetStopped(paths, false) }}
	if detached {
		if instance.Stopped(paths) {
			return nil
		}
		options.Ready = func() error { return instance.Ready(paths) }
		options.LeaveAfter = 12 * time.Hour
	}
	// The client that started it may be gone before it hears how that went.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	err := daemon.Run(ctx, options)
	if handover, ok := errors.AsType[daemon.Handover](err); ok {
		// In this process, so that systemd and the supervisors keep their parent.
		return fmt.Errorf("run the newer %s: %w", handover.Path, syscall.Exec(handover.Path, os.Args, os.Environ()))
	}
	if errors.Is(err, instance.ErrRunning) {
		if detached {
			return nil
		}
		return fmt.Errorf("%w: `cotenant daemon stop` ends it, and leaves its jobs running", err)
	}
	return err
}

func daemonGuardCommand() *cobra.Command {
	cmd := daemonVerb("guard", "Start a daemon if the one on standard input dies", func(_ context.Context, paths config.Paths) error {
		return daemon.Guard(paths, os.Stdin)
	})
	cmd.Hidden = true
	return cmd
}

func daemonHooksCommand() *cobra.Command {
	cmd := daemonVerb("hooks", "Run the hooks that the daemon on standard input sends", func(context.Context, config.Paths) error {
		return daemon.RunHooks(os.Stdin)
	})
	cmd.Hidden = true
	return cmd
}
