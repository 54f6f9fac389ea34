package admit

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/scheduler"
)

// A Gate is an Observer that takes claims, and tells other queues what it waits for. It is not safe for concurrent use.
type Gate struct {
	*Observer
	entry     *ledger.Entry
	published ledger.Queue
	unplanned int // queued jobs that plans do not see
	// drain, clearings and served are from the last plan.
	drain     config.Maybe[scheduler.Drain]
	clearings []scheduler.Clearing
	served    time.Time
	reminders []machine.Reminder
	demand    demand
	missing   missingClaim
	names     []string // of the ledger's files, at the last call of LedgerChanged
}

// NewGate publishes nothing until something waits.
func NewGate(paths config.Paths, settings config.Settings) *Gate {
	return &Gate{Observer: NewObserver(paths, settings)}
}

// Close withdraws what the gate waits for. Its grants stay.
func (g *Gate) Close() { g.withdraw() }

// An Outcome gives each request a grant or a reason.
type Outcome struct {
	Grants []*Grant
	Waits  []scheduler.Wait
	// RetryAfter is above zero when another queue claimed the same room at the same moment. Both then step
	// back, and the pause is random so that they do not meet again. It is also set while a deleted claim is awaited.
	RetryAfter time.Duration
}

// A Sentence is a reason that needs no planner.
type Sentence string

func (s Sentence) String() string { return string(s) }

var errCollided = errors.New("another queue has just claimed the same room")

// Admit plans on the last snapshot observed, and takes the plan's claims. The requests are in order of arrival.
func (g *Gate) Admit(requests []Request) Outcome {
	state := g.state("")
	state.Rivals = g.rivals()
	state.Drain = g.drain
	state.Clearings = g.clearings
	state.Served = g.served
	state.History = g.demand
	state.Waiting = make([]scheduler.Job, len(requests))
	for i := range requests {
		state.Waiting[i] = g.plannerJob(requests[i])
	}
	now := time.Now()
	plan := scheduler.Plan(state, now)
	g.drain = plan.Drain
	g.clearings = plan.Clearings
	g.served = plan.Served
	g.yields.note(plan.Yielded, now)

	outcome := Outcome{Waits: plan.Waits}
	var err error
	for _, start := range plan.Starts {
		i := slices.IndexFunc(requests, func(r Request) bool { return r.ID == start.Job })
		var grant *Grant
		// After one failure the rest wait too, or they would pass a job whose turn it is.
		if err == nil {
			grant, err = g.claim(requests[i], state.Waiting[i].Need, start)
		}
		if err != nil {
			outcome.Waits = append(outcome.Waits, scheduler.Wait{Job: start.Job, Reason: Sentence(err.Error())})
			continue
		}
		outcome.Grants = append(outcome.Grants, grant)
		g.Remember(requests[i])
	}
	if errors.Is(err, errCollided) || errors.Is(err, errClaimMissing) {
		outcome.RetryAfter = time.Millisecond + rand.N(30*time.Millisecond)
	}
	g.publish(plan, g.lineOf(state.Waiting, plan))
	return outcome
}

// claim announces first and reads afterwards. Of two that race, at least one then sees the other.
func (g *Gate) claim(r Request, need scheduler.Need, start scheduler.Start) (*Grant, error) {
	if err := g.checkLimits(time.Now()); err != nil {
		return nil, err
	}
	grant := &Grant{ID: r.ID, Memory: start.Memory, Frugal: !r.Spec.Memory.Whole(), Trial: need.Trial && start.Memory > 0}
	devices := g.devices()
	for _, i := range start.GPUs {
		gpu := devices[i]
		grant.Devices = append(grant.Devices, Device{Index: gpu.Index, Label: gpu.Label(), UUID: gpu.UUID})
	}
	grant.ByUUID = slices.ContainsFunc(grant.Devices, g.numberCanDiffer)
	entry, err := ledger.Announce(g.paths.Ledger, g.claimFor(r, need, grant))
	if err != nil {
		return nil, err
	}
	if err := g.commitIfSafe(entry, need, start); err != nil {
		entry.Release()
		return nil, err
	}
	grant.Claim = entry
	return grant, nil
}

func (g *Gate) commitIfSafe(entry *ledger.Entry, need scheduler.Need, start scheduler.Start) error {
	g.readLedger()
	if g.ledgerErr != nil {
		return g.ledgerErr
	}
	if !scheduler.Fits(g.state(entry.ID()), start, need) {
		return errCollided
	}
	missed, err := g.reader.MissedAClaim()
	if err != nil {
		return err
	}
	if g.missing.holdsUp(missed, time.Now()) {
		return errClaimMissing
	}
	return entry.Commit()
}

func (g *Gate) claimFor(r Request, need scheduler.Need, grant *Grant) ledger.Claim {
	claim := ledger.Claim{
		Queue:       g.queue,
		Job:         r.ID,
		Name:        r.Spec.Name,
		GPUs:        []string{},
		Whole:       grant.Memory == 0 && need.GPUs > 0,
		Memory:      grant.Memory,
		Util:        need.Util,
		UtilAssumed: !r.Spec.Util.Known && !r.LearnedUtil.Known,
		Trial:       grant.Trial,
		TakesTrial:  r.Restartable,
		RAM:         need.RAM,
		CPUs:        need.CPUs,
		Beside:      map[string]config.Bytes{},
		Since:       time.Now(),
	}
	if need.Preemptible {
		claim.Preemptible = &ledger.Preemptible{Grace: need.Grace, Shelter: r.Shelter, Joined: g.outsidersOn(grant.UUIDs())}
	}
	if need.TimeLimit > 0 {
		claim.Deadline = claim.Since.Add(need.TimeLimit)
	}
	for _, device := range grant.Devices {
		claim.GPUs = append(claim.GPUs, device.UUID)
		claim.Beside[device.UUID] = g.watches[device.UUID].account.unexplained
	}
	return claim
}

// LedgerEvery is how often to call LedgerChanged while jobs wait.
const LedgerEvery = 100 * time.Millisecond

// LedgerChanged cheaply tells whether a claim or a closure has come or gone since the last call.
func (g *Gate) LedgerChanged() bool {
	names, _ := g.reader.Names() // the next Observe reports it
	slices.Sort(names)
	changed := !slices.Equal(names, g.names)
	g.names = names
	return changed
}

// Share shrinks a claim on whole GPUs to some of their memory, once the job has shown what it needs.
// It does nothing, and says so, when the GPUs could not offer that much to a job that shares.
func (g *Gate) Share(claimID string, memory config.Bytes) (bool, error) {
	claim := g.book.byID[claimID]
	if claim == nil || memory > g.largest(claim.GPUs, len(claim.GPUs))-g.settings.Admission.Headroom {
		return false, nil
	}
	err := g.Resize(claimID, memory, 0)
	return err == nil, err
}
