package job

import (
	"path/filepath"
	"slices"
	"strings"
)

const longestDefaultName = 40

var (
	// Commands that only set the stage in a shell line.
	preludes = []string{"cd", "source", ".", "conda", "module", "set", "ulimit", "mkdir"}
	// Programs that run another, which makes the better name.
	launchers = []string{
		"env", "nice", "nohup", "time", "timeout", "stdbuf", "exec", "sh", "bash", "zsh",
		"uv", "poetry", "pixi", "run", "torchrun", "accelerate", "launch", "deepspeed", "mpirun",
	}
	shellExtensions  = []string{".sh", ".bash"}
	scriptExtensions = append([]string{".py", ".jl", ".R", ".ipynb"}, shellExtensions...)
)

// DefaultName is the name of a job that runs these words.
func DefaultName(argv Words) string {
	if len(argv) == 0 || argv[0] == "" {
		return ""
	}
	return defaultName([]Words{argv})
}

// defaultName is the script or program that a command runs. Other users see names, so it holds no argument.
func defaultName(calls []Words) string {
	name := "job"
	for _, call := range calls {
		_, argv := splitAssignments(call)
		if len(argv) == 0 {
			continue
		}
		name = programName(argv)
		if !slices.Contains(preludes, argv[0]) && !isShell(name) {
			break
		}
	}
	letters := []rune(name)
	return string(letters[:min(len(letters), longestDefaultName)])
}

func programName(argv Words) string {
	program := filepath.Base(argv[0])
	if !isLauncher(program) {
		return program
	}
	for i, arg := range argv[1:] {
		switch {
		case isCommandFlag(arg):
			return program
		case argv[i] == "-m":
			return arg
		case slices.Contains(scriptExtensions, filepath.Ext(arg)) && !strings.ContainsAny(arg, " ="):
			return filepath.Base(arg)
		}
	}
	return program
}

func isLauncher(program string) bool {
	return strings.HasPrefix(program, "python") || program == "julia" || program == "Rscript" || slices.Contains(launchers, program)
}
