package slurm

import (
	"cmp"
	"context"
	_ "embed" // for the batch script
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/runner/supervisor"
)

//go:embed batch.bash
var batchBody string

// batchScript runs an order. It needs only bash, so cotenant need not be installed on the nodes.
// With -p, bash takes no options or start-up files from the job's environment.
func batchScript(m marks, order supervisor.Order, attempt int) string {
	quote := func(word string) string { return text.Command([]string{word}) }
	limit := ""
	if order.TimeLimit > 0 {
		limit = fmt.Sprintf("%.3f", order.TimeLimit.Seconds())
	}
	copyOutput := ""
	if output := quote(string(order.Output)); order.Output != "" {
		if attempt == 1 {
			copyOutput = ": >" + output + "; "
		}
		copyOutput = fmt.Sprintf("\tcommand -p mkdir -p %s; %sexec > >(trap '' TERM %s; command -p tee -a %s) 2>&1\n",
			quote(filepath.Dir(string(order.Output))), copyOutput, order.StopSignal, output)
	}
	return fmt.Sprintf("#!/bin/bash -p\ncotenant_marks=%s cotenant_signal=%s cotenant_grace=%.3f cotenant_limit=%s\n"+
		"cotenant_run() {\n\tumask %04o\n\tcd -- %s || exit 127\n%s\tcotenant_exec %s\n}\n%s",
		quote(string(m)), cmp.Or(order.StopSignal, "SIGTERM"), order.Grace.Seconds(), limit,
		order.Context.Umask, quote(string(order.Context.Dir)), copyOutput, text.Command(order.Argv), batchBody)
}

// jobsEnvironment leaves out what describes a Slurm job from within which the job was added.
func jobsEnvironment(env job.Words, id runner.ID, r request) job.Words {
	place := runner.Place{ID: id, SharesGPU: r.shards > 0, NoGPU: r.shards == 0 && r.gpus == 0}
	return slices.DeleteFunc(runner.Environment(env, place), fromSlurm)
}

func (c client) sbatchArguments(j *Job, order supervisor.Order, r request, log, environment string) []string {
	// In a path with a backslash, Slurm replaces no % patterns.
	pattern := strings.ReplaceAll(log, "%", "%%")
	if strings.Contains(log, `\`) {
		pattern = strings.ReplaceAll(log, `\`, `\\`)
	}
	args := []string{
		"--parsable", "--no-requeue", "--nodes=1", "--ntasks=1", "--job-name=" + text.Clean(j.Name), "--comment=" + commentPrefix + j.Run.Token,
		"--chdir=" + string(order.Context.Dir), "--output=" + pattern, "--open-mode=append", "--export-file=" + environment,
	}
	add := func(wanted bool, format string, value any) {
		if wanted {
			args = append(args, fmt.Sprintf(format, value))
		}
	}
	add(r.gpus > 0, "--gres=gpu:%d", r.gpus)
	add(r.shards > 0, "--gres=shard:%d", r.shards)
	add(r.cpus > 0, "--cpus-per-task=%d", r.cpus)
	add(r.ram > 0, "--mem=%dM", int64((r.ram+config.MiB-1)/config.MiB))
	add(order.TimeLimit > 0, "--time=%.0f", math.Ceil(order.TimeLimit.Minutes()))
	add(c.Partition != "", "--partition=%s", c.Partition)
	add(c.Account != "", "--account=%s", c.Account)
	// These are how users of sbatch choose what we have no flag for.
	for _, option := range []string{"qos", "constraint", "reservation", "account"} {
		value := order.Context.Getenv("SBATCH_" + strings.ToUpper(option))
		add(value != "", "--"+option+"=%s", value)
	}
	return args
}

// errSubmitting means that the sbatch of an earlier daemon has yet to end.
var errSubmitting = errors.New("an earlier sbatch is still waiting for the controller")

// submit hands a job to Slurm, unless its marks show that it has been.
func (c client) submit(ctx context.Context, paths config.Paths, j *Job, r request) error {
	m, log := marksOf(paths, j.Run), j.Run.Log(paths)
	if err := errors.Join(os.MkdirAll(string(m), 0o700), os.MkdirAll(filepath.Dir(log), 0o700)); err != nil {
		return err
	}
	// sbatch writes the id, and shares the lock, so both hold if the daemon dies in the middle.
	receipt, err := os.OpenFile(m.path(submitted), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer receipt.Close()
	if errors.Is(syscall.Flock(int(receipt.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return errSubmitting
	}
	if m.slurmID() != "" {
		return nil
	}
	order, err := j.Order()
	if err != nil {
		return refusal(err.Error())
	}
	// Files, not pipes, which a killed daemon would leave half written.
	script, environment := m.path("script"), m.path("environment")
	defer os.Remove(environment)
	if err := errors.Join(
		os.WriteFile(script, []byte(batchScript(m, order, j.Run.Attempt)), 0o600),
		os.WriteFile(environment, []byte(strings.Join(jobsEnvironment(order.Context.Env, j.Run, r), "\x00")+"\x00"), 0o600),
	); err != nil {
		return err
	}
	complaints, err := os.Create(m.path("complaints"))
	if err != nil {
		return err
	}
	defer complaints.Close()

	// A daemon that is stopping lets sbatch finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
	defer cancel()
	cmd := c.command(ctx, "sbatch", append(c.sbatchArguments(j, order, r, log, environment), script)...)
	cmd.Stdout, cmd.Stderr = receipt, complaints
	err = cmd.Run()
	words, _ := os.ReadFile(complaints.Name())
	err = explain(ctx, "sbatch", err, string(words))
	if refused, is := errors.AsType[refusal](err); is {
		return "Slurm refused it: " + refused
	}
	return err
}

// adopt records the id of a job that the controller took without sbatch hearing of it.
func (m marks) adopt(id string) { _ = os.WriteFile(m.path(submitted), []byte(id+"\n"), 0o600) }
