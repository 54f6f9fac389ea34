package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// A command is built only when it is wanted, since building them all takes a twentieth of a short run.
type command struct {
	name  string
	build func() *cobra.Command
}

// commandGroups are in the order of the help.
var commandGroups = []struct {
	title    string
	commands []command
}{
	{"Watch the GPUs:", []command{
		{"status", statusCommand},
		{"why", whyCommand},
		{"metrics", metricsCommand},
		{"demo", demoCommand},
	}},
	{"Run work:", []command{
		{"run", runCommand},
		{"add", addCommand},
		{"sweep", sweepCommand},
		{"map", mapCommand},
		{"reserve", reserveCommand},
		{"book", bookCommand},
	}},
	{"Follow the queue:", []command{
		{"ls", lsCommand},
		{"show", showCommand},
		{"logs", logsCommand},
		{"wait", waitCommand},
		{"report", reportCommand},
		{"export", exportCommand},
	}},
	{"Change the queue:", []command{
		{"cancel", cancelCommand},
		{"hold", holdCommand},
		{"release", releaseCommand},
		{"retry", retryCommand},
		{"requeue", requeueCommand},
		{"start", startCommand},
		{"set", setCommand},
		{"rm", rmCommand},
		{"pause", pauseCommand},
		{"resume", resumeCommand},
	}},
	{"Study:", []command{
		{"kernels", kernelsCommand},
		{"replay", replayCommand},
	}},
	{"Set up:", []command{
		{"daemon", daemonCommand},
		{"doctor", doctorCommand},
		{"reopen", reopenCommand},
		{"config", configCommand},
		{"version", versionCommand},
		{"link", linkCommand},
		{"keep-link", keepLinkCommand},
		{"demo-job", demoJobCommand},
		{"demo-daemon", demoDaemonCommand},
	}},
}

// addCommands adds the command of that name or, if there is none, all of them.
func addCommands(root *cobra.Command, name string) {
	for _, group := range commandGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, c := range group.commands {
			if c.name == name {
				root.AddCommand(c.inGroup(group.title))
				return
			}
		}
	}
	for _, group := range commandGroups {
		for _, c := range group.commands {
			root.AddCommand(c.inGroup(group.title))
		}
	}
}

func (c command) inGroup(title string) *cobra.Command {
	cmd := c.build()
	cmd.GroupID = title
	// Flags do not go after COMMAND, where cobra would show them.
	cmd.DisableFlagsInUseLine = strings.Contains(cmd.Use, "COMMAND")
	return cmd
}
