package cli

import "github.com/spf13/cobra"

// Commands is the tree of commands, from which the man pages are made.
func Commands() *cobra.Command { return newRoot() }
