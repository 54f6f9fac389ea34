package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/link"
)

// A list has this many ranges of ids, or names. The rest are counted.
const (
	mostRanges = 5
	mostNames  = 3
)

func withReason(who, reason string) string {
	if reason == "" {
		return who
	}
	return who + ": " + reason
}

// describe gives "job 7 (train.py)" or "12 jobs of train.py and eval.py (4-9,13,...)".
func describe(jobs []Job) string {
	if len(jobs) == 1 {
		return fmt.Sprintf("job %s (%s)", ranges(jobs, 1), jobs[0].Name)
	}
	groups := fold(jobs, mostNames)
	var names []string
	for _, group := range firstOf(groups, mostNames) {
		names = append(names, nameOf(group))
	}
	if len(groups) > mostNames {
		names = append(names, fmt.Sprintf("%d more", len(groups)-mostNames))
	}
	return fmt.Sprintf("%d jobs of %s (%s)", len(jobs), text.List(names), ranges(jobs, mostRanges))
}

func nameOf(group []Job) string {
	if isSweep(group) {
		return "sweep " + sweepOf(group[0])
	}
	return sharedName(group)
}

func sweepOf(j Job) string { return link.SweepRef(j.host, j.Sweep.Value) }

func isSweep(group []Job) bool { return len(group) > 1 && group[0].Sweep.Known }

// sharedName gives "tune-*" for tune-1 and tune-2.
func sharedName(jobs []Job) string {
	shared := []rune(jobs[0].Name)
	differ := false
	for _, j := range jobs[1:] {
		differ = differ || j.Name != jobs[0].Name
		for !strings.HasPrefix(j.Name, string(shared)) {
			shared = shared[:len(shared)-1]
		}
	}
	if differ {
		return strings.TrimRight(string(shared), "0123456789") + "*"
	}
	return string(shared)
}

// ranges spells the first few ranges of some jobs' ids, which ascend.
func ranges(jobs []Job, most int) string {
	words := text.Ranges(ids(jobs))
	if len(words) > most {
		words = append(words[:most], "...")
	}
	return link.Ref(jobs[0].host, strings.Join(words, ","))
}

func orDash[T any](value config.Maybe[T], spell func(T) string) string {
	return cmp.Or(text.IfKnown(value, spell), "-")
}

func joules(value config.Maybe[float64]) string { return orDash(value, text.Energy) }

func percent(value config.Maybe[float64]) string {
	return orDash(value, func(p float64) string { return fmt.Sprintf("%.0f%%", p) })
}

func seconds(value config.Maybe[float64]) string {
	return orDash(value, func(s float64) string { return text.Duration(time.Duration(s * float64(time.Second))) })
}
