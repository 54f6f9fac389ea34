package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/usage"
)

// reportByUser needs no daemon: it reads the history.
func reportByUser(paths config.Paths, by string, since time.Time, asJSON, asCSV bool) error {
	switch strings.ToLower(by) {
	case "user", "users":
	case "":
		return usageErrorf("--csv goes with --by user. For jobs as CSV, there is `cotenant export`")
	default:
		return usageErrorf("--by takes user, not %q", by)
	}
	r, err := usage.Gather(paths, since, time.Now())
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(r)
	case asCSV:
		if len(r.Users) == 0 {
			remark("%s", r.Summary()[0])
		}
		return r.WriteCSV(os.Stdout)
	}
	for _, sentence := range r.Summary() {
		fmt.Println(strings.Join(text.Wrap(sentence, "", "", terminalWidth()), "\n"))
	}
	if len(r.Users) == 0 {
		return nil
	}
	fmt.Println()
	return printTable(append([][]string{usage.Titles}, r.Rows()...))
}
