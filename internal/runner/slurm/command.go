// Package slurm runs jobs on Slurm clusters through Slurm's own commands, and tells the planner how full each is.
//
//	daemon                     Watcher, one for each cluster                 on a node
//	commits a launch; Run  ──▶ sbatch, unless it finds the job there    ──▶  the batch script (batch.bash)
//	Stop                   ──▶ scancel                                       takes the start mark, or leaves
//	Nodes, Summary         ◀── sinfo, squeue                                 runs the command
//	commits the result     ◀── reads the marks, even with Slurm down    ◀──  writes the exit mark
//
// All that is known of an attempt is in its marks (marks.go), so a new daemon only adopts the same launches.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// Slurm's commands give up on a controller by themselves, after about 10 s. This is for those that hang.
const commandTimeout = time.Minute

// A refusal is a controller's no. Any other error says only that a cluster cannot be used now,
// and leaves open whether a command took effect.
type refusal string

func (r refusal) Error() string { return string(r) }

// A client runs Slurm's commands for one cluster.
type client struct {
	config.Cluster
	unknown bool // it has jobs, but no settings
}

func (c client) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = c.environment()
	cmd.Dir = "/"
	cmd.WaitDelay = time.Second
	return cmd
}

// environment is for Slurm's commands. They take options from it, which the daemon may have got from whoever started it.
func (c client) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return fromSlurm(entry) && !text.HasAnyPrefix(entry, "SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_JWT=")
	})
	if c.SlurmConf != "" {
		env = append(env, "SLURM_CONF="+c.SlurmConf)
	}
	return env
}

func fromSlurm(entry string) bool {
	return text.HasAnyPrefix(entry, "SLURM_", "SLURMD_", "SBATCH_", "SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_")
}

func (c client) output(ctx context.Context, program string, args ...string) (string, error) {
	if c.unknown {
		return "", errors.New("it is no longer in the settings")
	}
	// Without its settings, a command would look for them for a minute.
	if _, err := os.Stat(c.SlurmConf); c.SlurmConf != "" && err != nil {
		return "", fmt.Errorf("its slurm_conf cannot be read (%w)", err)
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := c.command(ctx, program, args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	return stdout.String(), explain(ctx, program, err, stderr.String())
}

func explain(ctx context.Context, program string, err error, stderr string) error {
	words := slurmsWords(program, stderr)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%s is not in the daemon's PATH: run `cotenant daemon stop` and `cotenant daemon start` in a shell that has it", program)
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not answer in %s", program, text.Duration(commandTimeout))
	case words == "":
		return fmt.Errorf("%s: %w", program, err)
	case program == "sbatch" && !isTemporary(words):
		return refusal(words)
	default:
		return errors.New(words)
	}
}

func slurmsWords(program, stderr string) string {
	var sentences []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), program+": "), "error: ")
		if line != "" && !slices.Contains(sentences, line) {
			sentences = append(sentences, line)
		}
	}
	return text.Shorten(text.Clean(strings.Join(sentences, "; ")), 500)
}

// isTemporary reports whether a failure to submit says nothing against the job itself.
func isTemporary(words string) bool {
	words = strings.ToLower(words)
	return slices.ContainsFunc([]string{
		"unable to contact", "timed out", "zero bytes", "connection re", "communication", "temporarily", "standby mode",
		"munge", "authentication", "maxsubmit", "grpsubmit", "submissions disabled", "inactive or drain",
	}, func(phrase string) bool { return strings.Contains(words, phrase) })
}
