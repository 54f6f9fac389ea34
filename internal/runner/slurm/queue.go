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

// Job ids collide between clusters and are reused, so a run is known by the token in its comment.
const commentPrefix = "cotenant:"

// A record is what the controller knows of one run.
type record struct {
	id, state string
	status    syscall.WaitStatus
	reason    string
}

func (r record) pending() bool { return r.state == "PENDING" }

func (r record) ended() bool {
	return slices.Contains([]string{
		"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "DEADLINE", "REVOKED",
	}, r.state)
}

func (r record) code() config.Maybe[int] {
	switch {
	case r.state != "COMPLETED" && r.state != "FAILED":
		return config.Maybe[int]{}
	case r.status.Signaled():
		return config.Known(128 + int(r.status.Signal()))
	}
	return config.Known(r.status.ExitStatus())
}

// records lists this user's runs by token. The controller forgets one some minutes after its end.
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
			records[token] = append(records[token], record{fields[0], fields[1], syscall.WaitStatus(number(fields[2])), fields[4]})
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
