package queue

import (
	"fmt"

	"cotenant/config"
	"cotenant/internal/job"
)

// needed is the least memory that an attempt which ran out of it would have needed.
func (e Ending) needed(last *job.Attempt) config.Bytes {
	return max(last.Peak.Value, e.LastUse+e.OOM.Value.Requested.Value)
}

// undoTrial queues a job again at no cost to it.
func undoTrial(why string) verdict {
	return verdict{state: job.Queued, outcome: "its trial was undone: " + why, setback: job.TrialUndone}
}

func judgeTrialOOM(last *job.Attempt, e Ending) verdict {
	if e.OOM.Value.Ambiguous {
		return undoTrial(describeFailure(e) + "; perhaps out of GPU memory")
	}
	return undoTrial(fmt.Sprintf("it needed more than the %s that was spare", last.Memory))
}

func makeWay(why string) verdict {
	return verdict{state: job.Queued, outcome: "it made way: " + why, setback: job.MadeWay}
}

func preempted(why string) verdict { return makeWay(why).after(job.Preempted) }

func (v verdict) after(setback job.Setback) verdict {
	v.setback = setback
	return v
}
