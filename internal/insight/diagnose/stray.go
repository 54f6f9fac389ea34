package diagnose

import (
	"fmt"
	"slices"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
)

func (d *Diagnosis) wrongGPU(g *device, view *machine.View) {
	if len(g.all) < 2 {
		return
	}
	// A job's process can outlast its claim by one sample.
	before := g.all[len(g.all)-2]
	strays := filter(g.tenants, func(t *tenant) bool { return t.strays() && t.Visible && t.strayedOn(before.GPU) })
	if len(strays) == 0 {
		return
	}
	describe := func(t *tenant) string { return describeStray(*t, view) }
	d.add(Finding{
		Kind: WrongGPU, Severity: Critical, Place: g.place,
		Short:   "used by a stray job",
		Summary: fmt.Sprintf("%s is used without a claim by %s.", g.name, list(strays, describe)),
		Advice:  "Its code probably sets CUDA_VISIBLE_DEVICES. Remove that, number its GPUs from 0, and choose a card with --on.",
	}, strays...)
}

// strays reports whether it runs under a claim that is not on its GPU.
func (t *tenant) strays() bool { return t.ClaimID != "" && t.claim == nil }

func (t *tenant) strayedOn(gpu *machine.GPU) bool {
	present := slices.ContainsFunc(gpu.Processes, func(p machine.Process) bool { return p.PID == t.PID })
	return present && claimOn(gpu, string(t.ClaimID)) == nil
}

// describeStray names it after its claim, which is on other GPUs.
func describeStray(t tenant, view *machine.View) string {
	var given []string
	for i := range view.GPUs {
		claim := claimOn(&view.GPUs[i], string(t.ClaimID))
		if claim != nil {
			t.claim = claim
			given = append(given, view.GPUs[i].Label())
		}
	}
	if len(given) == 0 {
		return t.String() + ", which was given no GPU"
	}
	return t.String() + ", which was given GPU " + text.List(given)
}
