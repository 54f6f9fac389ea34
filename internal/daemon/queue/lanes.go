package queue

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// A Lane holds the queued jobs that ask for the same, in order of arrival. If its first few cannot start, neither
// can the rest, so a plan costs no more with 50,000 jobs than with 50.
type Lane struct {
	Jobs []*job.Job
}

// Asks is what the jobs of a lane ask for, whatever their kind.
type Asks struct {
	gpus, priority, sweep, stops      int
	memory                            config.Memory
	ram, raised, needed               config.Bytes
	util, maxUtil, maxOccupancy, cpus config.Maybe[float64]
	timeLimit                         time.Duration
	on, cluster                       string
	restartable, preemptible          bool
}

// Asks is the same for lanes that differ only in their kind.
func (l *Lane) Asks() Asks { return keyOf(l.Jobs[0]).asks }

type laneKey struct {
	asks Asks
	kind string // only where like jobs decide what it needs
}

func keyOf(j *job.Job) laneKey {
	s := &j.Spec
	var key laneKey
	key.asks = Asks{
		gpus: s.GPUs, priority: s.Priority, sweep: j.Sweep, memory: s.Memory, ram: s.RAM, raised: j.RaisedClaim,
		util: s.Util, maxUtil: s.MaxUtil, maxOccupancy: s.MaxOccupancy, cpus: s.CPUs, timeLimit: s.TimeLimit,
		on: strings.Join(s.On, ","), cluster: s.Cluster, preemptible: s.Preemptible,
	}
	if Learns(s) {
		key.kind = j.Kind.Memory
	}
	if s.Memory.Auto {
		key.asks.restartable = s.Restartable()
		key.asks.stops, key.asks.needed = j.GaveWay()
	}
	return key
}

// Learns reports whether a job shares its GPUs by a claim or a utilisation that is learned from like jobs.
func Learns(s *job.Spec) bool { return s.Memory.Auto || !s.Memory.Whole() && !s.Util.Known }

// Lanes lists them by priority, and then by the arrival of their first jobs. The list lasts until the next commit.
func (q *Queue) Lanes() []*Lane {
	// Each job with --mem auto can have a lane of its own, and the last order is quick to sort again.
	if q.lanesMoved {
		q.laneOrder = slices.DeleteFunc(q.laneOrder, func(lane *Lane) bool { return lane.Jobs == nil })
		slices.SortFunc(q.laneOrder, func(a, b *Lane) int {
			return cmp.Or(cmp.Compare(b.Jobs[0].Spec.Priority, a.Jobs[0].Spec.Priority), byTurn(a.Jobs[0], b.Jobs[0]))
		})
		q.lanesMoved = false
	}
	return q.laneOrder
}

// LaneOf returns a queued job's lane.
func (q *Queue) LaneOf(j *job.Job) *Lane { return q.lanes[keyOf(j)] }

func (q *Queue) moveInLanes(c Change) {
	queued := func(j *job.Job) bool { return j != nil && j.State == job.Queued }
	q.lanesMoved = q.lanesMoved || queued(c.Before) || queued(c.After)
	if queued(c.Before) {
		key := keyOf(c.Before)
		lane := q.lanes[key]
		i, _ := slices.BinarySearchFunc(lane.Jobs, c.Before, byTurn)
		switch {
		case queued(c.After) && c.After.Turn == c.Before.Turn && keyOf(c.After) == key:
			lane.Jobs[i] = c.After
			return
		case len(lane.Jobs) == 1:
			lane.Jobs = nil
			delete(q.lanes, key)
		case i == 0:
			lane.Jobs[0] = nil
			lane.Jobs = lane.Jobs[1:]
		default:
			lane.Jobs = slices.Delete(lane.Jobs, i, i+1)
		}
	}
	if queued(c.After) {
		key := keyOf(c.After)
		if q.lanes[key] == nil {
			q.lanes[key] = &Lane{}
			q.laneOrder = append(q.laneOrder, q.lanes[key])
		}
		lane := q.lanes[key]
		i, _ := slices.BinarySearchFunc(lane.Jobs, c.After, byTurn)
		lane.Jobs = slices.Insert(lane.Jobs, i, c.After)
	}
}
