package script

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

var sbatchLongNames = map[string]string{
	"-J": "--job-name", "-t": "--time", "-c": "--cpus-per-task", "-o": "--output", "-G": "--gpus", "-a": "--array",
}

// SbatchRemark says which job flags mean the same as a script's #SBATCH lines. It is empty if there are none.
func SbatchRemark(content string) string {
	var flags, others []string
	for line := range strings.Lines(content) {
		directive, found := strings.CutPrefix(line, "#SBATCH")
		if !found {
			continue
		}
		directive, _, _ = strings.Cut(directive, " #")
		for _, option := range strings.Split(strings.ReplaceAll(directive, "\t", " "), " -")[1:] {
			name, value := splitOption("-" + strings.TrimSpace(option))
			if flag := jobFlag(cmp.Or(sbatchLongNames[name], name), strings.Trim(value, `"' `)); flag != "" {
				flags = append(flags, flag)
			} else {
				others = append(others, name)
			}
		}
	}
	if flags == nil && others == nil {
		return ""
	}
	remark := "the #SBATCH lines have no effect"
	if flags != nil {
		remark += "; these flags mean the same: " + strings.Join(flags, " ")
	}
	if others != nil {
		remark += "; no flag stands for " + strings.Join(others, ", ")
	}
	return text.Clean(remark)
}

func splitOption(option string) (name, value string) {
	if !strings.HasPrefix(option, "--") && len(option) > 2 {
		return option[:2], option[2:]
	}
	if i := strings.IndexAny(option, "= "); i >= 0 {
		return option[:i], option[i+1:]
	}
	return option, ""
}

func jobFlag(name, value string) string {
	switch name {
	case "--job-name":
		return "--name " + quote(value)
	case "--cpus-per-task":
		return "--cpus " + quote(value)
	case "--output":
		return "--output " + quote(strings.NewReplacer("%j", "{id}", "%J", "{id}", "%A", "{id}").Replace(value))
	case "--array":
		values, _, _ := strings.Cut(value, "%")
		return "(with `cotenant sweep`) --param task=" + quote(strings.NewReplacer("-", "..", ":", "..").Replace(values))
	case "--mem":
		if _, err := strconv.Atoi(value); err == nil {
			value += "M"
		}
		return "--ram " + quote(value)
	case "--gres", "--gpus", "--gpus-per-node":
		if name == "--gres" && !strings.HasPrefix(value, "gpu") {
			return ""
		}
		count, err := strconv.Atoi(value[strings.LastIndex(value, ":")+1:])
		if err != nil {
			count = 1
		}
		return fmt.Sprint("--gpus ", count)
	case "--time":
		if limit := slurmDuration(value); limit > 0 {
			return "--time-limit " + config.FormatDuration(limit)
		}
	}
	return ""
}

// slurmDuration reads M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. It gives 0 for anything else.
func slurmDuration(value string) (total time.Duration) {
	units := []time.Duration{time.Minute, time.Second}
	if strings.Contains(value, "-") {
		units = []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	} else if strings.Count(value, ":") == 2 {
		units = []time.Duration{time.Hour, time.Minute, time.Second}
	}
	for i, part := range strings.Split(strings.Replace(value, "-", ":", 1), ":") {
		n, err := strconv.Atoi(part)
		if err != nil || i == len(units) {
			return 0
		}
		total += time.Duration(n) * units[i]
	}
	return total
}
