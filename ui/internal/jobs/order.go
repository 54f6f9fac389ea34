package jobs

import (
	"cmp"
	"slices"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/widget"
)

// The columns of the queue, by which it sorts too.
const (
	byTurn = iota
	byID
	byState
	byName
	byGPU
	byMemory
	byPriority
	byTime
	byEnergy
	newsColumn
)

var columns = []canvas.Column{
	byTurn:     {Title: "turn"},
	byID:       {Title: "ID", Right: true},
	byState:    {Title: "STATE", Least: 7},
	byName:     {Title: "NAME", Least: 8},
	byGPU:      {Title: "GPU", Most: 12, Needs: 46},
	byMemory:   {Title: "MEMORY", Right: true, Needs: 56},
	byPriority: {Title: "PRI", Right: true, Needs: 96},
	byTime:     {Title: "TIME", Least: 5, Right: true, Needs: 66},
	byEnergy:   {Title: "ENERGY", Right: true, Needs: 130},
	newsColumn: {Title: "OUTPUT, OR WHY"},
}

// An arrangement says which rows the queues give, and in what order. The zero one is all, by their turn.
type arrangement struct {
	filter   widget.Filter
	sortedBy int
	reversed bool
	now      time.Time
}

// rows makes one of each sweep, with its jobs beneath it when it is unfolded.
func (o *arrangement) rows(queues queue.All) []row {
	var rows []row
	members := map[*queue.Queue]map[int][]row{}
	for _, q := range queues {
		rows, members[q] = o.appendRows(rows, q)
	}
	slices.SortFunc(rows, o.compare)
	for _, q := range queues {
		for _, id := range q.Unfolded {
			rows = o.unfold(rows, row{Job: &api.Job{Sweep: id}, queue: q}, members[q][id])
		}
	}
	return rows
}

// appendRows gives the jobs of each sweep apart, by its id.
func (o *arrangement) appendRows(rows []row, q *queue.Queue) (_ []row, members map[int][]row) {
	listing := &q.Listing
	rows = slices.Grow(rows, len(listing.Jobs)+len(listing.Sweeps))
	members = map[int][]row{}
	for _, sweep := range listing.Sweeps {
		members[sweep.ID] = nil
	}
	for i := range listing.Jobs {
		r := row{Job: &listing.Jobs[i], queue: q}
		_, r.nested = members[r.Sweep]
		if r.nested {
			members[r.Sweep] = append(members[r.Sweep], r)
		} else if r.matches(o.filter) {
			rows = append(rows, r)
		}
	}
	for i := range listing.Sweeps {
		sweep := &listing.Sweeps[i]
		r := sweepRow(q, sweep, members[sweep.ID])
		if !r.matches(o.filter) {
			members[sweep.ID] = slices.DeleteFunc(members[sweep.ID], func(member row) bool { return !member.matches(o.filter) })
			if len(members[sweep.ID]) == 0 {
				continue
			}
		}
		rows = append(rows, r)
	}
	return rows, members
}

func (o *arrangement) unfold(rows []row, sweep row, members []row) []row {
	i := slices.IndexFunc(rows, func(r row) bool { return r.sumsUp(sweep) })
	if i < 0 {
		return rows
	}
	slices.SortFunc(members, o.compare)
	values := newValueColumns(members)
	for k := range members {
		members[k].columns = values
	}
	rows[i].unfolded = true
	return slices.Insert(rows, i+1, members...)
}

func (o *arrangement) compare(a, b row) int {
	order := cmp.Or(o.compareColumn(a.Job, b.Job), cmp.Compare(a.queue.Host, b.queue.Host), a.ID-b.ID)
	if o.reversed {
		return -order
	}
	return order
}

// compareColumn puts the largest of any amount first.
func (o *arrangement) compareColumn(a, b *api.Job) int {
	switch o.sortedBy {
	case byTurn:
		return compareTurns(a, b)
	case byState:
		return cmp.Or(stage(a.State)-stage(b.State), cmp.Compare(a.State, b.State))
	case byName:
		return cmp.Compare(a.Name, b.Name)
	case byGPU:
		return cmp.Or(min(len(b.GPUs), 1)-min(len(a.GPUs), 1), slices.Compare(a.GPUs, b.GPUs))
	case byMemory:
		return cmp.Compare(b.Memory.Or(b.UsedMemory.Value), a.Memory.Or(a.UsedMemory.Value))
	case byPriority:
		return cmp.Compare(b.Priority, a.Priority)
	case byTime:
		return cmp.Compare(elapsed(b, o.now).Value, elapsed(a, o.now).Value)
	case byEnergy:
		return cmp.Compare(b.Energy.Value, a.Energy.Value)
	}
	return 0
}

func compareTurns(a, b *api.Job) int {
	switch {
	case a.State.Ended() && b.State.Ended():
		return b.EndedAt.Value.Compare(a.EndedAt.Value)
	case a.State == b.State && a.State.Waiting():
		return cmp.Compare(b.Priority, a.Priority)
	}
	return stage(a.State) - stage(b.State)
}

func stage(state job.State) int {
	switch state {
	case job.Running:
		return 0
	case job.Queued:
		return 1
	case job.Held:
		return 2
	}
	return 3
}

// A Wait is why a job or a sweep has not started.
type Wait struct {
	ID, Name, Reason string
}

// Waits are those of the next few queued jobs and sweeps, by their turn.
func Waits(queues queue.All, most int) (waits []Wait) {
	var all arrangement
	for _, r := range all.rows(queues) {
		if len(waits) == most {
			break
		}
		if r.has(job.Queued) && r.Reason != "" && !r.nested && !r.outOfDate() {
			waits = append(waits, Wait{r.id(), r.Name, r.Reason})
		}
	}
	return waits
}
