// Cotenant is a terminal GPU monitor and co-scheduler for shared workstations.
package main

import (
	"os"

	"cotenant/internal/base/quiettty"
	"cotenant/internal/cli"
	"cotenant/internal/runner/supervisor"
)

func init() { quiettty.Restore() }

func main() {
	supervisor.Divert()
	os.Exit(cli.Main(os.Args[1:]))
}
