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
	// searched are lists of folders.
	searched = []string{"PATH", "LD_LIBRARY_PATH", "PYTHONPATH"}
	// personal say nothing of a machine, so that it is no news when the user's differ from a login's there.
	personal = []string{"SHELL", "VIRTUAL_ENV*", "CONDA_*", "_CONDA_*", "_CE_*", "MAMBA_*", "TERM", "LANG", "LANGUAGE", "LC_*", "TZ"}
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
// One that was typed for this job looks like one from a start-up file, so the user's always wins. overridden are the names to tell of.
func mergeVariables(here, there job.Words) (merged job.Words, overridden []string) {
	merged = slices.Clone(there)
	for _, entry := range travelling(here) {
		name, value, _ := strings.Cut(entry, "=")
		theirs, set := there.Lookup(name)
		switch {
		case !set:
			merged = append(merged, entry)
		case among(searched, name):
			merged = merged.With(name, joinSearched(value, theirs))
		default:
			merged = merged.With(name, value)
			if value != theirs && !among(personal, name) {
				overridden = append(overridden, name)
			}
		}
	}
	return merged, overridden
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

func remarkOnOverridden(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{"the job gets your " + text.List(names) + ", which a login there sets otherwise; for the value there, unset yours"}
}
