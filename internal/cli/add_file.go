package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"cotenant/internal/base/tabular"
	"cotenant/internal/job"
)

// readCommandFile makes a job like base of each command in a file.
func readCommandFile(path string, base job.Spec, context job.Context) (specs []job.Spec, remarks []string, err error) {
	lines, err := commandLines(path)
	if err != nil {
		return nil, nil, err
	}
	for i, line := range lines {
		spec, said, err := specFromLine(base, line.Text, context)
		if err == nil && i == 0 {
			err = checkNoTitle(spec)
		}
		if err != nil {
			return nil, nil, usageErrorf("%s:%d: %w; nothing was queued", path, line.Number, err)
		}
		specs = append(specs, spec)
		remarks = append(remarks, slices.DeleteFunc(said, func(s string) bool { return slices.Contains(remarks, s) })...)
	}
	return specs, remarks, nil
}

func commandLines(path string) (lines []tabular.Line, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("--file: %w", err)
		}
		defer file.Close()
	}
	continuesAt := 0
	for line, err := range tabular.Lines(path, file) {
		switch {
		case err != nil:
			return nil, err
		case line.Number == continuesAt:
			lines[len(lines)-1].Text += "\n" + line.Text
		case strings.HasPrefix(strings.TrimSpace(line.Text), "#"):
			continue
		case len(lines) == job.MaxSubmission:
			return nil, usageErrorf("%s has more than %d commands: split it, or use `cotenant map` for small tasks", path, job.MaxSubmission)
		default:
			lines = append(lines, line)
		}
		// As in a shell, a blank line ends the command all the same.
		if continues(line.Text) && len(lines[len(lines)-1].Text) <= int(job.MaxCommandBytes) {
			continuesAt = line.Number + 1
		}
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s has no commands: write one on each line", path)
	}
	return lines, nil
}

func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func specFromLine(spec job.Spec, line string, context job.Context) (job.Spec, []string, error) {
	if strings.HasSuffix(line, ",,") || strings.HasSuffix(line, ";;") {
		return spec, nil, errors.New("the line ends in a spreadsheet's empty cells: save the commands' column alone")
	}
	if program, _, _ := strings.Cut(strings.TrimSpace(line), " "); strings.ContainsAny(program, "\u00a0\x1b") {
		return spec, nil, errors.New("the program's name holds a no-break space or a colour code, as copied text can: type the line again")
	}
	if continues(line) {
		line = line[:len(line)-1] // nothing followed it
	}
	if err := spec.SetLine(unquoteCell(strings.TrimSpace(line)), context); err != nil {
		return spec, nil, err
	}
	return job.Prepare(spec, context)
}

// unquoteCell undoes a spreadsheet's quotes around a whole command, which would make it the name of a program.
func unquoteCell(line string) string {
	if !strings.HasPrefix(line, `"`) {
		return line
	}
	cells, err := csv.NewReader(strings.NewReader(line)).Read()
	if _, statErr := os.Stat(strings.Trim(line, `"`)); err != nil || len(cells) != 1 || statErr == nil {
		return line
	}
	return cells[0]
}

func checkNoTitle(first job.Spec) error {
	if program, missing := missingProgram(first); missing && !strings.Contains(program, "/") {
		return fmt.Errorf("there is no program %q: if this line is a title, begin it with #", program)
	}
	return nil
}
