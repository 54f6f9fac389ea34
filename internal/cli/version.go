package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"cotenant/internal/job/instance"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  cotenant version --json", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if *asJSON {
			return printJSON(map[string]string{"version": instance.Version(), "go": runtime.Version()})
		}
		_, err := fmt.Println("cotenant", instance.Version())
		return err
	}
	return cmd
}
