package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"cotenant/config"
)

// A job is imbalanced when its least busy GPU has at most this share of the work of its busiest, and is this many points behind.
const (
	imbalanceRatio  = 0.6
	imbalancePoints = 30
)

// launchers start one process for each GPU of a single job.
var launchers = []string{"torchrun", "pt_elastic", "accelerate", "deepspeed", "mpirun", "mpiexec", "prterun"}

// A part is the work of one job on one GPU.
type part struct {
	gpu     *device
	tenants []*tenant
	util    float64
}

// A jobKey is a claim, or the PID of an outsider or of its launcher.
type jobKey struct {
	claimID string
	pid     int
}

func (d *Diagnosis) imbalanced(gpus []*device, idleMemory config.Bytes) {
	for _, parts := range jobsOn(gpus, idleMemory) {
		byUtil := func(a, b part) int { return cmp.Compare(a.util, b.util) }
		least := slices.MinFunc(parts, byUtil)
		most := slices.MaxFunc(parts, byUtil)
		if least.util > imbalanceRatio*most.util || most.util-least.util < imbalancePoints {
			continue
		}
		advice := "The others wait for the busiest. Split the batches or the layers evenly, or ask for fewer GPUs."
		switch {
		case len(least.tenants) == 0:
			advice = "It has no process on " + least.gpu.name + ". Start one for each GPU, as torchrun does, or ask for fewer with --gpus."
		case least.gpu.recent.average(util).value()-least.util >= imbalancePoints:
			advice = "It shares " + least.gpu.name + " with other work, which holds all of its GPUs back. Give it whole GPUs."
		}
		d.add(Finding{
			Kind: Imbalanced, Severity: Warning, Place: least.gpu.place, Advice: advice,
			Short: fmt.Sprintf("uneven: %.0f%% against %.0f%%", least.util, most.util),
			Summary: fmt.Sprintf("Of the %d GPUs of %s, %s works for it %.0f%% of the time, and %s only %.0f%%.",
				len(parts), most.tenants[0], most.gpu.name, most.util, least.gpu.name, least.util),
		}, slices.Concat(least.tenants, most.tenants)...)
	}
}

// jobsOn gives each job's parts, leaving out those that have not been measured.
func jobsOn(gpus []*device, idleMemory config.Bytes) (jobs [][]part) {
	index := map[jobKey]int{}
	partOf := func(key jobKey, g *device) *part {
		i, ok := index[key]
		if !ok {
			i = len(jobs)
			index[key] = i
			jobs = append(jobs, nil)
		}
		n := len(jobs[i])
		if n == 0 || jobs[i][n-1].gpu != g {
			jobs[i] = append(jobs[i], part{gpu: g})
		}
		return &jobs[i][len(jobs[i])-1]
	}
	for _, g := range gpus {
		for _, claim := range unusedClaims(g.GPU) {
			partOf(jobKey{claimID: claim.ID}, g)
		}
		for _, t := range g.tenants {
			// Frameworks open a small context on GPUs that they never use.
			bystander := t.claim == nil && t.util.value() == 0 && t.Memory.Value < idleMemory
			if computes(t.Process) && !bystander && !t.strays() && t.util.n >= enoughSamples {
				p := partOf(t.job(), g)
				p.tenants = append(p.tenants, t)
				p.util += t.util.value()
			}
		}
	}
	return jobs
}

func (t *tenant) job() jobKey {
	switch {
	case t.claim != nil:
		return jobKey{claimID: t.claim.ID}
	case len(t.Ancestors) > 0 && slices.Contains(launchers, t.Ancestors[0].Name):
		return jobKey{pid: t.Ancestors[0].PID}
	}
	return jobKey{pid: t.PID}
}
