package slurm

import (
	"cmp"
	_ "embed" // for the batch script
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

//go:embed batch.bash
var batchBody string

// With -p, bash takes no options or start-up files from the environment.
const batchHead = `#!/bin/bash -p
cotenant_marks=%s
cotenant_signal=%s
cotenant_grace=%.3f
cotenant_limit=%s
cotenant_wrappers=%s
cotenant_relays=%s
cotenant_filters=%s
cotenant_helpers=%s
cotenant_run() {
	cotenant_load_environment
	umask %04o
	cd -- %s || exit 127
	%s
	cotenant_exec %s
}
`

// batchScript runs an order. It needs only bash, so cotenant need not be installed on the nodes.
func batchScript(m marks, order runner.Order, attempt int) string {
	limit := ""
	if order.TimeLimit > 0 {
		limit = fmt.Sprintf("%.3f", order.TimeLimit.Seconds())
	}
	head := fmt.Sprintf(batchHead,
		quote(string(m)),
		cmp.Or(order.StopSignal, "SIGTERM"),
		order.Grace.Seconds(),
		limit,
		quote(strings.Join(runner.Wrappers, " ")),
		quote(strings.Join(runner.Relays, " ")),
		quote(strings.Join(job.Filters, " ")),
		quote(strings.Join(job.Helpers, " ")),
		order.Context.Umask,
		quote(string(order.Context.Dir)),
		copyOutput(order, attempt),
		text.Command(order.Argv))
	return head + batchBody
}

func copyOutput(order runner.Order, attempt int) string {
	if order.Output == "" {
		return ""
	}
	file := quote(string(order.Output))
	steps := []string{"command -p mkdir -p " + quote(filepath.Dir(string(order.Output)))}
	if attempt == 1 {
		steps = append(steps, ": >"+file)
	}
	// tee outlasts the TERM that Slurm sends to every process.
	steps = append(steps, `exec > >(trap '' TERM; exec "$(command -pv tee)" -a `+file+") 2>&1")
	return strings.Join(steps, "; ")
}

func quote(word string) string { return text.Command([]string{word}) }

// splitEnvironment says how a job's variables reach it. The batch script loads them from a file, because sbatch's own
// --export-file is missing in Slurm 23.11, and has no effect in some releases of 26.05.
//
// The job also inherits what sbatch runs with. So the file first unsets that, and it carries the variables that no
// shell can name, such as exported functions.
func splitEnvironment(ofJob, ofSbatch job.Words) (file string, forSbatch job.Words) {
	var unset, export job.Words
	for _, entry := range ofSbatch {
		name, _, _ := strings.Cut(entry, "=")
		if !syntax.ValidName(name) || describesNode(name) {
			continue
		}
		forSbatch = append(forSbatch, entry)
		if !text.HasAnyPrefix(name, "SLURM_CONF") { // Slurm's commands in the job need it too
			unset = append(unset, name)
		}
	}
	for _, entry := range ofJob {
		name, _, _ := strings.Cut(entry, "=")
		if syntax.ValidName(name) {
			export = append(export, entry)
		} else {
			forSbatch = append(forSbatch, entry)
		}
	}
	// Bash complains of those that are its own and read-only, such as UID, and goes on.
	file = fmt.Sprintf("unset -v -- %s 2>/dev/null\nexport -- %s &>/dev/null\ntrue\n", text.Command(unset), text.Command(export))
	return file, forSbatch
}

// describesNode tells the variables that Slurm sets on the node, and that would be wrong if they came from this machine.
func describesNode(name string) bool {
	return slices.Contains([]string{"HOSTNAME", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}, name)
}

// jobsEnvironment leaves out what describes this machine, or a Slurm job from within which the job was added.
func jobsEnvironment(submitted job.Words, id runner.ID, asked allocation) job.Words {
	portable := slices.DeleteFunc(slices.Clone(submitted), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return fromSlurm(entry) || describesNode(name)
	})
	return runner.Environment(portable, runner.Place{ID: id, SharesGPU: asked.shards > 0, NoGPU: asked.shards == 0 && asked.gpus == 0})
}
