package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/study/kernel"
	"cotenant/internal/study/kernel/picture"
	"cotenant/monitor"
)

func kernelsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kernels",
		Short: "See what limits a CUDA kernel's occupancy, and which SMs its blocks go to",
		Example: `  cotenant kernels occupancy --arch sm_86 --threads 256 --regs 64
  cotenant kernels place --arch sm_75 --sms 68 --kernel 67x512 --kernel 8x33`,
		// Cobra checks the arguments only of a command that runs.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(occupancyCommand(), placeCommand())
	return cmd
}

// A gpuChoice is the flags that say which GPU a kernel is for.
type gpuChoice struct{ arch, gpu string }

func gpuChoiceFlags(cmd *cobra.Command) *gpuChoice {
	var choice gpuChoice
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&choice.arch, "arch", "", "the architecture's `NAME`, such as sm_86 (default: the local GPU's)")
	cmd.Flags().StringVar(&choice.gpu, "gpu", "", "take it from this local `GPU`, by index or UUID (default: the first)")
	cmd.MarkFlagsMutuallyExclusive("arch", "gpu")
	_ = cmd.RegisterFlagCompletionFunc("arch", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return kernel.ArchNames(), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}) // fails only for a flag that is not there
	return &choice
}

func (c gpuChoice) given() bool { return c.arch != "" || c.gpu != "" }

// resolve gives the architecture, and the number of SMs if a local GPU told it.
func (c gpuChoice) resolve() (arch kernel.Arch, sms int, err error) {
	if c.arch != "" {
		arch, err = kernel.ParseArch(c.arch)
		return arch, 0, wrongUsage(err)
	}
	snapshot := monitor.Read()
	for _, gpu := range snapshot.GPUs {
		if gpu.Arch == "" || (c.gpu != "" && c.gpu != gpu.Label() && c.gpu != gpu.UUID) {
			continue
		}
		arch, err = kernel.ParseArch(string(gpu.Arch))
		if err != nil {
			return arch, 0, fmt.Errorf("GPU %s (%s) has an %w. Give the nearest with --arch", gpu.Label(), gpu.Name, err)
		}
		if c.gpu == "" {
			remark("using the architecture of GPU %s (%s)", gpu.Label(), gpu.Name)
		}
		return arch, gpu.SMs.Or(0), nil
	}
	cause := "no GPU here reports its architecture"
	if c.gpu != "" {
		cause = "there is no GPU " + c.gpu + " that reports its architecture"
	}
	return arch, 0, errors.New(cmp.Or(string(snapshot.Error), cause) + "\nGive the architecture with --arch, as in --arch sm_86")
}

// amountFlag declares a flag for a number that has a syntax of its own.
func amountFlag(cmd *cobra.Command, target *int, name string, parse func(string) (int, error), usage string) {
	cmd.Flags().Var(amountValue{target, parse}, name, usage)
}

type amountValue struct {
	target *int
	parse  func(string) (int, error)
}

func (a amountValue) Type() string   { return "N" }
func (a amountValue) String() string { return fmt.Sprint(*a.target) }

func (a amountValue) Set(s string) (err error) {
	*a.target, err = a.parse(s)
	return err
}

func pictureStyle() picture.Style {
	return picture.Style{
		Width: terminalWidth(), Unicode: text.InUTF8(os.Getenv),
		Colour: isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
}

func printPicture(lines []string) error {
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}
