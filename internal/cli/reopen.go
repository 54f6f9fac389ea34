package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

func reopenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reopen GPU...",
		Short: "Let jobs start again on a GPU that a fault closed",
		Long: `A grave fault, such as Xid 119, closes a GPU to every user's new jobs for a day. Reset the GPU, then open it again with this.
It opens the GPU for everyone, whoever closed it. If the fault comes back, so does the closure.`,
		Example: "  sudo nvidia-smi -r -i 1 && cotenant reopen 1",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, names []string) error {
			paths, settings, err := loadSettings()
			if err != nil {
				return err
			}
			observer := admit.NewObserver(paths, settings)
			observer.Observe(monitor.Read())
			for _, name := range names {
				err := observer.Reopen(name)
				switch {
				case err == nil:
					fmt.Printf("GPU %s is open again.\n", text.Clean(name))
				case errors.Is(err, admit.ErrNotClosed):
					fmt.Printf("GPU %s is not closed.\n", text.Clean(name))
				default:
					return fmt.Errorf("GPU %s: %w", text.Clean(name), err)
				}
			}
			return nil
		},
	}
}
