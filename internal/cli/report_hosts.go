package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/insight/usage"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/study/replay"
)

func gatherReport(ctx context.Context, paths config.Paths, since time.Time) (report.Report, error) {
	var listing api.Listing
	if hasQueue(paths) {
		var err error
		listing, err = api.NewClient(paths, api.StartAlways).List(ctx, report.Query(since))
		if err != nil {
			return report.Report{}, err
		}
	}
	return replay.Report(paths, listing, since, time.Now()), nil
}

// A report is made where its history and logs are.
var (
	reportQuestion = link.Question[time.Time, report.Report]{Name: "report", Answer: gatherReport}
	pageQuestion   = link.Question[report.Request, reportPage]{Name: "report-page", Answer: answerPage}
)

type reportPage struct {
	report.Page
	Counts map[job.State]int
}

func answerPage(ctx context.Context, paths config.Paths, request report.Request) (reportPage, error) {
	if request.ByUser {
		r, err := usage.Gather(paths, request.Since, time.Now())
		return reportPage{Page: report.PageOfUsers(r)}, err
	}
	r, err := gatherReport(ctx, paths, request.Since)
	if err != nil {
		return reportPage{}, err
	}
	r.TakeFrom(request.Host)
	return reportPage{Page: r.Page(request.Width, request.ASCII), Counts: r.Counts}, nil
}

func pageOn(ctx context.Context, host *link.Host, request report.Request) (reportPage, error) {
	request.Host = host.Name
	page, err := pageQuestion.Ask(ctx, host, request)
	for _, section := range page.Sections {
		for i := range section.Items {
			section.Items[i].Text = host.Hint(section.Items[i].Text)
		}
	}
	return page, err
}

func printReports(ctx context.Context, hosts []*link.Host, since time.Time) error {
	width := terminalWidth()
	request := report.Request{Since: since, Width: report.TimelineWidth(width), ASCII: !text.InUTF8(os.Getenv)}
	pages := link.AskEach(ctx, hosts, func(ctx context.Context, host *link.Host) (reportPage, error) { return pageOn(ctx, host, request) })
	if err := noneAnswered(pages); err != nil {
		return err
	}
	var lines []string
	if len(pages) > 1 {
		lines = append(text.Wrap(totalOf(pages), "", "  ", width), "")
	}
	for i, page := range pages {
		if len(pages) > 1 || page.Host.Remote() {
			lines = append(lines, hostHeading(page.Host, i)...)
		}
		if page.Err != nil {
			lines = append(lines, "unknown: "+whyNoAnswer(page))
		}
		lines = append(lines, page.Value.Lines(width)...)
	}
	for i, line := range lines {
		lines[i] = text.Clean(line)
	}
	return printLines(lines)
}

func hostHeading(host *link.Host, place int) []string {
	heading := "== " + cmp.Or(host.Name, "this machine") + " =="
	if place == 0 {
		return []string{heading}
	}
	return []string{"", heading}
}

func totalOf(pages []link.Reply[reportPage]) string {
	counts := map[job.State]int{}
	var unknown []string
	for _, page := range pages {
		if page.Err != nil {
			unknown = append(unknown, cmp.Or(page.Host.Name, "this machine"))
		}
		for state, count := range page.Value.Counts {
			counts[state] += count
		}
	}
	total := fmt.Sprintf("On %s: %s.", text.Count(len(pages)-len(unknown), "machine"), report.SpellCounts(counts))
	if len(unknown) > 0 {
		total += " Unknown: " + text.List(unknown) + "."
	}
	return total
}

// printByHost prints the object of the first machine, as it would on its own. After this machine, the others are its list `hosts`.
func printByHost[T any](replies []link.Reply[T], several bool) error {
	if replies[0].Err != nil {
		return replies[0].Err
	}
	if !several {
		return printJSON(replies[0].Value)
	}
	type other struct {
		Name   string `json:"name"`
		Error  string `json:"error"`
		Report *T     `json:"report"`
	}
	others := []other{}
	for _, reply := range replies[1:] {
		entry := other{Name: reply.Host.Name, Error: whyNoAnswer(reply)}
		if reply.Err == nil {
			entry.Report = &reply.Value
		}
		others = append(others, entry)
	}
	// A type parameter cannot be embedded.
	encoded, err := json.Marshal(replies[0].Value)
	if err != nil {
		return err
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &keys); err != nil {
		return err
	}
	keys["hosts"], err = json.Marshal(others)
	if err != nil {
		return err
	}
	return printJSON(keys)
}
