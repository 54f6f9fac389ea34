package cli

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
	whyInterval = 200 * time.Millisecond
	// The watching is cut short, down to whyLeastWatch, so that the answer comes within 3 s when a cold driver delays the first sample.
	whyWatch      = 2 * time.Second
	whyLeastWatch = time.Second
	whyDeadline   = 2500 * time.Millisecond
	// With fewer samples, the findings that rest on averages cannot be made.
	whySamples = 4
)

func (q question) now() (answer, error) {
	window := history.Window(q.paths, q.asked)
	first, view, samples := q.watch(window)
	focus, err := q.focusOn(view)
	if err != nil {
		return answer{}, err
	}
	a := newAnswer(view.Time)
	d := window.Findings(q.settings).Narrow(focus)
	for _, finding := range d.Findings {
		a.Findings = append(a.Findings, timedFinding{Finding: finding})
	}
	a.Remarks = d.Remarks
	if samples < whySamples && view.Error == "" {
		a.remark("The driver was slow, and gave only " + text.Count(samples, "sample") + " in time, so findings may be missing. The dashboard watches for longer.")
	}
	if focus.Waiting {
		return a, nil
	}
	a.allClear = "Nothing was wrong in the " + text.Duration(view.Time.Sub(first)) + " that it was watched."
	for _, gpu := range view.GPUs {
		if slices.Contains(focus.Labels, gpu.Label()) && gpu.Error == "" && !gpu.Partitioned {
			a.GPUs = append(a.GPUs, gpuThen(history.GPUOf(&gpu)))
		}
	}
	return a, nil
}

// watch fills the window, and returns when it began, the last view and the number of views.
func (q question) watch(window *diagnose.Window) (first time.Time, view machine.View, samples int) {
	source := monitor.Open(whyInterval)
	defer source.Close()
	observer := admit.NewObserver(q.paths, q.settings)
	var over <-chan time.Time
	for {
		select {
		case snapshot := <-source.Snapshots():
			view = observer.Observe(snapshot)
			window.Add(view)
			if samples++; samples == 1 {
				first = view.Time
				left := max(time.Until(q.asked.Add(whyDeadline)), whyLeastWatch)
				over = time.After(min(whyWatch+whyInterval/2, left))
			}
		case <-over:
			return first, view, samples
		}
	}
}

func (q question) focusOn(view machine.View) (diagnose.Focus, error) {
	all := make([]namedGPU, len(view.GPUs))
	for i, gpu := range view.GPUs {
		all[i] = namedGPU{gpu.Label(), gpu.UUID}
	}
	chosen, err := q.choose(all)
	if err != nil {
		return diagnose.Focus{}, err
	}
	j := q.job.Value
	focus := diagnose.Focus{JobID: j.ID, Waiting: j.State == job.Queued, Idle: len(q.gpus) > 0 && !q.job.Known}
	for _, gpu := range view.GPUs {
		if !slices.Contains(chosen, gpu.Label()) {
			continue
		}
		pids := q.processesOn(gpu)
		focus.PIDs = append(focus.PIDs, pids...)
		claimed := slices.ContainsFunc(gpu.Claims, func(c machine.Claim) bool { return c.JobID == config.Known(j.ID) })
		// A GPU that was lost under a job no longer shows it.
		lost := j.State == job.Running && gpu.Error != "" && slices.Contains(j.GPUs, gpu.Index)
		if !q.job.Known && q.pid == 0 || len(pids) > 0 || claimed || lost || focus.Waiting && mayServe(gpu, j, view.Waiters) {
			focus.Labels = append(focus.Labels, gpu.Label())
			focus.Idle = focus.Idle && len(gpu.Processes) == 0
		}
	}
	switch {
	case len(focus.Labels) > 0 || view.Error != "":
	case q.pid != 0:
		return focus, fmt.Errorf("neither PID %d nor any process below it uses %s: `cotenant status` lists those that do", q.pid, q.scope())
	case q.job.Known && j.State == "":
		return focus, fmt.Errorf("no job %d runs on %s, and %w", j.ID, q.scope(), api.ErrNoDaemon)
	}
	return focus, nil
}

func (q question) scope() string {
	if len(q.gpus) > 0 {
		return "GPU " + text.List(q.gpus)
	}
	return "a GPU"
}

// processesOn lists the GPU's processes that belong to the job, or are the process that was asked about or below it.
func (q question) processesOn(gpu machine.GPU) (pids []int) {
	for _, p := range gpu.Processes {
		below := slices.ContainsFunc(p.Ancestors, func(a monitor.Ancestor) bool { return a.PID == q.pid })
		if q.pid != 0 && (p.PID == q.pid || below) || q.job.Known && p.JobID == config.Known(q.job.Value.ID) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func mayServe(gpu machine.GPU, j api.Job, waiters []machine.Waiter) bool {
	for _, waiter := range waiters {
		if waiter.JobID == config.Known(j.ID) && len(waiter.On) > 0 {
			return slices.Contains(waiter.On, gpu.UUID)
		}
	}
	return j.GPUCount > 0
}
