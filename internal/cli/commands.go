package cli

import "github.com/spf13/cobra"

func addCommands(root *cobra.Command) {
	addGroup(root, "Watch the GPUs:",
		statusCommand(),
		whyCommand(),
		metricsCommand(),
	)
	addGroup(root, "Run work:",
		runCommand(),
		sweepCommand(),
		mapCommand(),
		reserveCommand(),
	)
	addGroup(root, "Follow the queue:",
		reportCommand(),
		exportCommand(),
	)
	addGroup(root, "Change the queue:")
	addGroup(root, "Study:",
		kernelsCommand(),
	)
	addGroup(root, "Set up:",
		doctorCommand(),
		configCommand(),
		versionCommand(),
		demoJobCommand(),
	)
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
