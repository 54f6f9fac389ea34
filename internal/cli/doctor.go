package cli

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/cli/doctor"
	"cotenant/monitor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, and give the cure for each problem",
		Long: `Check the driver, what each GPU can report, the settings, the ledger, the state folder, the daemon, whether jobs
outlive a logout, and whether the cap's library loads. It changes nothing, but puts that library in your cache if it is not
there. It exits 1 if there is a problem. Paste its output into a bug report.`,
		Example: "  cotenant doctor\n  cotenant doctor --json | jq '.checks[] | select(.result != \"ok\")'",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		paths, err := config.Locate()
		if err != nil {
			return err
		}
		snapshot := sampleOnceAwake()
		checks := slices.Concat(doctor.System(), doctor.GPUs(snapshot), doctor.Closures(paths, snapshot), []doctor.Check{
			doctor.Settings(paths), doctor.Ledger(paths), doctor.State(paths), doctor.Daemon(cmd.Context(), paths), doctor.Logout(paths),
			doctor.Cap(cmd.Context()),
		})
		healthy := !slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Result == doctor.Problem })
		if *asJSON {
			err = printJSON(map[string]any{"ok": healthy, "checks": checks})
		} else {
			err = doctor.Write(os.Stdout, checks)
		}
		if err == nil && !healthy {
			return exitError{status: exitFailure}
		}
		return err
	}
	return cmd
}

// sampleOnceAwake waits until each card has answered or is known to hang, which no other short command does.
func sampleOnceAwake() monitor.Snapshot {
	source := monitor.Open(sampleSpan)
	defer source.Close()
	waking := func(gpu monitor.GPU) bool { return gpu.Fault == monitor.Waking }
	snapshot := sampleFrom(source)
	if !slices.ContainsFunc(snapshot.GPUs, waking) {
		return snapshot
	}
	remark("waiting up to 20 s for a GPU that has not answered yet")
	for slices.ContainsFunc(snapshot.GPUs, waking) {
		snapshot = <-source.Snapshots()
	}
	return sampleFrom(source)
}
