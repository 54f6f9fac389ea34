package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/job"
	"cotenant/internal/job/script"
	"cotenant/internal/job/worktree"
)

// scriptText gives a file's text with Unix line ends, if it is a script.
func (f commandFile) scriptText(content []byte, lines []tabular.Line, shell string) (text string, isScript bool, err error) {
	if !slices.ContainsFunc(lines, func(line tabular.Line) bool { return script.Marks(withoutLastBackslash(line.Text)) }) {
		return "", false, nil
	}
	if len(content) > int(script.MaxBytes) {
		return "", true, usageErrorf("%s is a script of over %s, which is the limit: split it, or write its repeats as a loop", f.path, script.MaxBytes)
	}
	var out strings.Builder
	for line, err := range tabular.EveryLine(f.path, bytes.NewReader(content)) {
		if err != nil {
			return "", true, err
		}
		out.WriteString(line.Text + "\n")
	}
	// Lines for another shell, such as fish, are not bash's to judge.
	return out.String(), job.ReadsLikeBash(shell) || script.Parses(out.String()), nil
}

// readScript makes a job like base of each command that a script would run. Base's command is the script's arguments.
func (f commandFile) readScript(add *addition, base job.Spec, text string) error {
	name := f.path
	if name == "-" {
		name = "bash"
	}
	result, err := script.Read(text, script.Options{
		Name:      name,
		Args:      base.Command,
		Context:   add.Context,
		Now:       time.Now(),
		AnyOrder:  f.anyOrder,
		AnyGPU:    f.anyGPU,
		Waits:     len(base.Awaited()) > 0,
		OnCluster: base.Cluster != "",
	})
	if refusal, ok := errors.AsType[*script.Error](err); ok {
		return f.refuse(refusal.Line, refusal.Err)
	}
	if err != nil {
		return err
	}
	if base.Snapshot {
		if err := f.checkTrackedWrites(add.Context.Dir, result.Jobs); err != nil {
			return err
		}
	}
	ordered := false
	for _, j := range result.Jobs {
		if err := f.addScriptJob(add, base, j); err != nil {
			return f.refuse(j.Line, err)
		}
		add.Waits = append(add.Waits, j.Waits)
		ordered = ordered || len(j.Waits.After)+len(j.Waits.AfterAny) > 0
	}
	switch {
	case ordered && f.anyOrder:
		add.remark("file commands such as rm and cp keep their place in the script's order")
	case ordered:
		add.remark("the jobs keep the script's order, in which only those started with & run together; --any-order frees them")
	}
	if result.Sleeps {
		add.remark("the script's sleeps are left out, since jobs start when there is room; --not-before delays them")
	}
	if result.Rewritten != "" {
		add.remark(result.Rewritten + " is written again only once the jobs that may read it have ended; " +
			"to run them together, give each a file of its own")
	}
	return nil
}

// checkTrackedWrites refuses a change that the later jobs, each in its own copy of the snapshot, would not see.
func (f commandFile) checkTrackedWrites(dir job.Path, jobs []script.Job) error {
	isTracked := worktree.Tracked(context.Background(), dir)
	for _, j := range jobs[:len(jobs)-1] {
		if j.Overwrites != "" && isTracked(j.Overwrites) {
			return f.refuse(j.Line, errors.New("this changes a tracked file, which with --snapshot the later jobs would still read as it is now: "+
				"write to an untracked file, or join this and the command that reads it with &&"))
		}
	}
	return nil
}

func (f commandFile) addScriptJob(add *addition, spec job.Spec, j script.Job) error {
	spec.Command = j.Command
	spec.Shell = j.Shell
	spec.Bash = j.Shell
	spec.Name = cmp.Or(spec.Name, j.Name)
	if j.FilesOnly {
		spec = withoutGPU(spec)
		spec.RAM = 0
		spec.CPUs = config.Maybe[float64]{}
	}
	if j.GPUs.Known {
		if err := f.pin(add, &spec, j.GPUs.Value); err != nil {
			return err
		}
	}
	return add.prepare(spec)
}

func withoutGPU(spec job.Spec) job.Spec {
	spec.GPUs = 0
	spec.On = nil
	spec.Memory = config.Memory{}
	spec.Util = config.Maybe[float64]{}
	spec.MaxUtil = config.Maybe[float64]{}
	spec.MaxOccupancy = config.Maybe[float64]{}
	return spec
}

// pin makes a command's CUDA_VISIBLE_DEVICES act as --gpus and --on.
func (f commandFile) pin(add *addition, spec *job.Spec, visible string) error {
	if visible == "" || visible == "-1" || spec.GPUs == 0 {
		*spec = withoutGPU(*spec)
		return nil
	}
	gpus, err := config.ParseGPUs(visible)
	if err != nil {
		return fmt.Errorf("CUDA_VISIBLE_DEVICES acts as --on, but %w", err)
	}
	spec.GPUs = max(len(gpus), 1)
	if !f.anyGPU && spec.Cluster == "" {
		spec.On = gpus
		add.remark("CUDA_VISIBLE_DEVICES in the file acts as --on; --any-gpu would ignore it, and let the queue choose")
	}
	return nil
}
