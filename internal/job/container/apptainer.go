package container

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// rewriteApptainer sets variables with Apptainer's prefix, which outlast --cleanenv and the image's own.
// The container sees every GPU under the host's numbers, so CUDA_VISIBLE_DEVICES is what keeps it to the job's.
func (c Call) rewriteApptainer(place Place) Rewritten {
	var r Rewritten
	passed := func(name string) string {
		return cmp.Or(place.Getenv("APPTAINERENV_"+name), place.Getenv("SINGULARITYENV_"+name))
	}
	visible := place.Getenv(cudaVariable)
	if c.options.on("nvccli") || !keepsTo(visible, place.GPUs) {
		visible = joinUUIDs(place.GPUs)
	}
	named := passed(cudaVariable)
	strays := !keepsTo(named, place.GPUs)
	if !strays {
		visible = cmp.Or(named, visible)
	}
	flags, flagStrays := c.apptainerFlags(place.GPUs, visible)

	entries := []string{cudaVariable + "=" + visible}
	for _, name := range slices.Concat(jobVariables, portVariables) {
		if place.Getenv(name) != "" && passed(name) == "" {
			entries = append(entries, name+"="+place.Getenv(name))
		}
	}
	for _, entry := range entries {
		r.Env = append(r.Env, "APPTAINERENV_"+entry)
		// SingularityCE knows only its own prefix, and Apptainer warns where the two differ.
		if filepath.Base(c.Program) == "singularity" || place.Getenv("SINGULARITYENV_"+cudaVariable) != "" {
			r.Env = append(r.Env, "SINGULARITYENV_"+entry)
		}
	}
	if c.options.on("nvccli") {
		r.Env = append(r.Env, runtimeVariable+"="+cmp.Or(joinUUIDs(place.GPUs), "void"))
	}

	added := entries[0] + " and the job's variables"
	if len(place.GPUs) > 0 && c.options.last("nv")+c.options.last("nvccli")+c.options.last("rocm") == "" {
		flags = slices.Insert(flags, 0, "--nv")
		added = "--nv, " + added
	}
	r.Remarks = []string{"added " + added + " to " + c.title()}
	if strays || flagStrays {
		r.Remarks = append(r.Remarks, c.otherGPUs())
	}
	if c.Sudo != nil {
		// sudo empties the environment.
		for _, entry := range entries {
			flags = slices.Insert(flags, 0, "--env", entry)
		}
	}
	r.Argv = c.argv(flags)
	return r
}

// CleansEnvironment reports whether a call to Apptainer keeps the job's variables from its container.
func (c Call) CleansEnvironment() bool {
	return c.Engine == Apptainer && slices.ContainsFunc([]string{"cleanenv", "e", "containall", "C", "compat"}, c.options.on)
}

// apptainerFlags are the call's own, but for an --env that names other GPUs, which is given the visible ones.
func (c Call) apptainerFlags(gpus []GPU, visible string) (flags []string, strays bool) {
	for _, o := range c.options {
		named, others := splitApptainerEnv(o)
		if keepsTo(named, gpus) {
			flags = append(flags, o.words...)
			continue
		}
		strays = true
		flags = append(flags, "--env", cudaVariable+"="+visible)
		if others != "" {
			flags = append(flags, "--env", others)
		}
	}
	return flags, strays
}

// splitApptainerEnv takes CUDA_VISIBLE_DEVICES out of an --env, which may list several variables.
func splitApptainerEnv(o option) (named, others string) {
	if o.name != "env" {
		return "", ""
	}
	var gpus, rest []string
	for field := range strings.SplitSeq(o.value, ",") {
		first, begins := strings.CutPrefix(strings.Trim(field, `"`), cudaVariable+"=")
		goesOn := len(gpus) > 0 && !strings.Contains(field, "=")
		if begins || goesOn {
			gpus = append(gpus, first)
		} else {
			rest = append(rest, field)
		}
	}
	return strings.Join(gpus, ","), strings.Join(rest, ",")
}
