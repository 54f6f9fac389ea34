package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/runner/memcap"
)

const (
	noLimit config.Bytes = math.MaxInt64 / 2
	// The driver takes up to this much for each process outside any call that allocates. More means that calls go round the cap.
	mostUnseen = config.GiB
	// A failure that follows a refusal this soon is put down to it. With a message about memory, it may come later.
	failsWithin, failsAloudWithin = 10 * time.Second, 2 * time.Minute
)

// A Preload is what puts a job's processes under a cap. The zero one does not.
type Preload struct {
	Library string
	Counter memcap.Address
}

// A Cap keeps one attempt to its claim. Its Tracker keeps it current. The zero Cap is none, and any other must be closed.
type Cap struct {
	// Record is replaced as more is known.
	Record job.Cap

	counter *memcap.Counter
	reading memcap.Reading
	// processes is the most that have used CUDA at once.
	processes int
	// unseen is what the driver reports beyond the count, and takes away from the limit. lastGap is one snapshot's figure for it.
	unseen, lastGap config.Bytes
	unseenAtRefusal config.Bytes
	// granted is the most that a call was promised, which it may not have taken yet.
	granted config.Bytes
	// awaited is the claim for which others are making way, or 0.
	awaited config.Bytes
	// waits is set while a call has no answer, and undecidedAt is when the ledger or the driver last could give none.
	waits       bool
	undecidedAt time.Time
}

// NewCap makes the cap for a job that wants one. If it cannot, the Record says why.
func NewCap(spec *job.Spec, grant *admit.Grant) Cap {
	why := spec.WhyNoCap()
	if why != "" {
		return Cap{Record: job.Cap{Off: why}}
	}
	options := memcap.Options{UUIDs: grant.UUIDs(), Limit: limitFor(grant.Memory, 0)}
	if spec.Cap.Value && !spec.Memory.Auto {
		options.Shown = spec.Memory.Bytes
		if spec.Memory.Percent > 0 {
			options.Shown = grant.Memory
		}
	}
	counter, err := memcap.Create(options)
	if err != nil {
		return Cap{Record: job.Cap{Off: err.Error()}}
	}
	return Cap{Record: job.Cap{Counter: string(counter.Address()), Shown: options.Shown}, counter: counter}
}

// OpenCap takes up the cap that an earlier daemon made.
func OpenCap(record job.Cap) Cap {
	if record.Counter == "" {
		return Cap{Record: record}
	}
	counter, err := memcap.Open(memcap.Address(record.Counter))
	// One that is gone has most likely gone with its job.
	if err != nil && !errors.Is(err, memcap.ErrGone) {
		record.Off = err.Error()
	}
	return Cap{Record: record, counter: counter}
}

// Watch has notify called, on another goroutine, whenever a call begins to wait, until the context ends or the cap is closed.
func (c *Cap) Watch(ctx context.Context, notify func()) {
	counter := c.counter
	if counter == nil {
		return
	}
	go counter.Watch(ctx, func() {
		if len(counter.Pending()) > 0 {
			notify()
		}
	})
}

// Close leaves the Record.
func (c *Cap) Close() {
	if c.counter != nil {
		c.counter.Close()
		c.counter = nil
	}
}

// Drop closes the cap of a job that starts without the library.
func (c *Cap) Drop(why error) {
	c.Close()
	c.Record = job.Cap{Off: why.Error()}
}

// InForce reports whether the job has been seen to allocate through the cap, and in no other way.
func (c *Cap) InForce() bool { return c.counter != nil && c.reading.Joined && c.Record.Off == "" }

// Granted is the most memory that the job has been promised at its own request.
func (c *Cap) Granted() config.Bytes { return c.granted }

// Awaited is the claim for which others are making way, or 0.
func (c *Cap) Awaited() config.Bytes { return c.awaited }

// Waits reports whether a call has yet to be answered, which takes a newer snapshot: see AskAgainAfter.
func (c *Cap) Waits() bool { return c.waits }

// observe lays the count over what the driver has reported, so that the larger of the two stands.
func (c *Cap) observe(usage *admit.Usage) {
	if c.counter == nil {
		if c.Record.Counter != "" && c.Record.Off == "" && usage.Now.Value > 0 {
			c.Record.Off = "its counter was lost when the daemon died"
		}
		return
	}
	before := c.reading
	c.reading = c.counter.Read()
	c.processes = max(c.processes, len(c.reading.PIDs), 1)
	c.noteUnseen(usage.Now.Value, before.Used)
	if usage.Now.Known {
		usage.Now.Value = max(usage.Now.Value, c.reading.Used)
	}
	if c.reading.Peak > usage.Peak.Value {
		usage.Peak = config.Known(c.reading.Peak)
	}
	c.Record.Off = whyOff(c.reading, usage.Peak.Value, c.processes)
	c.Record.Refusals = c.reading.Refusals
	c.Record.Lapses = c.reading.Lapses
}

// noteUnseen takes the driver's figure, which is from some time between the last two counts. The job may have held more then
// than at either, so a gap is believed only if it lasts, or if the count has never been that high.
func (c *Cap) noteUnseen(reported, countBefore config.Bytes) {
	gap := max(0, reported-max(countBefore, c.reading.Used))
	c.unseen = max(min(gap, c.lastGap), reported-c.reading.Peak)
	c.lastGap = gap
}

func whyOff(reading memcap.Reading, peak config.Bytes, processes int) string {
	uncounted := peak - reading.Peak
	switch {
	case reading.Problem != 0:
		return reading.Problem.String()
	case !reading.Joined && peak > 0:
		return "its GPU memory does not come through the cap's library, as in a container or after LD_PRELOAD is replaced"
	case uncounted > mostUnseen*config.Bytes(processes):
		return fmt.Sprintf("%s of its GPU memory, perhaps managed memory, went round the cap, which holds only the rest", uncounted)
	}
	return ""
}

// limitFor is the count at which a job has filled a claim, which is 0 for whole GPUs.
func limitFor(claim, unseen config.Bytes) config.Bytes {
	if claim == 0 {
		return noLimit
	}
	return claim - unseen
}

// A Refusal is a call that the cap refused: its Size, and the memory that the job would have had with it.
type Refusal struct{ Size, Need config.Bytes }

func (r Refusal) String() string {
	return fmt.Sprintf("the cap refused it %s more, since there was no room for %s", r.Size, r.Need)
}

// FatalRefusal gives the refusal that a job which has failed did not get over. aloud says that its last words were about memory.
func (c *Cap) FatalRefusal(failedAt time.Time, aloud bool) (Refusal, bool) {
	if c.counter == nil {
		return Refusal{}, false
	}
	within := failsWithin
	if aloud {
		within = failsAloudWithin
	}
	reading := c.counter.Read()
	last := reading.LastRefusal
	fatal := reading.Refusals > 0 && !last.Recovered && failedAt.Sub(last.At) <= within
	return Refusal{Size: last.Size, Need: last.Need + c.unseenAtRefusal}, fatal
}
