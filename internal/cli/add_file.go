package cli

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/script"
)

// A commandFile is the file that `add --file` reads, and the flags that say how.
type commandFile struct {
	path     string
	anyOrder bool
	anyGPU   bool
}

// read makes a job like base of each command in the file.
func (f commandFile) read(add *addition, base job.Spec) error {
	content, err := readAtMost(f.path, api.LargestRequest)
	if err != nil {
		return err
	}
	lines, err := commandLines(f.path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	for _, line := range lines {
		if len(line.Text) > int(job.MaxCommandBytes) {
			return f.refuse(line.Number, fmt.Errorf("the command is %s, and the limit is %s: put its data in a file",
				config.Bytes(len(line.Text)), job.MaxCommandBytes))
		}
	}
	add.remark(script.SbatchRemark(string(content[:min(len(content), int(script.MaxBytes))])))
	text, isScript, err := f.scriptText(content, lines, add.Context.Getenv("SHELL"))
	switch {
	case err != nil:
		return err
	case isScript:
		return f.readScript(add, base, text)
	case len(base.Command) > 0:
		return usageErrorf("give either --file or a command, not both")
	}
	for i, line := range lines {
		err := f.addLine(add, base, line.Text)
		if err == nil && i == 0 && !add.forHost {
			err = checkNoTitle(add.Specs[0])
		}
		if err != nil {
			return f.refuse(line.Number, err)
		}
	}
	return nil
}

func (f commandFile) refuse(line int, err error) error {
	return usageErrorf("%s:%d: %w; nothing was queued", f.path, line, err)
}

// readAtMost refuses a plain file by its size, and a pipe once it has given too much.
func readAtMost(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--file: %w", err)
		}
		defer opened.Close()
		file = opened
	}
	tooLarge := usageErrorf("%s is larger than %s, which is the limit: split it, or use `cotenant map` for small tasks", path, config.Bytes(limit))
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, tooLarge
	}
	// In pieces, because one buffer that grew would take twice the limit.
	const pieceSize = 1 << 20
	var pieces [][]byte
	for size := int64(0); size <= limit; size += pieceSize {
		piece := make([]byte, pieceSize)
		n, err := io.ReadFull(file, piece)
		pieces = append(pieces, piece[:n])
		switch {
		case size+int64(n) > limit:
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return bytes.Join(pieces, nil), nil
		case err != nil:
			return nil, fmt.Errorf("cannot read %s: %w", path, err)
		}
	}
	return nil, tooLarge
}

func commandLines(path string, file io.Reader) (lines []tabular.Line, err error) {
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

func continues(line string) bool {
	backslashes := len(line) - len(strings.TrimRight(line, `\`))
	return backslashes%2 == 1
}

// withoutLastBackslash mends a line that was to be continued, and that nothing followed.
func withoutLastBackslash(line string) string {
	if continues(line) {
		return line[:len(line)-1]
	}
	return line
}

func (f commandFile) addLine(add *addition, spec job.Spec, line string) error {
	if strings.HasSuffix(line, ",,") || strings.HasSuffix(line, ";;") {
		return errors.New("the line ends in a spreadsheet's empty cells: save the commands' column alone")
	}
	program, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	if strings.ContainsAny(program, "\u00a0\x1b") {
		return errors.New("the program's name holds a no-break space or a colour code, as copied text can: type the line again")
	}
	line = unquoteCell(strings.TrimSpace(withoutLastBackslash(line)))
	line, gpus, pinned := script.CutGPUs(line)
	if pinned {
		if err := f.pin(add, &spec, gpus); err != nil {
			return err
		}
	}
	if err := spec.SetLine(line, add.Context); err != nil {
		return err
	}
	return add.prepare(spec)
}

// unquoteCell undoes a spreadsheet's quotes around a whole command, which would make it the name of a program.
func unquoteCell(line string) string {
	if !strings.HasPrefix(line, `"`) {
		return line
	}
	cells, err := csv.NewReader(strings.NewReader(line)).Read()
	if err != nil || len(cells) != 1 {
		return line
	}
	if _, err := os.Stat(strings.Trim(line, `"`)); err == nil {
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
