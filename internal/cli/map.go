package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cotenant/internal/runner/workers"
)

func mapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "map [job flags] --tasks FILE --results FILE [--workers N] [--resume] -- COMMAND...",
		Short: "Feed many small tasks to long-lived workers on all the GPUs",
		Long: `Start the command as a worker wherever there is room, and give each line of the tasks to whichever worker is free.
A worker reads a task a line on standard input, and writes and flushes one result line to file descriptor 3.
What it prints goes to its log. The job flags describe one worker. Results are appended as lines of JSON.`,
		Example: `  cotenant map --mem 6G --tasks files.txt --results out.jsonl -- python embed.py
  cotenant map --mem 6G --tasks files.txt --results out.jsonl --resume -- python embed.py
  cotenant map --gpus 0 --tasks urls.txt --results out.jsonl --shell -- 'while read -r t; do echo "${#t}" >&3; done'
  cotenant add --gpus 0 -- cotenant map --mem 6G --tasks files.txt --results out.jsonl --resume -- python embed.py`,
	}
	var o workers.Options
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Tasks, "tasks", "", "the `FILE` with a task on each line; - is standard input")
	flags.StringVar(&o.Results, "results", "", "the `FILE` that gets a line of JSON for each task")
	flags.IntVar(&o.Workers, "workers", 0, "at most `N` workers at once (default as many as fit)")
	flags.BoolVar(&o.Resume, "resume", false, "do only the tasks that have no result in the file yet")
	flags.IntVar(&o.SkipLines, "skip-lines", 0, "leave out the first `N` lines of the tasks, such as a title")
	flags.StringVar(&o.Logs, "logs", "", "the `FOLDER` for the workers' logs (default the results file's name plus .logs)")
	taskTimeout := durationFlag(cmd, "task-timeout", 0, "stop a worker that spends more than `DURATION` on a task")
	loadTimeout := durationFlag(cmd, "load-timeout", 0, "stop a worker that reads no task within `DURATION` of its start (default with --task-timeout, that or 10m if longer)")
	flags.IntVar(&o.MaxDeaths.Value, "max-deaths", 0, "give a GPU up after `N` tasks in a row kill their workers; 0 never does (default 100, or 10 before any result)")
	jobFlags(cmd, append(admissionFlags, "cap", "retries", "stop-signal", "grace", "preemptible", "shell")...)
	flags.Lookup("retries").Usage = "give a task that killed its worker to up to `N` more (default 2)"
	flags.Lookup("preemptible").Usage = "give up workers between tasks for any other job; a task that outlasts the grace is done again"
	asJSON := jsonFlag(cmd)
	_ = errors.Join(cmd.MarkFlagRequired("tasks"), cmd.MarkFlagRequired("results")) // both exist

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if min(o.Workers, o.SkipLines, o.MaxDeaths.Value) < 0 || (o.Workers == 0 && flags.Changed("workers")) {
			return usageErrorf("--workers takes a number above zero, and --skip-lines and --max-deaths one of at least zero")
		}
		o.TaskTimeout = *taskTimeout
		o.LoadTimeout = *loadTimeout
		o.MaxDeaths.Known = flags.Changed("max-deaths")
		if o.TaskTimeout > 0 && !flags.Changed("load-timeout") {
			o.LoadTimeout = max(o.TaskTimeout, 10*time.Minute)
		}
		o.Logs = cmp.Or(o.Logs, o.Results+".logs")
		spec, err := specFromFlags(cmd, args)
		if err != nil {
			return err
		}
		display := newMapDisplay()
		o.Remark = display.remark
		o.Progress = display.progress
		admitter, err := openAdmitter(spec, display.remark)
		if err != nil {
			return err
		}
		defer admitter.Close()
		ctx, interrupt := context.WithCancelCause(cmd.Context())
		defer interrupt(nil)
		run := admitter.NewRun("map")
		o.Begun = func() {
			interruptOnSignal(interrupt)
			admitter.Record(run)
		}
		summary, err := workers.Map(ctx, admitter, o)
		display.clear()
		if summary == nil {
			return withForegroundStatus(err)
		}
		admitter.Record(endOfMap(run, summary, err, ctx.Err() != nil))
		return reportMap(summary, err, *asJSON)
	}
	return cmd
}

// interruptOnSignal lets the first signal stop the workers in good order. A second one kills this process, and them with it.
func interruptOnSignal(interrupt context.CancelCauseFunc) {
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	go func() {
		s := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		interrupt(exitError{128 + int(s), errors.New("interrupted")})
	}()
}

func reportMap(summary *workers.Summary, stopped error, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(summary)
	} else if len(summary.Workers) > 0 {
		err = printTable(summary.Table())
	}
	if summary.FirstFailure != "" {
		remark("the first task to fail was %s", summary.FirstFailure)
	}
	if summary.Left > 0 && summary.Left < summary.Tasks && !errors.Is(stopped, workers.ErrOutOfStep) {
		remark("%s; --resume continues", summary)
	} else if len(summary.Workers) > 0 || stopped == nil {
		remark("%s", summary)
	}
	if err = cmp.Or(stopped, err); err == nil && summary.Failed > 0 {
		return exitError{status: exitFailure}
	}
	return withForegroundStatus(err)
}
