package job

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// `conda activate` is a function that an interactive shell gets from its start-up file, which a job's shell does not read.
// Each of these programs prints that function, and a variable names the program once it has been set up.
var environmentTools = map[string]struct{ variable, hook string }{
	"conda":      {"CONDA_EXE", "shell.%s hook"},
	"mamba":      {"MAMBA_EXE", "shell hook --shell %s"},
	"micromamba": {"MAMBA_EXE", "shell hook --shell %s"},
}

// activatedTool gives the first tool whose activate is called.
func activatedTool(calls []Words) (tool string, found bool) {
	for _, call := range calls {
		if len(call) < 2 || call[1] != "activate" {
			continue
		}
		if _, known := environmentTools[call[0]]; known {
			return call[0], true
		}
	}
	return "", false
}

func loadsHook(line string) bool { return text.ContainsAny(line, "profile.d/", " hook") }

// condaHook is what a shell must run before a line that activates an environment.
func condaHook(line, shell string) string {
	if !strings.Contains(line, "activate") || loadsHook(line) {
		return ""
	}
	name, found := activatedTool(shellCalls(line))
	if !found {
		return ""
	}
	dialect := filepath.Base(shell)
	if dialect != "bash" && dialect != "zsh" {
		dialect = "posix"
	}
	tool := environmentTools[name]
	// If the program is missing now, the line may yet load it, as with `module load anaconda`.
	return fmt.Sprintf(`eval "$("${%s:-%s}" %s 2>/dev/null)"; `, tool.variable, name, fmt.Sprintf(tool.hook, dialect))
}

// checkConda refuses an activate that is sure to fail.
func (s Spec) checkConda(calls []Words, c Context) error {
	name, found := activatedTool(calls)
	line := strings.Join(s.Command, " ")
	if !found || c.Env == nil || s.Cluster != "" || loadsHook(line) {
		return nil
	}
	loads := func(call Words) bool {
		return len(call) > 0 && slices.Contains([]string{"source", ".", "module", "eval"}, call[0])
	}
	interactive := !s.Shell && text.ContainsAny(line, " -ic ", " -lic ", " -ilc ", " -lc ")
	shell := s.shell(c)
	switch {
	case interactive || slices.ContainsFunc(calls, loads):
		return nil
	case !s.Shell:
		return fmt.Errorf("`%[1]s activate` needs a shell that is set up for it: "+
			"activate the environment before `cotenant`, or write --shell -- '%[1]s activate NAME && COMMAND'", name)
	case !isShell(shell):
		return nil // fish and tcsh read their start-up files
	case c.Getenv(environmentTools[name].variable) == "" && c.Which(name) == "":
		return fmt.Errorf("`%[1]s activate` would fail, because %[1]s is not on the PATH and $%[2]s is not set: "+
			"add the job from a shell in which %[1]s works", name, environmentTools[name].variable)
	}
	return nil
}
