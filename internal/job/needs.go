package job

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/wholefile"
)

// A NeedKind says what sort of thing a job needs of its machine.
type NeedKind string

// The kinds.
const (
	NeedsProgram NeedKind = "program"
	NeedsScript  NeedKind = "script"
	// NeedsEnvironment has the folder of a conda or virtual environment, or the name of a conda one.
	NeedsEnvironment NeedKind = "environment"
)

// A Need is something without which a job is sure to fail, or to run something else than was meant.
type Need struct {
	Kind NeedKind `json:"kind"`
	Name Path     `json:"name"`
}

// Needs lists what another machine must have for these jobs.
// Only a shell can tell what its line will run, so of what a line names, only what is found here counts.
func (s Submission) Needs() []Need {
	var needs []Need
	seen := map[Need]bool{}
	add := func(need Need, certain bool) {
		if !seen[need] && need.Name != "" && (certain || need.MetIn(s.Context)) {
			needs = append(needs, need)
		}
		seen[need] = true
	}
	add(Need{NeedsEnvironment, Path(s.Context.Getenv("VIRTUAL_ENV"))}, true)
	add(Need{NeedsEnvironment, Path(s.Context.Getenv("CONDA_PREFIX"))}, true)
	for i, spec := range s.Specs {
		// An earlier job may yet make what a later one needs.
		waits := len(spec.Awaited()) > 0 || (s.Waits != nil && len(s.Waits[i].After)+len(s.Waits[i].AfterAny) > 0)
		if waits || spec.Cluster != "" {
			continue
		}
		assignments, argv := spec.Argv(s.Context)
		_, ownPath := assignments.Lookup("PATH")
		if !ownPath && len(argv) > 0 && !strings.Contains(argv[0], IDMark) {
			add(Need{NeedsProgram, Path(argv[0])}, true)
		}
		for _, need := range namedBy(spec.Calls()) {
			add(need, false)
		}
	}
	return needs
}

// namedBy stops at a call after which the same names could mean other things.
func namedBy(calls []Words) (needs []Need) {
	for _, call := range calls {
		assignments, argv := splitAssignments(call)
		_, ownPath := assignments.Lookup("PATH")
		if ownPath {
			return needs
		}
		if len(argv) == 0 {
			continue
		}
		_, isConda := environmentTools[filepath.Base(argv[0])]
		switch {
		case isConda:
			return append(needs, Need{NeedsEnvironment, Path(condaEnvironmentOf(argv))})
		case len(argv) > 1 && (argv[0] == "source" || argv[0] == "."):
			return append(needs, Need{NeedsScript, Path(argv[1])})
		case slices.Contains([]string{"cd", "pushd", "module", "eval"}, argv[0]):
			return needs
		}
		needs = append(needs, Need{NeedsProgram, Path(argv[0])})
		script := slices.IndexFunc(argv[1:], isScriptName)
		if script >= 0 && isLauncher(filepath.Base(argv[0])) {
			needs = append(needs, Need{NeedsScript, Path(argv[1+script])})
		}
	}
	return needs
}

func isScriptName(word string) bool {
	return slices.Contains(scriptExtensions, filepath.Ext(word))
}

// condaEnvironmentOf reads `conda activate NAME` and `conda run -n NAME`.
func condaEnvironmentOf(argv Words) string {
	for i, word := range argv[:len(argv)-1] {
		if slices.Contains([]string{"activate", "-n", "--name", "-p", "--prefix"}, word) {
			return argv[i+1]
		}
	}
	return ""
}

// MetIn reports whether this machine has it, for a job in this context.
func (n Need) MetIn(c Context) bool {
	name := string(n.Name)
	isPath := strings.Contains(name, "/")
	switch {
	case n.Kind == NeedsProgram && !isPath:
		return c.Which(name) != ""
	case n.Kind == NeedsEnvironment && !isPath:
		return c.hasCondaEnvironment(name)
	}
	_, err := os.Stat(c.Resolve(name)) // through a link, as an environment's python is one
	return err == nil
}

// hasCondaEnvironment looks where conda lists the environments that it has made, and where it makes them by default.
func (c Context) hasCondaEnvironment(name string) bool {
	home := filepath.Join(c.Getenv("HOME"), ".conda")
	listed, _ := os.ReadFile(filepath.Join(home, "environments.txt")) // a user who has made none has no list
	folders := strings.Split(string(listed), "\n")
	for _, root := range []string{home, filepath.Dir(filepath.Dir(c.Getenv("CONDA_EXE"))), c.Getenv("MAMBA_ROOT_PREFIX")} {
		folders = append(folders, filepath.Join(root, "envs", name))
	}
	return slices.ContainsFunc(folders, func(folder string) bool {
		return filepath.IsAbs(folder) && filepath.Base(folder) == name && wholefile.Exists(folder)
	})
}
