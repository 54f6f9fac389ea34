// Manual writes cotenant's man pages into a folder. It is a program of its own to keep a Markdown converter out of the product.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"cotenant/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manual FOLDER VERSION")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func write(folder, version string) error {
	root := cli.Commands()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	toMarkdown(root)
	return doc.GenManTree(root, &doc.GenManHeader{Source: "cotenant " + version, Manual: "cotenant manual"}, folder)
}

// toMarkdown rewrites a command's help, which cobra/doc takes for Markdown. It also lists the
// flags as --help does, since cobra/doc would spell them --mem="" and --json[=false].
func toMarkdown(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		toMarkdown(child)
	}
	cmd.InitDefaultHelpFlag()
	var page strings.Builder
	if cmd.Long == "" {
		cmd.Long = cmd.Short + "."
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmd.Long), "\n\n") {
		if strings.ContainsAny(paragraph, "\t") || strings.Contains("\n"+paragraph, "\n  ") {
			fmt.Fprintf(&page, "```\n%s\n```\n\n", paragraph)
		} else {
			fmt.Fprintf(&page, "%s\n\n", escape(paragraph))
		}
	}
	if cmd.HasAvailableSubCommands() {
		page.WriteString("# COMMANDS\n")
	}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			fmt.Fprintf(&page, "**%s**\n: %s\n\n", child.Name(), child.Short)
		}
	}
	page.WriteString("# OPTIONS\n")
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			page.WriteString(option(flag))
			flag.Hidden = true
		}
	})
	cmd.Long = page.String()
	cmd.Short = escape(cmd.Short)
	cmd.DisableAutoGenTag = true
}

func option(flag *pflag.Flag) string {
	alone := pflag.NewFlagSet("", pflag.ContinueOnError)
	alone.AddFlag(flag)
	spelling, usage, _ := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "   ")
	return fmt.Sprintf("**%s**\n: %s\n\n", escape(spelling), escape(strings.Join(strings.Fields(usage), " ")))
}

var escape = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "<", `\<`, ">", `\>`, "&", `\&`, "#", `\#`, "|", `\|`, "~", `\~`).Replace
