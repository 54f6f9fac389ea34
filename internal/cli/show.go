package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/worktree"
)

func showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show [ID]",
		Short:   "Show all that is known of one job, by default the last",
		Example: "  cotenant show\n  cotenant show 41\n  cotenant show lab-02:41 --json",
		Args:    oneJob,
	}
	hostFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		host, j, err := showJob(cmd, args)
		if err != nil {
			return err
		}
		outputs, err := outputsQuestion.Ask(cmd.Context(), host, j.ID)
		if err != nil {
			return err
		}
		j.Host = host.Name
		shown := shownJob{Job: j, Outputs: outputs}
		if *asJSON {
			return printJSON(shown)
		}
		return text.Table(os.Stdout, facts(host, shown, time.Now()), 0)
	}
	return cmd
}

type shownJob struct {
	api.Job
	Outputs *worktree.Outputs `json:"outputs,omitzero"`
}

// outputsQuestion takes a job's id. Its answer is nil unless the job runs in a snapshot, or its outputs could not leave one.
var outputsQuestion = link.Question[int, *worktree.Outputs]{
	Name: "outputs",
	Answer: func(_ context.Context, paths config.Paths, id int) (*worktree.Outputs, error) {
		outputs, found := worktree.NewSnapshots(paths).Outputs(id)
		if !found {
			return nil, nil
		}
		return &outputs, nil
	},
}

func describeOutputs(j shownJob) string {
	switch {
	case j.Outputs == nil:
		return ""
	case j.State == job.Running:
		return j.Outputs.String() + ", until it ends"
	}
	return j.Outputs.String()
}

func facts(host *link.Host, shown shownJob, now time.Time) (rows [][]string) {
	j := shown.Job
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("job", host.ID(j.ID)+" "+j.Name)
	add("state", stateAndReason(j))
	add("position", j.Standing(now))
	add("waited", text.IfKnown(j.WaitingSince, func(since time.Time) string { return text.Duration(now.Sub(since)) }))
	add("command", job.Spec{Command: j.Command, Shell: j.Shell}.Line())
	add("flags", spellFlags(j.Flags))
	add("folder", j.Folder)
	add("outputs", describeOutputs(shown))
	add("environment", j.Environment)
	add("code", describeCode(j))
	if j.Sweep > 0 {
		add("sweep", describeParams(host, j))
	}
	if len(j.After) > 0 {
		add("after", host.Spell(spellIDs(j.After)))
	}
	if len(j.AfterAny) > 0 {
		add("after-any", host.Spell(spellIDs(j.AfterAny)))
	}
	if j.Priority != 0 {
		add("priority", strconv.Itoa(j.Priority))
	}
	if place := placeOf(j); place != "-" {
		add("GPU", place)
	}
	if j.GPUCount > 0 {
		add("memory", memoryOf(j))
		add("claim", j.MemoryFrom)
		add("trial", j.Trials())
		add("cap", j.Cap.Describe())
	}
	add("port", text.IfKnown(j.Port, strconv.Itoa))
	add("peak", text.IfKnown(j.PeakMemory, config.Bytes.String))
	add("utilisation", text.IfKnown(j.Util, func(util float64) string { return fmt.Sprintf("%.0f%%", util) }))
	add("energy", text.IfKnown(j.Energy, text.Energy))
	if j.Progress.Known {
		add("progress", j.Progress.Value.Describe(now))
	}
	for _, m := range j.Metrics {
		add("metric", m.Name+" "+m.Describe())
	}
	add("submitted", j.SubmittedAt.Local().Format(time.DateTime))
	for _, attempt := range j.History {
		add("attempt "+strconv.Itoa(attempt.Number), describeAttempt(attempt, now))
	}
	for _, note := range j.Notes {
		add("note", note)
	}
	add("last line", j.LastLine)
	if len(j.History) > 0 {
		add("log", string(j.History[len(j.History)-1].Log))
	}
	return rows
}

func spellFlags(flags map[string]string) string {
	var words []string
	for _, option := range job.Options {
		value, given := flags[option.Name]
		switch {
		case !given:
		case option.Switch && value == "false":
			words = append(words, "--"+option.Name+"=false")
		case option.Switch:
			words = append(words, "--"+option.Name)
		case option.Repeats:
			for line := range strings.SplitSeq(value, "\n") {
				words = append(words, "--"+option.Name, line)
			}
		default:
			words = append(words, "--"+option.Name, value)
		}
	}
	return text.Command(words)
}

func describeCode(j api.Job) string {
	describe := func(code job.Code) string {
		commit := "commit " + code.Commit[:min(len(code.Commit), 12)]
		if code.Change != "" {
			return commit + ", with uncommitted changes"
		}
		return commit
	}
	if j.CodeChanged {
		return fmt.Sprintf("CHANGED: added at %s; started at %s", text.IfKnown(j.CodeAtAdd, describe), text.IfKnown(j.CodeAtStart, describe))
	}
	return text.IfKnown(j.CodeAtAdd, describe)
}

func describeParams(host *link.Host, j api.Job) string {
	words := []string{link.SweepRef(host.Name, j.Sweep)}
	for _, param := range j.Params {
		words = append(words, param.Name+"="+param.Value)
	}
	return strings.Join(words, " ")
}

func describeAttempt(attempt api.Attempt, now time.Time) string {
	said := fmt.Sprintf("%s, for %s", attempt.StartedAt.Local().Format(time.DateTime), text.Duration(attempt.EndedAt.Or(now).Sub(attempt.StartedAt)))
	return strings.TrimSuffix(said+": "+attempt.Outcome, ": ")
}

func spellIDs(ascending []int) string { return strings.Join(text.Ranges(ascending), ",") }

// stateAndReason does not say the state twice where the reason begins with it.
func stateAndReason(j api.Job) string {
	if strings.HasPrefix(j.Reason, string(j.State)) {
		return j.Reason
	}
	return strings.TrimSuffix(string(j.State)+": "+j.Reason, ": ")
}
