package foreground

import (
	"errors"
	"os"
	"slices"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/monitor"
)

// findEnclosing gives the claim of the job that this process is a part of, if it is.
func findEnclosing(paths config.Paths, c job.Context) config.Maybe[ledger.Claim] {
	list, insideJob := c.Env.Lookup("COTENANT_GPU_UUIDS")
	if !insideJob {
		return config.Maybe[ledger.Claim]{}
	}
	given := slices.Sorted(strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }))
	contents, _ := ledger.NewReader(paths.Ledger).Read() // Await reports it
	for p, found := proc.Find(os.Getpid()); found && p.PID > 1; p, found = proc.Find(p.Parent) {
		for _, claim := range contents.Claims {
			if claim.PID == p.PID && claim.UID == os.Geteuid() && slices.Equal(claim.GPUs, given) {
				return config.Known(claim)
			}
		}
	}
	return config.Maybe[ledger.Claim]{}
}

// Borrow divides the claim of the job that this process runs in, if there is one, into parts that fit the spec.
// Without them, the job would wait for the GPUs that it has itself.
func (a *Admitter) Borrow() (parts []*Claim, err error) {
	claim, inside := a.enclosing.Get()
	switch {
	case inside && a.Spec.GPUs == 0:
		return []*Claim{a.newClaim(&admit.Grant{})}, nil
	case len(claim.GPUs) == 0:
		return nil, nil
	case len(claim.GPUs) < a.Spec.GPUs || (!claim.Whole && claim.Memory < a.Spec.Memory.Bytes):
		return nil, errors.New("this runs inside a job whose own claim is too small for a worker, and could keep every worker waiting: give that job --gpus 0")
	}
	snapshot := monitor.Read()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gpus = snapshot.GPUs
	a.meter.Observe(snapshot)
	var devices []admit.Device
	for _, gpu := range a.allowedGPUs() {
		if slices.Contains(claim.GPUs, gpu.UUID) {
			devices = append(devices, admit.Device{Index: gpu.Index, Label: gpu.Label(), UUID: gpu.UUID})
		}
	}
	// Where the enclosing job was given UUIDs, indices are not safe.
	byUUID := strings.Contains(a.Context.Getenv("CUDA_VISIBLE_DEVICES"), "-")
	for group := range slices.Chunk(devices, a.Spec.GPUs) {
		if len(group) == a.Spec.GPUs {
			parts = append(parts, a.newClaim(&admit.Grant{Devices: group, Memory: claim.Memory, ByUUID: byUUID}))
		}
	}
	return parts, nil
}
