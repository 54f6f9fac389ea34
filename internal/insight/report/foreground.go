package report

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/runs"
)

// addForeground reads what `run` and `map` ran.
func (r *Report) addForeground(paths config.Paths) {
	var err error
	r.Foreground, err = runs.Read(paths, r.Since, math.MaxInt)
	if err != nil {
		r.Remarks = append(r.Remarks, "Runs outside the queue are missing: "+text.Clean(err.Error())+".")
	}
	for i := range r.Foreground {
		run := &r.Foreground[i]
		run.Name = text.Clean(run.Name)
		run.Reason = text.Clean(run.Reason)
	}
}

func (r Report) foreground() Section {
	s := Section{Topic: Runs, Title: "Outside the queue"}
	earlier := max(len(r.Foreground)-mostItems, 0)
	if earlier > 0 {
		s.sayf("%s came before these.", text.Count(earlier, "other"))
	}
	for _, run := range r.Foreground[earlier:] {
		s.sayf("%s", describeRun(run, r.Until))
	}
	return s
}

func describeRun(run runs.Run, now time.Time) string {
	said := fmt.Sprintf("%s %s (%s)", text.Moment(run.StartedAt, now), cmp.Or(run.Name, "?"), text.Clean(run.Via))
	if len(run.GPUs) > 0 {
		said += " on GPU " + text.Numbers(run.GPUs)
	}
	said += ": " + text.Clean(string(run.State))
	if took, known := run.Took(now).Get(); known {
		said += ", " + text.Duration(took)
	}
	if run.PeakMemory.Known {
		said += ", peak " + run.PeakMemory.Value.String()
	}
	if run.Reason != "" && run.ExitCode != config.Known(0) {
		said += "; " + run.Reason
	}
	return said + "."
}
