package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/config"
)

func loadSettings() (config.Paths, config.Settings, error) {
	paths, err := config.Locate()
	if err != nil {
		return paths, config.Settings{}, err
	}
	settings, err := config.Load(paths)
	return paths, settings, err
}

func configCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Print the settings in force, or change one",
		Example: `  cotenant config
  cotenant config set admission.max_util 120
  cotenant config set queue.gpus 0,1,2`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	defaults := cmd.Flags().Bool("defaults", false, "print the built-in defaults, and read no file")
	cmd.RunE = func(*cobra.Command, []string) error {
		paths, settings, err := loadSettings()
		if *defaults {
			settings = config.Default()
			err = nil
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(nestedSettings(settings))
		}
		_, err = fmt.Printf("# Your file is %q.\n\n%s", paths.Settings, settings.TOML())
		return err
	}
	cmd.AddCommand(configSetCommand())
	return cmd
}

func nestedSettings(settings config.Settings) map[string]any {
	root := map[string]any{}
	for name, value := range settings.All() {
		parts := strings.Split(name, ".")
		table := root
		for _, part := range parts[:len(parts)-1] {
			inner, ok := table[part].(map[string]any)
			if !ok {
				inner = map[string]any{}
				table[part] = inner
			}
			table = inner
		}
		table[parts[len(parts)-1]] = value
	}
	return root
}

func configSetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "set NAME VALUE",
		Short:   "Change a setting in your file; a running daemon follows",
		Example: "  cotenant config set admission.headroom 1G",
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := new(config.Default()).Set(args[0], args[1]); err != nil {
				return wrongUsage(err)
			}
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			return config.Save(paths, args[0], args[1])
		},
	}
}
