package why

import (
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/monitor"
)

const (
	// The driver's averages change about this often, and its SM figures need over 100 ms.
	sampleInterval = 200 * time.Millisecond
	// The watching is cut short, down to shortestWatch, so that the answer comes within 3 s when a cold driver delays the first sample.
	watchSpan     = 2*time.Second + sampleInterval/2
	shortestWatch = time.Second
	watchDeadline = 2500 * time.Millisecond
	// With fewer samples, the findings that rest on averages cannot be made.
	enoughSamples = 4
)

func (q Question) now() (Answer, error) {
	window := history.Window(q.Paths, q.Asked)
	watched := q.watch(window)
	view := watched.last
	focus, err := q.focusNow(view)
	if err != nil {
		return Answer{}, err
	}
	diagnosis := window.Findings(q.Settings).Narrow(focus)
	a := newAnswer(view.Time)
	a.Remarks = diagnosis.Remarks
	for _, finding := range diagnosis.Findings {
		a.Findings = append(a.Findings, Finding{Finding: finding})
	}
	if watched.samples < enoughSamples && view.Error == "" {
		a.remark("The driver was slow, and gave only " + text.Count(watched.samples, "sample") + " in time, so findings may be missing. The dashboard watches for longer.")
	}
	if focus.Waiting {
		return a, nil
	}
	a.AllClear = "Nothing was wrong in the " + text.Duration(view.Time.Sub(watched.began)) + " that it was watched."
	for _, gpu := range view.GPUs {
		switch {
		case !slices.Contains(focus.Labels, gpu.Label()):
		case gpu.Fault == monitor.Waking:
			a.AllClear = "No fault was found, but not every GPU answered."
		case gpu.Error == "" && !gpu.Partitioned:
			a.addGPU(history.GPUOf(&gpu))
		}
	}
	return a, nil
}

type watching struct {
	began   time.Time
	last    machine.View
	samples int
}

// watch fills the window.
func (q Question) watch(window *diagnose.Window) watching {
	source := monitor.OpenPromptly(sampleInterval)
	defer source.Close()
	observer := admit.NewObserver(q.Paths, q.Settings)

	var w watching
	take := func(snapshot monitor.Snapshot) {
		w.last = observer.Observe(snapshot)
		w.samples++
		window.Add(w.last)
	}
	take(<-source.Snapshots())
	w.began = w.last.Time
	left := max(time.Until(q.Asked.Add(watchDeadline)), shortestWatch)
	over := time.After(min(watchSpan, left))
	for {
		select {
		case snapshot := <-source.Snapshots():
			take(snapshot)
		case <-over:
			return w
		}
	}
}

func (q Question) focusNow(view machine.View) (diagnose.Focus, error) {
	all := make([]namedGPU, len(view.GPUs))
	for i, gpu := range view.GPUs {
		all[i] = namedGPU{gpu.Label(), gpu.UUID}
	}
	chosen, err := q.chosenOf(all)
	if err != nil {
		return diagnose.Focus{}, err
	}
	j := q.Job.Value
	focus := diagnose.Focus{JobID: j.ID, Waiting: j.State == job.Queued, Idle: len(q.GPUs) > 0 && !q.Job.Known}
	for _, gpu := range view.GPUs {
		if !slices.Contains(chosen, gpu.Label()) {
			continue
		}
		pids := q.processesOn(gpu)
		focus.PIDs = append(focus.PIDs, pids...)
		if !q.aboutWork() || len(pids) > 0 || q.Job.Known && matters(gpu, j, view.Waiters) {
			focus.Labels = append(focus.Labels, gpu.Label())
			focus.Idle = focus.Idle && len(gpu.Processes) == 0
		}
	}
	if len(focus.Labels) > 0 || view.Error != "" {
		return focus, nil
	}
	if q.PID != 0 {
		return focus, fmt.Errorf("neither PID %d nor any process below it uses %s: `cotenant status` lists those that do", q.PID, q.scope())
	}
	if q.Job.Known && !q.jobDescribed() {
		return focus, fmt.Errorf("no job %d runs on %s, and %w", j.ID, q.scope(), api.ErrNoDaemon)
	}
	return focus, nil
}

// processesOn lists the GPU's processes that belong to the job, or are the process that was asked about or below it.
func (q Question) processesOn(gpu machine.GPU) []int {
	var pids []int
	for _, p := range gpu.Processes {
		below := slices.ContainsFunc(p.Ancestors, func(a monitor.Ancestor) bool { return a.PID == q.PID })
		ofPID := q.PID != 0 && (p.PID == q.PID || below)
		ofJob := q.Job.Known && p.JobID == config.Known(q.Job.Value.ID)
		if ofPID || ofJob {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// matters reports whether a GPU bears on a job that has no process there.
func matters(gpu machine.GPU, j api.Job, waiters []machine.Waiter) bool {
	if slices.ContainsFunc(gpu.Claims, func(c machine.Claim) bool { return c.JobID == config.Known(j.ID) }) {
		return true
	}
	if j.State == job.Running {
		// A GPU that was lost under a job no longer shows it.
		return gpu.Error != "" && slices.Contains(j.GPUs, gpu.Index)
	}
	return j.State == job.Queued && mayServe(gpu, j, waiters)
}

func mayServe(gpu machine.GPU, j api.Job, waiters []machine.Waiter) bool {
	for _, waiter := range waiters {
		if waiter.JobID == config.Known(j.ID) && len(waiter.On) > 0 {
			return slices.Contains(waiter.On, gpu.UUID)
		}
	}
	return j.GPUCount > 0
}
