// Cotenant is a terminal GPU monitor and co-scheduler for shared workstations.
package main

import (
	"os"

	"cotenant/internal/base/quiettty"
	"cotenant/internal/cli"
	"cotenant/internal/runner/keeper"
	"cotenant/internal/runner/supervisor"
)

func init() { quiettty.Restore() }

func main() {
	keeper.Divert()
	supervisor.Divert()
	os.Exit(cli.Main(os.Args[1:]))
}
