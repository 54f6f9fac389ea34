package supervisor

import (
	"context"
	"log"
	"os"
	"time"

	"cotenant/internal/base/proc"
)

// scopeAfter spares short jobs the cost of a scope. No job exhausts the RAM this soon.
const scopeAfter = time.Second

// scoper is login.Scopes.
type scoper interface {
	Possible() bool
	Gather(ctx context.Context, name string, pids func() []int) error
}

// moveToScope gives a running job a systemd scope of its own, where that is possible. Its supervisor stays outside,
// to tell of its end should systemd-oomd kill the scope.
func (h *handle) moveToScope(ctx context.Context) {
	if !h.scopes.Possible() {
		return
	}
	err := h.scopes.Gather(ctx, "cotenant-job-"+stem(h.launch.ID), h.processes)
	if err != nil && ctx.Err() == nil {
		log.Printf("job %d has no systemd scope of its own: %v", h.launch.ID.Job, err)
	}
}

// processes lists the job's PIDs, parents first.
func (h *handle) processes() (pids []int) {
	table := proc.Scan()
	// Read after the scan, so that a supervisor which has gone on to another job is not taken for this one's.
	file, err := os.Open(exitPath(h.paths, h.launch.ID))
	if err != nil {
		return nil
	}
	defer file.Close()
	running := readRecord(file)
	if running.Session == 0 || h.launch.ID.Boot != proc.Boot() {
		return nil
	}
	living, _ := members(table, running.Session, h.paths, os.Getpid())
	for _, p := range living {
		// Podman's containers are below the job too, and have cgroups that they must keep.
		if p.Name != "conmon" && proc.ContainerOf(p.PID).ID == "" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}
