package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cotenant/config"
	"cotenant/internal/job"
)

// jobFlags declares the named job flags, or all of them. The first word that is not a flag begins the command.
func jobFlags(cmd *cobra.Command, only ...string) {
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	for _, option := range job.Options {
		switch {
		case len(only) > 0 && !slices.Contains(only, option.Name):
			continue
		case option.Switch:
			flags.Bool(option.Name, false, option.Usage)
		case option.Repeats:
			flags.Var(new(linesValue), option.Name, option.Usage)
		default:
			flags.String(option.Name, "", option.Usage)
		}
		flags.Lookup(option.Name).Annotations = map[string][]string{jobFlagMark: nil}
	}
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		for name, value := range givenJobFlags(cmd) {
			next, isFlag := strings.CutPrefix(value, "--")
			if isFlag && (next == "" || flags.Lookup(next) != nil) {
				return usageErrorf("--%s takes a value, and %s follows it", name, value)
			}
		}
		if err := checkStrayWords(cmd, args); err != nil {
			return err
		}
		if err := expandTargets(cmd, args, "after"); err != nil {
			return err
		}
		return expandTargets(cmd, args, "after-any")
	}
}

const jobFlagMark = "job"

// givenJobFlags maps the job flags that were typed to their text.
func givenJobFlags(cmd *cobra.Command) map[string]string {
	given := map[string]string{}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if _, ok := flag.Annotations[jobFlagMark]; ok {
			given[flag.Name] = flag.Value.String()
		}
	})
	return given
}

// specFromFlags makes a job of the job flags and a command. It still has to go through job.Prepare.
func specFromFlags(cmd *cobra.Command, command []string) (job.Spec, error) {
	spec := job.NewSpec()
	spec.Command = command
	err := spec.SetAll(givenJobFlags(cmd), time.Now())
	return spec, wrongUsage(err)
}

// A linesValue has a line for each time that its flag was given.
type linesValue []string

func (l *linesValue) Type() string   { return "string" }
func (l *linesValue) String() string { return strings.Join(*l, "\n") }

func (l *linesValue) Set(s string) error {
	*l = append(*l, s)
	return nil
}

// durationFlag declares a flag that reads durations as the settings do, days included.
func durationFlag(cmd *cobra.Command, name string, value time.Duration, usage string) *time.Duration {
	cmd.Flags().Var((*durationValue)(&value), name, usage)
	return &value
}

type durationValue time.Duration

func (d *durationValue) Type() string { return "DURATION" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return config.FormatDuration(time.Duration(*d))
}

func (d *durationValue) Set(s string) error {
	parsed, err := config.ParseDuration(s)
	*d = durationValue(parsed)
	return err
}
