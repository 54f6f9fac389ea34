package report

import (
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// Setbacks count a job's attempts that a want of GPU memory ended.
type Setbacks struct {
	TrialsUndone int `json:"trials_undone"`
	MadeWay      int `json:"made_way"`
	Overran      int `json:"overran"`
	OutOfMemory  int `json:"out_of_memory"`
	// GivenUp is the time of the attempts of the first two kinds.
	GivenUp float64 `json:"given_up_seconds"`
}

func setbacksOf(attempts []api.Attempt) (s Setbacks) {
	for _, attempt := range attempts {
		ran := secondsBetween(attempt.StartedAt, attempt.EndedAt.Value)
		switch attempt.Setback {
		case job.TrialUndone:
			s.TrialsUndone++
			s.GivenUp += ran
		case job.MadeWay:
			s.MadeWay++
			s.GivenUp += ran
		case job.Overran:
			s.Overran++
		case job.OutOfMemory:
			s.OutOfMemory++
		}
	}
	return s
}

// GPUSizes gives the memory of each GPU in the history, by UUID.
func (r Report) GPUSizes() map[string]config.Bytes {
	sizes := map[string]config.Bytes{}
	for _, record := range r.records {
		for _, gpu := range record.GPUs {
			sizes[gpu.UUID] = max(sizes[gpu.UUID], gpu.MemoryTotal)
		}
	}
	return sizes
}

// SetSoonerWithAuto takes the answer of a replay, which the caller makes.
func (r *Report) SetSoonerWithAuto(sooner config.Maybe[time.Duration]) {
	r.SoonerWithAuto = config.Maybe[float64]{Value: sooner.Value.Seconds(), Known: sooner.Known}
}

// saySharing tells what sharing cost, even where the jobs succeeded in the end, and what more of it would have saved.
func (r Report) saySharing(s *Section) {
	var all Setbacks
	for _, j := range r.Jobs {
		all.TrialsUndone += j.TrialsUndone
		all.MadeWay += j.MadeWay
		all.GivenUp += j.GivenUp
	}
	var stops []string
	if all.TrialsUndone > 0 {
		stops = append(stops, text.Count(all.TrialsUndone, "trial")+" undone")
	}
	if all.MadeWay > 0 {
		stops = append(stops, text.Count(all.MadeWay, "stop")+" to let an earlier job grow")
	}
	if len(stops) > 0 {
		stopped := where(r.Jobs, func(j Job) bool { return j.TrialsUndone+j.MadeWay > 0 })
		s.sayf("Sharing cost %s of work, in %s: %s.", seconds(config.Known(all.GivenUp)), text.List(stops), describe(stopped))
	}
	ranOut := where(r.Jobs, func(j Job) bool { return j.OutOfMemory > 0 })
	if len(ranOut) > 0 {
		s.sayf("Out of GPU memory at least once: %s.", describe(ranOut))
	}
	overran := where(r.Jobs, func(j Job) bool { return j.Overran > 0 })
	if len(overran) > 0 {
		s.sayf("Stopped for taking a neighbour's memory: %s.", describe(overran))
	}
	if r.SoonerWithAuto.Known {
		const advice = "Jobs waited beside mostly idle GPUs. In a replay with --mem auto, they ended %s sooner: " +
			"`cotenant config set queue.default_mem auto` makes that the default."
		s.sayf(advice, seconds(r.SoonerWithAuto))
	}
}
