package daemon

import (
	"context"
	"math"
	"reflect"
	"time"

	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/study/forecast"
)

// Jobs that are only asked about are numbered from here, as is their sweep, so they come after all real ones.
const firstImagined = math.MaxInt / 2

// prospect forecasts the queue with a submission added to a copy of it.
func (s *service) prospect(ctx context.Context, enquiry api.Enquiry) (api.Prospect, error) {
	submission := enquiry.Submission
	if n := len(submission.Specs); n == 0 || n > api.MostEnquired || n != len(enquiry.Kinds) || !submission.WaitsAreInOrder() {
		return api.Prospect{}, api.UsageErrorf("an enquiry holds from 1 to %d jobs with their kinds, which wait only for earlier ones", api.MostEnquired)
	}
	asked := imagineJobs(enquiry, s.d.now())
	s.readSettings(ctx)
	s.awaitCurrentPlan(ctx)
	paused := false
	queued := 0
	state, err := onLoop(s, func(d *daemon) (forecast.State, error) {
		if d.settings.err != nil {
			return forecast.State{}, d.settings.err
		}
		paused = d.queue.Paused()
		queued = d.queue.Count(job.Queued)
		s.forecaster.takeSamples(d.queue)
		state := forecastState(d)
		state.Samples = s.forecaster.samples
		return state, addImagined(&state, d, asked)
	})
	if err != nil {
		return api.Prospect{}, err
	}
	if sweep := submission.Sweep; sweep != nil {
		state.Sweeps[firstImagined] = forecast.Pace{Limit: sweep.Limit, Stagger: sweep.Stagger}
	}
	state.BarEnds = readBarEnds(s.d.options.Paths, state.Unfinished, state.Now)
	prospect := forecast.Prospect(state, asked, enquiry.Takes)
	prospect.Paused = paused
	prospect.Queued = queued
	prospect.GPUs = len(state.Machine.State.Nodes[0].GPUs)
	return prospect, nil
}

// awaitCurrentPlan has an idle daemon take hold of the driver, and a busy one finish with the last change.
func (s *service) awaitCurrentPlan(ctx context.Context) {
	s.awaitPlan(ctx, waitForDriver, func(d *daemon) bool {
		d.readings.wanted = true
		if !d.readings.current {
			d.askForPlan()
		}
		return true
	})
}

func imagineJobs(enquiry api.Enquiry, now time.Time) []*job.Job {
	submission := enquiry.Submission
	jobs := make([]*job.Job, len(submission.Specs))
	for i, spec := range submission.Specs {
		id := firstImagined + i
		j := &job.Job{ID: id, Turn: id, Spec: spec, Kind: enquiry.Kinds[i], State: job.Queued, ReadyAt: now}
		if submission.Sweep != nil {
			j.Sweep = firstImagined
		}
		if len(submission.Waits) > 0 {
			j.Spec.After = queue.WithPlaces(spec.After, submission.Waits[i].After, firstImagined)
			j.Spec.AfterAny = queue.WithPlaces(spec.AfterAny, submission.Waits[i].AfterAny, firstImagined)
		}
		jobs[i] = j
	}
	return jobs
}

// addImagined refuses what a submission would. In a queue that starts nothing, the jobs get no lane.
func addImagined(state *forecast.State, d *daemon, jobs []*job.Job) error {
	var lanes []forecast.Lane
	for _, j := range jobs {
		j.Spec = j.Spec.WithDefaultMemory(d.settings.Queue.DefaultMem)
		need := d.gate.Need(d.estimates.request(j, false))
		if len(lanes) > 0 {
			last := &lanes[len(lanes)-1]
			if last.Jobs[0].Spec.Priority == j.Spec.Priority && reflect.DeepEqual(last.Need, need) {
				last.Jobs = append(last.Jobs, j)
				continue
			}
		}
		if err := d.refuse(j.Spec); err != nil {
			return err
		}
		lanes = append(lanes, forecast.Lane{Need: need, Jobs: []*job.Job{j}})
	}
	state.Unfinished = append(state.Unfinished, jobs...)
	if d.startsJobs() {
		state.Lanes = append(state.Lanes, lanes...)
	}
	return nil
}
