package released

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"cotenant/internal/cli"
	"cotenant/internal/testing/rig"
)

var (
	commandLine = regexp.MustCompile(`(?m)^([a-z-]+)\t`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:-(\w), |    )--([a-z-]+)( \S+)?  `)
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	old := rig.Released(t).Binary
	m := rig.New(t)
	root := cli.Commands()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()

	checked := 0
	for paths := [][]string{nil}; len(paths) > 0; paths = paths[1:] {
		path := paths[0]
		command, unknown, err := root.Find(path)
		if err != nil || len(unknown) > 0 {
			t.Errorf("the command %q is gone", path)
			continue
		}
		checked += checkFlags(t, command, m.Exec(old, append(path, "--help")...))
		subcommands := m.Exec(old, slices.Concat([]string{"__complete", "help"}, path, []string{""})...)
		for _, match := range commandLine.FindAllStringSubmatch(subcommands, -1) {
			paths = append(paths, slices.Concat(path, match[1:]))
		}
	}
	if checked < 200 {
		t.Errorf("only %d flags were found in the release's help", checked)
	}
}

func checkFlags(t *testing.T, command *cobra.Command, oldHelp string) (checked int) {
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	_, listing, _ := strings.Cut(oldHelp, "Flags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(listing, -1) {
		letter, name := match[1], match[2]
		tookValue := match[3] != "" && !strings.Contains(match[3], "[=")
		flag := command.Flag(name)
		switch {
		case flag == nil:
			t.Errorf("%s --%s is gone", command.CommandPath(), name)
		case letter != "" && flag.Shorthand != letter:
			t.Errorf("%s -%s is gone", command.CommandPath(), letter)
		case tookValue != (flag.NoOptDefVal == ""):
			t.Errorf("%s --%s has changed in whether it takes a value", command.CommandPath(), name)
		}
		checked++
	}
	return checked
}
