package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cotenant/internal/cli"
)

// Markdown gives a meaning to characters that help texts use freely, and would drop them without a word.
func TestPagesKeepEveryWordOfTheHelp(t *testing.T) {
	folder := t.TempDir()
	if err := write(folder, "v1.2.3"); err != nil {
		t.Fatal(err)
	}
	plain := strings.NewReplacer(`\fB`, "", `\fI`, "", `\fP`, "", `\fR`, "", `\&`, "", `\-`, "-", `\\`, `\`, "`", "")
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		roff, err := os.ReadFile(filepath.Join(folder, strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1"))
		if err != nil {
			t.Fatal(err)
		}
		help := []string{"v1.2.3", cmd.Use, cmd.Short, cmd.Long, cmd.Example}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				help = append(help, "--"+flag.Name, flag.Usage)
			}
		})
		page := plain.Replace(string(roff))
		for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(help, " "), "`", "")) {
			if !strings.Contains(page, word) {
				t.Errorf("the page of %s lacks %q", cmd.CommandPath(), word)
			}
		}
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() {
				check(child)
			}
		}
	}
	check(cli.Commands())
}
