package cli

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/study/kernel"
	"cotenant/internal/study/kernel/picture"
)

func occupancyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "occupancy",
		Short: "Compute a kernel's blocks per SM, what limits them, and the smallest change that gains a step",
		Long: `Compute how many blocks of a kernel an SM holds, which resource limits them, and the smallest
change that gains a step. Give the kernel's figures, or let --from read them from the output of
nvcc -Xptxas -v or cuobjdump -res-usage. Neither knows the block size, which --threads gives.`,
		Example: `  cotenant kernels occupancy --arch sm_86 --threads 256 --regs 64 --smem 4096
  nvcc -arch=sm_86 -Xptxas -v -c kernels.cu 2>&1 | cotenant kernels occupancy --from -
  cuobjdump -res-usage app | cotenant kernels occupancy --from - --name matmul --threads 32x32`,
		Args: cobra.NoArgs,
	}
	choice := gpuChoiceFlags(cmd)
	block := kernel.Block{Threads: 256, Regs: kernel.DefaultRegs, Barriers: 1}
	amountFlag(cmd, &block.Threads, "threads", kernel.ParseThreads, "threads in a block, as in 256 or 16x16")
	amountFlag(cmd, &block.Regs, "regs", kernel.ParseRegs, "registers of a thread")
	amountFlag(cmd, &block.StaticMemory, "smem", kernel.ParseMemory, "static shared memory of a block, in `BYTES` or as in 4K")
	amountFlag(cmd, &block.DynamicMemory, "dynamic-smem", kernel.ParseMemory, "dynamic shared memory of a block, in `BYTES` or as in 4K")
	from := cmd.Flags().String("from", "", "report every kernel in this `FILE` of build output (- is standard input)")
	name := cmd.Flags().String("name", "", "with --from, only the kernels whose name contains this `TEXT`")
	asJSON := jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("from", "regs")
	cmd.MarkFlagsMutuallyExclusive("from", "smem")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("from") {
			kernels, err := compiledKernels(*from, *name, *choice, block)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("threads") {
				remark("assuming blocks of %d threads, which the compiler does not know: --threads gives the real size", block.Threads)
			}
			return printCompiled(kernels, *asJSON)
		}
		if *name != "" {
			return usageErrorf("--name chooses among the kernels of a file: give one with --from")
		}
		arch, _, err := choice.resolve()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(occupancyOf(arch, block))
		}
		return printPicture(picture.Occupancy(arch, block, pictureStyle()))
	}
	return cmd
}

type occupancyJSON struct {
	Arch string `json:"architecture"`
	stepJSON
	// Limiter joins resources that limit alike with a bar.
	Limiter   string                       `json:"limiter"`
	Limits    map[string]config.Maybe[int] `json:"limits_blocks"`
	Obstacles []string                     `json:"obstacles"`
	Gains     []gainJSON                   `json:"gains"`
}

type stepJSON struct {
	kernel.Block
	Blocks  int     `json:"blocks_per_sm"`
	Warps   int     `json:"warps_per_sm"`
	Percent float64 `json:"occupancy_percent"`
}

type gainJSON struct {
	Summary string `json:"summary"`
	stepJSON
}

func stepOf(block kernel.Block, o kernel.Occupancy) stepJSON {
	return stepJSON{block, o.Blocks, o.Warps, math.Round(o.Percent*1e4) / 1e4}
}

func occupancyOf(arch kernel.Arch, block kernel.Block) occupancyJSON {
	occupancy := arch.Occupancy(block)
	out := occupancyJSON{
		Arch: arch.String(), stepJSON: stepOf(block, occupancy), Limits: map[string]config.Maybe[int]{},
		Obstacles: append([]string{}, arch.Obstacles(block)...), Gains: []gainJSON{},
	}
	var limiters []string
	for _, resource := range occupancy.Limiters() {
		limiters = append(limiters, resource.Key())
	}
	out.Limiter = strings.Join(limiters, "|")
	for resource, limit := range occupancy.Limits {
		out.Limits[kernel.Resource(resource).Key()] = config.Maybe[int]{Value: limit, Known: limit != kernel.Unlimited}
	}
	for _, gain := range arch.Gains(block) {
		out.Gains = append(out.Gains, gainJSON{gain.String(), stepOf(gain.To, gain.Occupancy)})
	}
	return out
}
