package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/study/replay"
)

type replayFlags struct {
	*cobra.Command
	nodes, jobs, gpuMemory, since string
	policies, placements, set     []string
	gpus, moreGPUs, seeds         int
	seed                          uint64
	inflate                       float64
	history, compare              bool
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay (--jobs FILE | --history) [--nodes FILE]",
		Short: "Run a trace, or your past jobs, through the planner",
		Long: `Run a trace, or your past jobs, through the planner on a simulated clock. Nothing is started.

A trace runs under the default settings, and --history under yours. Without --nodes or --gpus, it runs on this machine's GPUs.

Columns of --nodes: gpu (how many), and optionally sn, cluster, model, gpu_memory_mib, cpu_milli and memory_mib (RAM).
Columns of --jobs: num_gpu, gpu_milli (thousandths of each GPU) or peak_mem_mib, arrival_s and duration_s, and optionally
name, util, cpu_milli, memory_mib (RAM), gpu_spec (models, separated by |), cluster, priority and time_limit_s.
Alibaba's openb trace is read as it is.`,
		Example: `  cotenant replay --history --compare
  cotenant replay --history --add-gpus 1
  cotenant replay --jobs trace.csv --gpus 4 --gpu-memory 40G --policy fifo,mmu
  cotenant replay --nodes nodes.csv --jobs pods.csv --inflate 1.3 --placement fgd --seeds 10`,
		Args: cobra.NoArgs,
	}
	f := replayFlags{Command: cmd}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.jobs, "jobs", "", "a table of jobs, as a CSV or TSV `FILE`")
	flags.BoolVar(&f.history, "history", false, "replay the jobs that you have run here")
	flags.StringVar(&f.since, "since", "30d", "with --history, only the jobs that ended since this `TIME`")
	flags.StringVar(&f.nodes, "nodes", "", "a table of machines, as a CSV or TSV `FILE`")
	flags.IntVar(&f.gpus, "gpus", 0, "one machine with `N` GPUs")
	flags.StringVar(&f.gpuMemory, "gpu-memory", "", "the `SIZE` of each GPU of --gpus or --nodes")
	flags.IntVar(&f.moreGPUs, "add-gpus", 0, "also replay with `N` more GPUs in the first machine")
	flags.StringSliceVar(&f.policies, "policy", nil, "fifo, mmu, priority-fifo or priority-mmu; a `LIST` compares them")
	flags.StringSliceVar(&f.placements, "placement", nil, "least-fragmentation, pack, most-room, fgd, best-fit or random; a `LIST` compares them")
	flags.BoolVar(&f.compare, "compare", false, "compare all policies and placements, or those listed")
	flags.StringArrayVar(&f.set, "set", nil, "change a setting for the replay, as `NAME=VALUE`")
	flags.Float64Var(&f.inflate, "inflate", 0, "the inflation test: submit jobs that never end, up to `X` times the capacity")
	flags.Uint64Var(&f.seed, "seed", 42, "the seed `N` of ties, shuffles and the random placement")
	flags.IntVar(&f.seeds, "seeds", 1, "report the means of `N` runs, with seeds from --seed on")
	asJSON := jsonFlag(cmd)
	cmd.MarkFlagsOneRequired("jobs", "history")
	cmd.MarkFlagsMutuallyExclusive("jobs", "history")
	cmd.MarkFlagsMutuallyExclusive("jobs", "since")
	cmd.MarkFlagsMutuallyExclusive("nodes", "gpus")
	cmd.RunE = func(*cobra.Command, []string) error {
		trace, figures, err := f.run()
		if err != nil {
			return err
		}
		if worst := figures[0]; worst.Refusal != "" {
			remark("%s could never start; of the first, %s", text.Count(worst.NotStarted, "job"), worst.Refusal)
		}
		return printReplay(trace, figures, f.compare || len(figures) > 1, *asJSON)
	}
	return cmd
}

func (f *replayFlags) run() (*replay.Trace, []replay.Figures, error) {
	settings := config.Default()
	if f.history {
		var err error
		_, settings, err = loadSettings()
		if err != nil {
			return nil, nil, err
		}
	}
	study, err := f.study(&settings)
	if err != nil {
		return nil, nil, wrongUsage(err)
	}
	machines, err := f.machines(settings)
	if err != nil {
		return nil, nil, err
	}
	trace, err := f.trace(settings)
	if err != nil {
		return nil, nil, err
	}
	if f.compare && f.policies == nil && f.inflate == 0 {
		study.Policies = trace.Policies()
	}
	if f.compare && f.placements == nil {
		study.Placements = replay.Placements(!f.history)
	}
	var done func()
	study.Progress, done = replayProgress()
	defer done()
	figures, err := study.Run(machines, trace)
	return trace, figures, err
}

// study checks the flags, and applies --set to the settings.
func (f *replayFlags) study(settings *config.Settings) (replay.Study, error) {
	const mostSeeds, mostInflation = 1000, 100
	s := replay.Study{Seeds: f.seeds, MoreGPUs: f.moreGPUs}
	switch {
	case f.Flags().Changed("inflate") && !(f.inflate > 0 && f.inflate <= mostInflation):
		return s, fmt.Errorf("--inflate is the demand in multiples of the capacity, above 0 and up to %d: 1.3 is 130%%", mostInflation)
	case f.seeds < 1 || f.seeds > mostSeeds:
		return s, fmt.Errorf("--seeds must be from 1 to %d", mostSeeds)
	case f.Flags().Changed("gpus") && (f.gpus < 1 || f.gpus > replay.MaxGPUsPerNode):
		return s, fmt.Errorf("--gpus must be from 1 to %d", replay.MaxGPUsPerNode)
	case f.moreGPUs < 0 || f.moreGPUs > replay.MaxGPUsPerNode:
		return s, fmt.Errorf("--add-gpus must be from 0 to %d", replay.MaxGPUsPerNode)
	case f.gpuMemory != "" && f.gpus == 0 && f.nodes == "":
		return s, errors.New("--gpu-memory goes with --gpus or --nodes")
	case f.nodes == "-" && f.jobs == "-":
		return s, errors.New("only one of --nodes and --jobs can be standard input")
	}
	for _, assignment := range f.set {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return s, fmt.Errorf("--set %s: write it like queue.starve_after=1h", assignment)
		}
		if err := settings.Set(name, value); err != nil {
			return s, fmt.Errorf("--set: %w", err)
		}
		s.DrainBaselines = s.DrainBaselines || name == "queue.starve_after"
	}
	s.Options = replay.Options{Admission: settings.Admission, Queue: settings.Queue, Seed: f.seed, Inflate: f.inflate}
	var err error
	policies := []config.Policy{config.FIFO, config.MMU, config.PriorityFIFO, config.PriorityMMU}
	s.Policies, err = choices("policy", f.policies, policies, settings.Queue.Policy)
	if err != nil {
		return s, err
	}
	s.Placements, err = choices("placement", f.placements, replay.Placements(true), settings.Queue.Placement)
	return s, err
}

func choices[T ~string](flag string, typed []string, known []T, otherwise T) ([]T, error) {
	var chosen []T
	for _, name := range typed {
		choice := T(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(known, choice) {
			names := make([]string, len(known))
			for i, one := range known {
				names[i] = string(one)
			}
			return nil, fmt.Errorf("--%s %q is not one of %s", flag, name, strings.Join(names, ", "))
		}
		if !slices.Contains(chosen, choice) {
			chosen = append(chosen, choice)
		}
	}
	if chosen == nil {
		return []T{otherwise}, nil
	}
	return chosen, nil
}

// replayProgress stays silent for a short run. On a terminal it redraws one line; elsewhere it writes one now and then.
func replayProgress() (show func(float64), done func()) {
	terminal := isTerminal(os.Stderr)
	every := 10 * time.Second
	if terminal {
		every = 500 * time.Millisecond
	}
	next := time.Now().Add(every)
	drawn := false
	show = func(part float64) {
		if time.Now().Before(next) {
			return
		}
		next = time.Now().Add(every)
		if terminal {
			fmt.Fprintf(os.Stderr, "\rreplaying: %.0f%%", 100*part)
			drawn = true
		} else {
			remark("replaying: %.0f%%", 100*part)
		}
	}
	return show, func() {
		if drawn {
			fmt.Fprint(os.Stderr, "\r\x1b[K")
		}
	}
}

func printReplay(trace *replay.Trace, figures []replay.Figures, compared, asJSON bool) error {
	switch {
	case asJSON && compared:
		return printJSON(map[string]any{"runs": figures})
	case asJSON:
		return printJSON(figures[0])
	}
	fmt.Printf("%s\n\n", replay.Heading(trace, figures[0]))
	if !compared {
		return printTable(replay.Summary(figures[0]))
	}
	// A figure that is cut off is worse than a line that wraps.
	if err := text.Table(os.Stdout, replay.Table(figures), 0); err != nil {
		return err
	}
	fmt.Println()
	return printTable(replay.Plot(figures, !text.InUTF8(os.Getenv)))
}
