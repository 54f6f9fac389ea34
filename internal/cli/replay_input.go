package cli

import (
	"errors"
	"fmt"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/tabular"
	"cotenant/internal/job/api"
	"cotenant/internal/study/replay"
	"cotenant/monitor"
)

func (f *replayFlags) machines(settings config.Settings) ([]replay.Machine, error) {
	var memory config.Bytes
	if f.gpuMemory != "" {
		var err error
		memory, err = config.ParseBytes(f.gpuMemory)
		if err != nil {
			return nil, usageErrorf("--gpu-memory: %w", err)
		}
	}
	if f.gpus > 0 {
		return replay.Workstation(f.gpus, memory), nil
	}
	if f.nodes == "" {
		snapshot := monitor.Read()
		machines := replay.ThisMachine(snapshot, func(gpu monitor.GPU) bool { return admit.Allowed(gpu, settings.Queue) })
		if len(machines[0].GPUs) == 0 {
			return nil, errors.New("no GPU of this machine can be read: give --nodes FILE, or --gpus N --gpu-memory SIZE")
		}
		return machines, nil
	}
	table, err := tabular.Read(f.nodes)
	if err != nil {
		return nil, fmt.Errorf("--nodes: %w", err)
	}
	machines, remarks, err := replay.ReadMachines(table, memory)
	for _, said := range remarks {
		remark("%s", said)
	}
	return machines, err
}

func (f *replayFlags) trace(settings config.Settings) (*replay.Trace, error) {
	read := f.jobsFile
	if f.history {
		read = f.pastJobs
	}
	trace, err := read(settings.Admission.AssumedUtil)
	if err != nil {
		return nil, err
	}
	for _, said := range trace.Remarks {
		remark("%s", said)
	}
	return trace, nil
}

func (f *replayFlags) jobsFile(assumedUtil float64) (*replay.Trace, error) {
	table, err := tabular.Read(f.jobs)
	if err != nil {
		return nil, fmt.Errorf("--jobs: %w", err)
	}
	return replay.ReadJobs(table, assumedUtil)
}

func (f *replayFlags) pastJobs(assumedUtil float64) (*replay.Trace, error) {
	since, err := pastFlag("since", f.since)
	if err != nil {
		return nil, err
	}
	queue, err := openQueue()
	if err != nil {
		return nil, err
	}
	listing, err := queue.List(f.Context(), api.Query{EndedSince: since, Detail: true})
	if err != nil {
		return nil, err
	}
	return replay.FromHistory(listing.Jobs, assumedUtil)
}
