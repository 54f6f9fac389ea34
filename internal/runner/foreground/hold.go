package foreground

import (
	"os"
	"os/exec"
	"slices"
	"strings"

	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/runner/supervisor"
)

// A Hold is a claim that this process keeps for a child or a client. It must be left or released.
type Hold struct {
	admitter *Admitter
	grant    *admit.Grant // without a Claim when it is borrowed

	learns bool
	// These are guarded by the admitter's lock.
	usage    admit.Usage
	recorded learn.Observation
	shared   bool
}

// Devices are its GPUs.
func (h *Hold) Devices() []admit.Device { return h.grant.Devices }

// UUIDs are those of its GPUs.
func (h *Hold) UUIDs() (uuids []string) {
	for _, device := range h.grant.Devices {
		uuids = append(uuids, device.UUID)
	}
	return uuids
}

// Where is "GPU 0", "GPUs 0 and 1" or "no GPU".
func (h *Hold) Where() string {
	var labels []string
	for _, device := range h.grant.Devices {
		labels = append(labels, device.Label)
	}
	switch len(labels) {
	case 0:
		return "no GPU"
	case 1:
		return "GPU " + labels[0]
	}
	return "GPUs " + text.List(labels)
}

// Borrowed reports whether it is a part of the claim of the job that this process runs in.
func (h *Hold) Borrowed() bool { return h.grant.Claim == nil }

// File keeps the claim alive in whoever inherits it. It is nil when the hold is borrowed, and valid until Keep.
func (h *Hold) File() *os.File {
	if h.Borrowed() {
		return nil
	}
	return h.grant.Claim.File()
}

// Command finds the spec's program, so that a typing mistake shows before any wait. Its error is a supervisor.LaunchError.
func Command(spec job.Spec, c job.Context) (*exec.Cmd, error) {
	assignments, argv := spec.Argv(c)
	c.Env = slices.Concat(c.Env, assignments)
	return supervisor.Command(argv, c)
}

// Env adds the variables that put a process on the hold's GPUs.
func (h *Hold) Env(base job.Words) job.Words {
	env := h.grant.Env(base)
	// Where the enclosing job was given UUIDs, indices are not safe.
	if h.Borrowed() && strings.Contains(h.admitter.Context.Getenv("CUDA_VISIBLE_DEVICES"), "-") {
		env = env.With("CUDA_VISIBLE_DEVICES", strings.Join(h.UUIDs(), ","))
	}
	return env
}

// Keep gives the claim to the processes at or below pid, and keeps it in the ledger.
// With learn, what they use becomes the lesson for like jobs.
func (h *Hold) Keep(pid int, learn bool) {
	if h.Borrowed() {
		return
	}
	_ = h.grant.Claim.SetPID(pid) // without it the claim counts in full, on top of what is used
	h.admitter.mu.Lock()
	defer h.admitter.mu.Unlock()
	h.learns, h.admitter.holds[h] = learn, true
}

// measure follows a snapshot. The first of a kind has its GPUs to itself only until its use has settled.
func (h *Hold) measure() {
	a, id := h.admitter, h.grant.Claim.ID()
	if usage := a.meter.Usage(id); usage.Peak.Known {
		h.usage = usage
	}
	if !h.learns || !h.usage.Settled || !h.usage.Peak.Known {
		return
	}
	if !h.recorded.Complete || h.usage.Peak.Value > h.recorded.Peak {
		h.record(true)
	}
	if a.Spec.Memory.Auto && h.grant.Memory == 0 && !h.shared {
		h.shared = true
		if lesson, known := a.book.Recall(a.kind); known {
			_, _ = a.meter.Share(id, lesson.Claim) // else it keeps the whole, which is safe
		}
	}
}

func (h *Hold) record(complete bool) {
	h.recorded = learn.Observation{Peak: h.usage.Peak.Value, Util: h.usage.Util, Complete: complete}
	if err := h.admitter.book.Record(h.admitter.kind, h.recorded); err != nil && h.admitter.Spec.Memory.Auto {
		h.learns = false
		go h.admitter.remark("cannot remember what it used, for --mem auto: " + err.Error())
	}
}

// Leave lets go of this process's copy. The claim ends now, or else with the last process that inherited its File.
func (h *Hold) Leave(succeeded bool) {
	if h.Borrowed() {
		return
	}
	a := h.admitter
	a.mu.Lock()
	delete(a.holds, h)
	if h.learns && h.usage.Peak.Known {
		h.record(succeeded || h.recorded.Complete)
	}
	a.mu.Unlock()
	h.grant.Claim.Close()
	// Reading removes an entry that nobody holds, which is what waiters look out for.
	_, _ = ledger.NewReader(a.paths.Ledger).Read()
}

// Release ends the claim, whoever has inherited it.
func (h *Hold) Release() {
	if !h.Borrowed() {
		h.grant.Claim.Release()
		h.Leave(false)
	}
}
