package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/when"
)

// A question is what `why` was asked.
type question struct {
	paths    config.Paths
	settings config.Settings
	asked    time.Time
	gpus     []string // as typed
	pid      int
	job      config.Maybe[api.Job]
}

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [ID]",
		Short: "Say why a job waits or is slow, and what is wrong with the GPUs",
		Long: `Watch the GPUs for two seconds, and say what is wrong, worst first, with the evidence, the culprit and the remedy.
For a job that waits it gives the queue's reason, and for one that has ended, what was wrong while it ran.
It needs no daemon, but only the daemon keeps the history that --at reads.`,
		Example: `  cotenant why
  cotenant why 41
  cotenant why --gpu 1
  cotenant why --pid 31337
  cotenant why --at 03:00`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	gpus := cmd.Flags().String("gpu", "", "only this `GPU`, by index or UUID; or several, as in 0,2")
	pid := cmd.Flags().Int("pid", 0, "only the process with this `PID`, and its descendants")
	at := cmd.Flags().String("at", "", "look at a past `TIME`: 03:00, 2h or a date")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		q := question{asked: time.Now(), pid: *pid}
		if q.gpus, err = config.ParseGPUs(*gpus); err != nil {
			return usageErrorf("--gpu: %w", err)
		}
		if cmd.Flags().Changed("pid") && (*pid <= 0 || len(args) > 0) {
			return usageErrorf("--pid takes the id of a process, and does not go with a job's id")
		}
		var moment time.Time
		if cmd.Flags().Changed("at") {
			if moment, err = pastFlag("at", *at); err != nil {
				return err
			}
		}
		if q.paths, q.settings, err = loadSettings(); err != nil {
			return err
		}
		if len(args) > 0 {
			if err := q.findJob(cmd.Context(), args[0]); err != nil {
				return err
			}
		}
		a, err := q.answer(moment)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(a)
		}
		return printLines(a.lines(terminalWidth()))
	}
	return cmd
}

// pastFlag reads a flag's value as a time that has been.
func pastFlag(name, typed string) (time.Time, error) {
	now := time.Now()
	moment, err := when.Past(typed, now)
	if err == nil && moment.After(now) {
		err = fmt.Errorf("%q is in the future", typed)
	}
	if err != nil {
		return moment, usageErrorf("--%s: %w", name, err)
	}
	return moment, nil
}

func (q *question) findJob(ctx context.Context, typed string) error {
	id, err := strconv.Atoi(typed)
	if err != nil || id <= 0 {
		return usageErrorf("%q is not a job's id: give one, such as 41, or use --gpu or --pid", typed)
	}
	j, err := api.NewClient(q.paths, api.StartIfUsed).Show(ctx, id)
	if errors.Is(err, api.ErrNoDaemon) {
		// Jobs outlive the daemon, and a running one can be found by its claim.
		j, err = api.Job{ID: id}, nil
	}
	q.job = config.Known(j)
	return err
}

func (q question) answer(moment time.Time) (a answer, err error) {
	switch j := q.job.Value; {
	case !moment.IsZero():
		a, err = q.at(moment)
	case j.State != "" && j.State.Ended():
		a, err = q.whileItRan()
	case j.State == job.Held || j.Cluster != "":
		a = newAnswer(q.asked)
	default:
		a, err = q.now()
	}
	if j := q.job.Value; j.State != "" && moment.IsZero() {
		a.Job = &askedJob{j.ID, text.Clean(j.Name), j.State, text.Clean(j.Reason), append([]string{}, report.LogOf(j).Lines...)}
	}
	return a, err
}

// A namedGPU is a card or a MIG slice by its two names.
type namedGPU struct{ label, uuid string }

// choose gives the labels of the GPUs that --gpu names, or of all without it. A card brings its slices.
func (q question) choose(all []namedGPU) (labels []string, err error) {
	var known []string
	for _, gpu := range all {
		known = append(known, gpu.label)
	}
	if len(q.gpus) == 0 || len(all) == 0 {
		return known, nil
	}
	for _, name := range q.gpus {
		i := slices.IndexFunc(all, func(gpu namedGPU) bool {
			return gpu.label == name || strings.HasPrefix(strings.ToUpper(gpu.uuid), strings.ToUpper(name))
		})
		if i < 0 {
			return nil, usageErrorf("there is no GPU %s: this machine has %s", name, text.List(known))
		}
		for _, label := range known {
			if label == all[i].label || strings.HasPrefix(label, all[i].label+":") {
				labels = append(labels, label)
			}
		}
	}
	return labels, nil
}
