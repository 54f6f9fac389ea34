package slurm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"cotenant/config"
)

// Job ids collide between clusters and are reused, so an attempt is known by the token in its comment.
const commentPrefix = "cotenant:"

// A record is what the controller knows of one attempt.
type record struct {
	id, state string
	// status is the batch script's, as a shell gives it.
	status int
	reason string
}

func (r record) pending() bool { return r.state == "PENDING" }

func (r record) ended() bool {
	return slices.Contains([]string{
		"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "DEADLINE", "REVOKED",
	}, r.state)
}

// code is known only where Slurm's state and the status agree, so that nothing but COMPLETED is ever a success.
func (r record) code() config.Maybe[int] {
	completed := r.state == "COMPLETED" && r.status == 0
	failed := r.state == "FAILED" && r.status != 0
	if !completed && !failed {
		return config.Maybe[int]{}
	}
	return config.Known(r.status)
}

// parseExitCode reads squeue's exit_code. That is STATUS:SIGNAL from Slurm 23.02 on, and a raw wait status before.
func parseExitCode(field string) int {
	status, signal, isPair := strings.Cut(field, ":")
	raw := syscall.WaitStatus(number(field))
	switch {
	case isPair && number(signal) != 0:
		return 128 + number(signal)
	case isPair:
		return number(status)
	case raw.Signaled():
		return 128 + int(raw.Signal())
	}
	return raw.ExitStatus()
}

// records lists this user's attempts by token. The controller forgets one some minutes after its end.
func (c client) records(ctx context.Context) (map[string][]record, error) {
	out, err := c.output(ctx, "squeue", "--noheader", "--all", "--states=all", "--user="+strconv.Itoa(os.Getuid()),
		"--Format=JobID:|,State:|,exit_code:|,Comment:|,Reason:")
	return parseRecords(out), err
}

func parseRecords(out string) map[string][]record {
	records := map[string][]record{}
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 5)
		if len(fields) < 5 || !isNumber(fields[0]) {
			continue
		}
		if token, ours := strings.CutPrefix(fields[3], commentPrefix); ours {
			records[token] = append(records[token], record{fields[0], fields[1], parseExitCode(fields[2]), fields[4]})
		}
	}
	return records
}

// cancel ends a job at once. With ask, its batch script is told to stop the command as the job wishes.
func (c client) cancel(ctx context.Context, id string, ask bool) error {
	args := []string{id}
	if ask {
		args = []string{"--batch", "--signal=USR1", id}
	}
	if _, err := c.output(ctx, "scancel", args...); err != nil {
		return fmt.Errorf("stop Slurm job %s: %w", id, err)
	}
	return nil
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// number gives 0 for what is no count, such as N/A.
func number(s string) int {
	n, _ := strconv.ParseUint(strings.TrimSpace(s), 10, 31)
	return int(n)
}
