package cli

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"cotenant/internal/base/text"
)

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON writes one line, or indented text for a person at a terminal.
func printJSON(value any) error {
	encoder := json.NewEncoder(terminalSafe{os.Stdout})
	encoder.SetEscapeHTML(false)
	if isTerminal(os.Stdout) {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(value)
}

// terminalSafe takes whole JSON values, and escapes the control characters that encoding/json lets through.
type terminalSafe struct{ file *os.File }

func (t terminalSafe) Write(encoded []byte) (int, error) {
	if _, err := t.file.Write(text.EscapeJSON(encoded)); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

// printTable aligns and cleans the cells, and cuts lines that a terminal would wrap.
func printTable(rows [][]string) error { return text.Table(os.Stdout, rows, terminalWidth()) }

// terminalWidth is 0 when standard output is no terminal.
func terminalWidth() int {
	width, _, _ := term.GetSize(int(os.Stdout.Fd()))
	return width
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
