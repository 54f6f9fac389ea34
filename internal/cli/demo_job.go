package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/cli/simulated"
)

func demoJobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo-job", Short: "Pretend to train a model on the demo's simulated GPUs", Hidden: true, Args: cobra.NoArgs,
		Example: "  cotenant demo-job --mem 8G --util 40 --work 30s",
	}
	memory := cmd.Flags().String("mem", "4G", "memory to take on each GPU")
	util := cmd.Flags().Uint8("util", 40, "percent of the GPU's time to use")
	work := durationFlag(cmd, "work", 30*time.Second, "how long to run")
	fail := cmd.Flags().Bool("fail", false, "fail on the way")
	cmd.RunE = func(*cobra.Command, []string) error {
		size, err := config.ParseBytes(*memory)
		if err != nil {
			return usageErrorf("--mem: %w", err)
		}
		err = simulated.Job{Memory: size, Util: float64(*util), Work: *work, Fail: *fail}.Run(os.Stdout)
		if errors.Is(err, simulated.ErrFailed) {
			return exitError{status: exitFailure}
		}
		return err
	}
	return cmd
}
