package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

func addCommands(root *cobra.Command) {
	addGroup(root, "Watch the GPUs:",
		statusCommand(),
		whyCommand(),
		metricsCommand(),
		demoCommand(),
	)
	addGroup(root, "Run work:",
		runCommand(),
		addCommand(),
		sweepCommand(),
		mapCommand(),
		reserveCommand(),
		bookCommand(),
	)
	addGroup(root, "Follow the queue:",
		lsCommand(),
		showCommand(),
		logsCommand(),
		waitCommand(),
		reportCommand(),
		exportCommand(),
	)
	addGroup(root, "Change the queue:",
		cancelCommand(),
		holdCommand(),
		releaseCommand(),
		retryCommand(),
		requeueCommand(),
		startCommand(),
		setCommand(),
		rmCommand(),
		pauseCommand(),
		resumeCommand(),
	)
	addGroup(root, "Study:",
		kernelsCommand(),
		replayCommand(),
	)
	addGroup(root, "Set up:",
		daemonCommand(),
		doctorCommand(),
		reopenCommand(),
		configCommand(),
		versionCommand(),
		demoJobCommand(),
		demoDaemonCommand(),
	)
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		// Flags do not go after COMMAND, where cobra would show them.
		cmd.DisableFlagsInUseLine = strings.Contains(cmd.Use, "COMMAND")
		root.AddCommand(cmd)
	}
}
