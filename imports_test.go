package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A package imports only from the rows above its own. docs/architecture.md says what each is for.
var layers = [][]string{
	{"wholefile", "proc", "quiettty"},
	{"config"},
	{"text", "monitor", "instance"},
	{"job", "machine", "scheduler", "ledger", "joblog", "tabular", "failure", "kernel", "login", "simulated", "ui/internal/canvas"},
	{"api", "store", "like", "worktree", "supervisor", "diagnose", "energy", "remote", "status", "kernel/picture", "ui/internal/screen"},
	{"admit", "history", "slurm", "replay", "sweep", "metrics", "doctor"},
	{"queue", "foreground", "report"},
	{"daemon", "workers", "ui", "ui/smview"},
	{"demo"},
	{"cli"},
	{"cotenant"},
}

// Each of these libraries is known to one part of the product.
var confined = map[string]string{
	"github.com/NVIDIA/go-nvml":          "monitor",
	"github.com/shirou/gopsutil":         "monitor",
	"github.com/mattn/go-sqlite3":        "store",
	"database/sql":                       "store",
	"github.com/charmbracelet/bubbletea": "ui",
	"github.com/charmbracelet/bubbles":   "ui",
	"github.com/spf13/cobra":             "cli",
	"cotenant/internal/simulated":        "demo cli",
}

func shortName(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, "cotenant/"), "internal/")
}

func layerOf(name string) int {
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, name) })
}

func TestImports(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, ".").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		name := shortName(paths[0])
		if layerOf(name) < 0 {
			t.Errorf("%s is linked into the product, and has no layer", name)
		}
		top, _, _ := strings.Cut(name, "/")
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "cotenant/") && layerOf(shortName(imported)) >= layerOf(name) {
				t.Errorf("%s imports %s, which is not above it", name, imported)
			}
			for library, owners := range confined {
				if strings.HasPrefix(imported, library) && !slices.Contains(strings.Fields(owners), top) {
					t.Errorf("%s imports %s, which only %s may", name, imported, owners)
				}
			}
		}
	}
}
