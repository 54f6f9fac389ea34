package link

import (
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// docs/hosts.md lists these. A name that ends in * is a prefix.
var (
	// staying describe this machine or this login, and would be wrong on another.
	staying = []string{
		"HOME", "USER", "LOGNAME", "HOSTNAME", "HOST", "MAIL", "PWD", "OLDPWD", "SHLVL", "_", "TMPDIR", "MOTD_SHOWN",
		"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "KRB5CCNAME", "STY", "TMUX*", "SSH_*", "XDG_*", "DBUS_*",
		"COTENANT_*", "SLURM_*", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "CUDA_MPS_*",
	}
	// choosing say which programs a job runs, and searched are lists of folders that do.
	choosing = []string{"SHELL", "VIRTUAL_ENV*", "CONDA_*", "_CONDA_*", "_CE_*", "MAMBA_*"}
	searched = []string{"PATH", "LD_LIBRARY_PATH", "PYTHONPATH"}
	// ofTerminal are set by every login, and say nothing of its machine.
	ofTerminal = []string{"TERM", "LANG", "LANGUAGE", "LC_*", "TZ"}
)

func among(names []string, entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.ContainsFunc(names, func(listed string) bool {
		prefix, isPrefix := strings.CutSuffix(listed, "*")
		return name == listed || (isPrefix && strings.HasPrefix(name, prefix))
	})
}

// travelling are the variables that may go to another machine.
func travelling(here job.Words) job.Words {
	return slices.DeleteFunc(slices.Clone(here), func(entry string) bool { return among(staying, entry) })
}

// findingPrograms are the variables that a host needs to tell whether it has a job's programs. They hold no secrets.
func findingPrograms(here job.Words) job.Words {
	return slices.DeleteFunc(slices.Clone(here), func(entry string) bool {
		return !among([]string{"PATH", "CONDA_EXE", "MAMBA_ROOT_PREFIX"}, entry)
	})
}

// mergeVariables lays those from here over those of a login there.
// Where that login sets one itself, as for a scratch disk or a proxy, it knows better, and the name is among kept.
func mergeVariables(here, there job.Words) (merged job.Words, kept []string) {
	merged = slices.Clone(there)
	for _, entry := range travelling(here) {
		name, value, _ := strings.Cut(entry, "=")
		theirs, set := there.Lookup(name)
		switch {
		case !set:
			merged = append(merged, entry)
		case among(searched, name):
			merged = merged.With(name, joinSearched(value, theirs))
		case among(choosing, name) || among(ofTerminal, name):
			merged = merged.With(name, value)
		case value != theirs && !slices.Contains(kept, name):
			kept = append(kept, name)
		}
	}
	return merged, kept
}

func joinSearched(first, second string) string {
	folders := filepath.SplitList(first)
	for _, folder := range filepath.SplitList(second) {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, string(filepath.ListSeparator))
}

func remarkOnKept(kept []string) []string {
	if len(kept) == 0 {
		return nil
	}
	return []string{"a login there sets its own " + text.List(kept) + ", which the job gets; to override that, begin the command with NAME=VALUE"}
}
