package replay

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
)

func duration(s config.Maybe[float64]) string {
	if !s.Known {
		return "-"
	}
	if s.Value >= 1 && s.Value < 60 {
		return fmt.Sprintf("%.1fs", s.Value)
	}
	return text.Duration(seconds(s.Value))
}

func percent(p float64) string { return fmt.Sprintf("%.2f%%", p) }

// Heading says what was replayed.
func Heading(trace *Trace, f Figures) string {
	s := fmt.Sprintf("%s: %s on %s", trace.Name, text.Count(len(trace.jobs), "job"), text.Count(f.GPUs, "GPU"))
	if f.Nodes > 1 {
		s += " in " + text.Count(f.Nodes, "node")
	}
	if inflate, ok := f.Inflate.Get(); ok {
		s += fmt.Sprintf(", inflated to %.0f%%", 100*inflate)
	}
	if f.Seeds > 1 {
		s += fmt.Sprintf(", means of %d seeds", f.Seeds)
	}
	return text.Clean(s)
}

// Summary gives one replay's figures, a row for each.
func Summary(f Figures) [][]string {
	var rows [][]string
	row := func(name, format string, args ...any) {
		rows = append(rows, []string{name, fmt.Sprintf(format, args...)})
	}
	if !f.Inflate.Known {
		row("policy", "%s", f.Policy)
	}
	row("placement", "%s", f.Placement)
	row("allocated", "%s, leaving %.1f GPUs", percent(f.Allocated), f.Unallocated)
	row("fragmented", "%s", percent(f.Fragmentation))
	if f.Inflate.Known {
		row("turned away", "%d of %s", f.NotStarted, text.Count(f.Jobs, "job"))
	} else {
		row("wait", "mean %s, p95 %s, longest %s", duration(f.MeanWait), duration(f.P95Wait), duration(f.MaxWait))
		row("large jobs' wait", "mean %s, p95 %s (jobs of %.2g GPUs or more)", duration(f.LargeMeanWait), duration(f.LargeP95Wait), f.LargeFrom.Value)
		row("makespan", "%s", duration(f.Makespan))
	}
	if variance, ok := f.LoadVariance.Get(); ok {
		row("load variance", "%.4f", variance)
	}
	return rows
}

type column struct {
	title string
	shown bool
	cell  func(Figures) string
}

// labelColumns gives the columns that tell some replays apart.
func labelColumns(all []Figures) []column {
	return []column{
		{"POLICY", !all[0].Inflate.Known, func(f Figures) string { return string(f.Policy) }},
		{"PLACEMENT", true, func(f Figures) string { return string(f.Placement) }},
		{"GPUS", slices.ContainsFunc(all, func(f Figures) bool { return f.GPUs != all[0].GPUs }), func(f Figures) string { return strconv.Itoa(f.GPUs) }},
	}
}

func tabulate(all []Figures, columns ...column) [][]string {
	rows := make([][]string, 1+len(all))
	for _, c := range append(labelColumns(all), columns...) {
		if c.shown {
			rows[0] = append(rows[0], c.title)
			for i, f := range all {
				rows[i+1] = append(rows[i+1], c.cell(f))
			}
		}
	}
	return rows
}

// Table puts replays side by side.
func Table(all []Figures) [][]string {
	timed := !all[0].Inflate.Known
	refused := slices.ContainsFunc(all, func(f Figures) bool { return f.NotStarted != all[0].NotStarted })
	return tabulate(all,
		column{"ALLOCATED", true, func(f Figures) string { return percent(f.Allocated) }},
		column{"FRAGMENTED", true, func(f Figures) string { return percent(f.Fragmentation) }},
		column{"NOT STARTED", !timed || refused, func(f Figures) string { return strconv.Itoa(f.NotStarted) }},
		column{"WAIT", timed, func(f Figures) string { return duration(f.MeanWait) }},
		column{"P95", timed, func(f Figures) string { return duration(f.P95Wait) }},
		column{"LARGE", timed, func(f Figures) string { return duration(f.LargeMeanWait) }},
		column{"MAKESPAN", timed, func(f Figures) string { return duration(f.Makespan) }},
		column{"VARIANCE", all[0].LoadVariance.Known, func(f Figures) string { return fmt.Sprintf("%.4f", f.LoadVariance.Value) }},
	)
}

// Plot draws replays to one scale: bars of the GPUs left unallocated, or of the mean wait beside the queue's length over time.
func Plot(all []Figures, ascii bool) [][]string {
	var mostLeft, mostWait float64
	var mostWaiting int
	for _, f := range all {
		mostLeft = max(mostLeft, f.Unallocated)
		mostWait = max(mostWait, f.MeanWait.Value)
		for _, jobs := range f.Waiting {
			mostWaiting = max(mostWaiting, jobs)
		}
	}
	if all[0].Inflate.Known {
		return tabulate(all, column{"UNALLOCATED GPUS", true, func(f Figures) string {
			return fmt.Sprintf("%s%.1f", bar(f.Unallocated, mostLeft, 40, ascii), f.Unallocated)
		}})
	}
	return tabulate(all,
		column{"MEAN WAIT", true, func(f Figures) string { return bar(f.MeanWait.Value, mostWait, 14, ascii) + duration(f.MeanWait) }},
		column{fmt.Sprintf("QUEUE OVER TIME, 0-%d", mostWaiting), true, func(f Figures) string { return sparkline(f.Waiting, mostWaiting, ascii) }},
	)
}

// bar ends in a space, unless it is empty.
func bar(value, most float64, width int, ascii bool) string {
	if value <= 0 {
		return ""
	}
	eighths := int(math.Ceil(value / most * float64(width) * 8))
	if ascii {
		return strings.Repeat("#", (eighths+7)/8) + " "
	}
	partBlocks := []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}
	return strings.Repeat("█", eighths/8) + partBlocks[eighths%8] + " "
}

func sparkline(values []int, most int, ascii bool) string {
	levels := []rune("·▁▂▃▄▅▆▇█")
	if ascii {
		levels = []rune("_.:-=+*%#")
	}
	var line []rune
	for _, value := range values {
		level := 0
		if value > 0 {
			level = (value*8 + most - 1) / most // rounded up, so that one job is seen
		}
		line = append(line, levels[level])
	}
	return string(line)
}
