package slurm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/runner"
)

func (c client) sbatchArguments(launch runner.Launch, order runner.Order, r allocation, log string) []string {
	// In a path with a backslash, Slurm replaces no % patterns.
	pattern := strings.ReplaceAll(log, "%", "%%")
	if strings.Contains(log, `\`) {
		pattern = strings.ReplaceAll(log, `\`, `\\`)
	}
	args := []string{
		"--parsable", "--no-requeue", "--nodes=1", "--ntasks=1", "--job-name=" + text.Clean(launch.Spec.Name), "--comment=" + commentPrefix + launch.ID.Token,
		"--chdir=" + string(order.Context.Dir), "--output=" + pattern, "--open-mode=append", "--export=ALL",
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

// A badOrder is the error of a launch's Order. Like a refusal, it ends the attempt.
type badOrder struct{ error }

func (b badOrder) Unwrap() error { return b.error }

// errSubmitting means that the sbatch of an earlier daemon has yet to end.
var errSubmitting = errors.New("an earlier sbatch is still waiting for the controller")

// submit hands a job to Slurm, unless its marks show that it has been.
func (c client) submit(ctx context.Context, paths config.Paths, launch runner.Launch, r allocation) error {
	m := marksOf(paths, launch.ID)
	log := launch.ID.Log(paths)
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
	order, err := launch.Order()
	if err != nil {
		return badOrder{err}
	}
	environment, forSbatch := splitEnvironment(jobsEnvironment(order.Context.Env, launch.ID, r), c.environment())
	// Files, not pipes, which a killed daemon would leave half written.
	script := m.path("script")
	err = errors.Join(
		os.WriteFile(script, []byte(batchScript(m, order, launch.ID.Attempt)), 0o600),
		os.WriteFile(m.path("environment"), []byte(environment), 0o600),
	)
	if err != nil {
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
	cmd := c.command(ctx, "sbatch", append(c.sbatchArguments(launch, order, r, log), script)...)
	cmd.Env = forSbatch
	cmd.Stdout = receipt
	cmd.Stderr = complaints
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
