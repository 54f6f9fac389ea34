package cli

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/usage"
	"cotenant/internal/job/link"
)

// usageQuestion needs no daemon: it reads the history.
var usageQuestion = link.Question[time.Time, usage.Report]{
	Name: "usage",
	Answer: func(_ context.Context, paths config.Paths, since time.Time) (usage.Report, error) {
		return usage.Gather(paths, since, time.Now())
	},
}

func reportByUser(ctx context.Context, hosts []*link.Host, by string, since time.Time, asJSON, asCSV bool) error {
	switch strings.ToLower(by) {
	case "user", "users":
	case "":
		return hintedFor(hosts[0].Name, usageErrorf("--csv goes with --by user. For jobs as CSV, there is `cotenant export`"))
	default:
		return usageErrorf("--by takes user, not %q", by)
	}
	replies := link.AskEach(ctx, hosts, func(ctx context.Context, host *link.Host) (usage.Report, error) {
		return usageQuestion.Ask(ctx, host, since)
	})
	if err := noneAnswered(replies); err != nil {
		return err
	}
	switch {
	case asJSON:
		return printByHost(replies, len(hosts) > 1)
	case asCSV:
		return printUsageCSV(replies)
	}
	for i, reply := range replies {
		if len(replies) > 1 || reply.Host.Remote() {
			fmt.Println(strings.Join(hostHeading(reply.Host, i), "\n"))
		}
		if err := printUsage(reply); err != nil {
			return err
		}
	}
	return nil
}

func printUsage(reply link.Reply[usage.Report]) error {
	if reply.Err != nil {
		return printLines([]string{"unknown: " + text.Clean(whyNoAnswer(reply))})
	}
	r := reply.Value
	for _, sentence := range r.Summary() {
		fmt.Println(strings.Join(text.Wrap(reply.Host.Hint(sentence), "", "", terminalWidth()), "\n"))
	}
	if len(r.Users) == 0 {
		return nil
	}
	fmt.Println()
	return printTable(append([][]string{usage.Titles}, r.Rows()...))
}

// printUsageCSV has a last column for the host, unless there is only this machine.
func printUsageCSV(replies []link.Reply[usage.Report]) error {
	withHost := len(replies) > 1 || replies[0].Host.Remote()
	rows := [][]string{slices.Clone(usage.CSVTitles)}
	if withHost {
		rows[0] = append(rows[0], "host")
	}
	for _, reply := range replies {
		switch {
		case reply.Err != nil:
			remark("%v", reply.Err)
		case len(reply.Value.Users) == 0:
			remarkOf(reply.Host, reply.Value.Summary()[0])
		}
		for _, row := range reply.Value.CSVRows() {
			if withHost {
				row = append(row, tabular.AsText(reply.Host.Name))
			}
			rows = append(rows, row)
		}
	}
	return csv.NewWriter(os.Stdout).WriteAll(rows)
}
