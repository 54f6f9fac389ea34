package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A folder imports only from itself and from the rows above its own. docs/architecture.md says what each is for.
var layers = [][]string{
	{"internal/base"},
	{"config"},
	{"monitor", "scheduler"},
	{"internal/job"},
	{"internal/admit"},
	{"internal/runner"},
	{"internal/insight"},
	{"internal/study"},
	{"internal/daemon", "ui"},
	{"internal/cli"},
	{"cotenant"},
}

// Each of these libraries is known to one part of the product.
var confined = map[string]string{
	"github.com/NVIDIA/go-nvml":          "monitor",
	"github.com/shirou/gopsutil":         "monitor",
	"github.com/mattn/go-sqlite3":        "internal/daemon/store",
	"database/sql":                       "internal/daemon/store",
	"github.com/charmbracelet/bubbletea": "ui",
	"github.com/charmbracelet/bubbles":   "ui",
	"github.com/spf13/cobra":             "internal/cli",
	"cotenant/internal/cli/simulated":    "internal/cli",
}

func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, folder+"/")
}

// folderOf gives the folder that holds a package of this module, and its row. The row is -1 if there is none.
func folderOf(path string) (folder string, row int) {
	path = strings.TrimPrefix(path, "cotenant/")
	for row, folders := range layers {
		i := slices.IndexFunc(folders, func(folder string) bool { return within(path, folder) })
		if i >= 0 {
			return folders[i], row
		}
	}
	return "", -1
}

func TestImports(t *testing.T) {
	const format = `{{if and .Module .Module.Main}}{{.ImportPath}} {{join .Imports " "}}{{end}}`
	out, err := exec.Command("go", "list", "-deps", "-f", format, ".").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		importer := paths[0]
		if _, row := folderOf(importer); row < 0 {
			t.Errorf("%s is linked into the product, and has no layer", importer)
		}
		for _, imported := range paths[1:] {
			checkImport(t, importer, imported)
		}
	}
}

func checkImport(t *testing.T, importer, imported string) {
	folder, row := folderOf(importer)
	importedFolder, importedRow := folderOf(imported)
	if within(imported, "cotenant") && importedFolder != folder && importedRow >= row {
		t.Errorf("%s imports %s, which is not above it", importer, imported)
	}
	for library, owner := range confined {
		if within(imported, library) && !within(importer, "cotenant/"+owner) {
			t.Errorf("%s imports %s, which only %s may", importer, imported, owner)
		}
	}
}
