// Package keeper makes the containers that a job starts a part of it.
//
//	runner                 the job                      for each container
//	Attach: puts shims ──▶ calls `docker run`,
//	first on its PATH      and so a shim, which     ──▶ a keeper: finds it by its label, adds it to the claim,
//	                       rewrites the call and        passes signals on, and kills it if the shim or the owner dies.
//	                       runs the real client         It holds the claim until the container has gone
//	Set.Conclude       ◀── the job's last process has gone
//
// Both the shim and the keeper are this program. An engine's containers are not below its client, so a keeper stands for
// one in the job's process tree. It is never killed (see Kill), and has a successor if someone else does that.
package keeper

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/container"
	"cotenant/internal/job/instance"
)

// A Plan is what shims are told of their job, in a variable. A later release may read it, so keys are only added.
type Plan struct {
	Set  Set             `json:"set"`
	GPUs []container.GPU `json:"gpus"`
	// Claim is an ID in the Ledger.
	Claim  string `json:"claim"`
	Ledger string `json:"ledger"`
	// Job is the same for all attempts of a queued job, and empty for others.
	Job string `json:"job,omitzero"`
	// Worker is set under `map`.
	Worker bool `json:"worker,omitzero"`
	// Passed are the entries that were put in the job's environment for calls that no shim sees.
	Passed []string `json:"passed,omitzero"`
	// Owner is the process that the containers end with, if there is one.
	Owner proc.ID `json:"owner,omitzero"`
}

// JobKey is a Plan's Job.
func JobKey(paths config.Paths, id int) string {
	return fmt.Sprintf("%.6x-%d", sha256.Sum256([]byte(paths.State)), id)
}

func readPlan(env job.Words) (plan Plan, found bool) {
	encoded, found := env.Lookup(instance.ContainersVariable)
	if !found {
		return Plan{}, false
	}
	err := json.Unmarshal([]byte(encoded), &plan)
	return plan, err == nil
}

func (p Plan) writeTo(env job.Words) job.Words {
	encoded, _ := json.Marshal(p) // nothing in it can fail to encode
	return env.With(instance.ContainersVariable, string(encoded))
}

func (p Plan) ownerHasGone() bool { return p.Owner.PID != 0 && !p.Owner.Alive() }
