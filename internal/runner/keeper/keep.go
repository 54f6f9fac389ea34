package keeper

import (
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
)

const (
	tick = 100 * time.Millisecond
	// While nothing happens, as during a pull, the engine is asked less and less often.
	longestPause = time.Second
	// mostFailures is how often an engine may fail to answer before /proc alone is believed.
	mostFailures = 3
	// logTime is how long an ended container's last lines get to arrive.
	logTime = 5 * time.Second
)

// A keeper is the state of the process. One goroutine owns it.
type keeper struct {
	assignment
	client                      proc.ID
	clientEnded, left, shimGone bool
	// signal has yet to be passed on. stopped is set once any has come, and killing for good.
	signal           syscall.Signal
	stopped, killing bool

	id   string
	last state
	// hasRun stays set when the container has been deleted.
	hasRun bool
	// first is the container's first process, if it can be seen from here.
	first    proc.ID
	entry    *ledger.Entry
	failures int
	endLogs  func()
	end      ending
}

func keep() {
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
	signals := make(chan os.Signal, 8)
	proc.CatchSignals(signals)
	signal.Notify(signals, killOrder)
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTOU)
	holdOnlyClaim()
	k := &keeper{endLogs: func() {}}
	fromShim := json.NewDecoder(os.Stdin)
	if fromShim.Decode(&k.assignment) != nil {
		return
	}
	revokeWill := k.leaveWill()
	k.follow(readMessages(fromShim), signals)
	k.finish()
	revokeWill()
	_ = json.NewEncoder(os.Stdout).Encode(k.end) // the shim may have gone
}

// follow returns when the client and the container have both gone.
func (k *keeper) follow(messages <-chan message, signals <-chan os.Signal) {
	ticks := time.Tick(tick)
	var pause time.Duration
	var nextLook time.Time
	for {
		before := k.orders()
		select {
		case m, open := <-messages:
			k.take(m, open)
			if !open {
				messages = nil
			}
		case received := <-signals:
			k.order(received.(syscall.Signal))
		case <-ticks:
			k.upkeep()
		}
		if k.orders() != before {
			pause = 0
		} else if time.Now().Before(nextLook) || k.runsUndisturbed() {
			continue
		}
		if k.advance() {
			return
		}
		pause = min(pause+tick, longestPause)
		nextLook = time.Now().Add(pause)
	}
}

// orders are what a change of calls for a look at once.
func (k *keeper) orders() [3]bool { return [3]bool{k.signal != 0, k.killing, k.clientEnded} }

// runsUndisturbed spares the engine any call while the container simply runs.
func (k *keeper) runsUndisturbed() bool { return k.signal == 0 && !k.killing && k.first.Alive() }

func (k *keeper) take(m message, open bool) {
	switch {
	case !open:
		k.shimGone = true
		if !k.left {
			k.order(killOrder)
		}
	case m.Client.PID != 0:
		k.client = m.Client
	case m.Signal != 0:
		k.order(m.Signal)
	default:
		k.clientEnded = m.ClientEnded
		k.left = m.Left
	}
}

func (k *keeper) order(received syscall.Signal) {
	k.stopped = true
	if received == killOrder {
		k.killing = true
	} else {
		k.signal = received
	}
}

func (k *keeper) upkeep() {
	if k.Plan.ownerHasGone() {
		k.order(killOrder)
	}
	k.publish()
}

// publish adds the container to the claim, and keeps it there. What fails is tried again at the next tick.
func (k *keeper) publish() {
	switch {
	case k.entry != nil:
		_ = k.entry.Restore()
	case k.id != "":
		k.entry, _ = ledger.AddContainer(k.Plan.Ledger, k.Plan.Claim, k.id)
	}
}

// advance looks at the container, and does to it what is due. It reports whether all is over.
func (k *keeper) advance() (over bool) {
	// Before the look, because a client may start its container at any moment until it ends.
	clientGone := k.clientEnded || (k.shimGone && !k.client.Alive())
	err := k.look()
	if err != nil {
		return k.advanceWithoutEngine() && clientGone
	}
	k.failures = 0
	if !k.last.lives() {
		k.stopClient()
		return clientGone
	}
	k.end.Outlived = k.end.Outlived || clientGone
	k.passOnSignal()
	if k.killing {
		_, _ = k.Engine.call("kill", k.id) // tried again at the next look
	}
	return false
}

// advanceWithoutEngine reports whether the container has gone, as far as /proc shows.
func (k *keeper) advanceWithoutEngine() (gone bool) {
	k.failures++
	if k.id == "" {
		k.stopClient()
		return k.failures >= mostFailures
	}
	living := proc.Scan().InContainers([]string{k.id})
	if k.killing {
		_ = k.client.Signal(syscall.SIGKILL)
		for _, p := range living {
			_ = p.Signal(syscall.SIGKILL) // refused unless they are this user's
		}
	}
	return len(living) == 0 && k.failures >= mostFailures
}

// look finds the container, adds it to the claim, and reads its state.
func (k *keeper) look() (err error) {
	if k.id == "" {
		k.id, err = k.Engine.find("label=" + runLabel + "=" + k.Run)
	}
	if k.id == "" {
		return err
	}
	k.publish()
	found, err := k.Engine.look(k.id)
	if err != nil {
		return err
	}
	if k.Detached && k.Whole && found.hasRun() && !k.hasRun {
		k.endLogs = k.startLogs("--follow")
	}
	k.last = found
	k.hasRun = k.hasRun || found.hasRun()
	if proc.ContainerOf(found.State.PID).ID == k.id {
		first, _ := proc.Find(found.State.PID)
		k.first = first.ID
	}
	return nil
}

// stopClient ends a client that was asked to stop before it had a container, as during a pull. One under sudo cannot be
// signalled, so its container is killed when it comes.
func (k *keeper) stopClient() {
	if k.signal != 0 && !k.hasRun {
		k.end.StoppedEarly = k.signal
		k.killing = true
	}
	k.signal = 0
	if k.killing {
		_ = k.client.Signal(syscall.SIGKILL)
	}
}

func (k *keeper) passOnSignal() {
	if k.signal == 0 {
		return
	}
	sent := k.signal
	if k.wouldIgnore(sent) {
		sent = syscall.SIGKILL
	}
	// It is tried again at the next look, because under `run` no kill follows a signal.
	_, err := k.Engine.call("kill", "--signal", strconv.Itoa(int(sent)), k.id)
	if err == nil {
		k.signal = 0
	}
}

// wouldIgnore reports whether the first process would die of a signal anywhere else. The kernel shields a container's PID 1.
func (k *keeper) wouldIgnore(sent syscall.Signal) bool {
	if !k.first.Alive() || k.first.Handles(sent) {
		return false
	}
	// An init such as tini waits for signals without a handler, which does not show.
	program := filepath.Base(k.first.Args()[0])
	isNoInit := strings.HasPrefix(program, "python") || slices.Contains([]string{"sh", "bash"}, program)
	return isNoInit || len(proc.Scan().Descendants(k.first.PID)) == 0
}

// startLogs copies a detached container's output to the job's. Its result waits for the end of that.
func (k *keeper) startLogs(flags ...string) (wait func()) {
	ctx, cancel := context.WithCancel(context.Background())
	logs := k.Engine.command(ctx, slices.Concat([]string{"logs"}, flags, []string{k.id})...)
	logs.Stdout = os.Stderr
	logs.Stderr = os.Stderr
	go func() {
		defer cancel()
		_ = logs.Run() // a container may keep no log
	}()
	return func() {
		defer cancel()
		select {
		case <-ctx.Done():
		case <-time.After(logTime):
		}
	}
}

func (k *keeper) finish() {
	k.endLogs()
	k.end.Name = k.last.Name
	k.end.Status = k.last.State.ExitCode
	if !k.last.hasRun() || k.last.lives() {
		k.end.Unknown = true
		k.end.Status = engineFailure
	}
	if k.left {
		k.recordEnd()
	}
	// The engine may yet act on a dead client's request to start one.
	abandoned := k.killing && !k.last.hasRun()
	if k.last.ID != "" && (k.Remove || abandoned) {
		_, _ = k.Engine.call("rm", "--force", "--volumes", k.id) // the engine may be doing so itself
	}
	if k.entry != nil {
		k.entry.Release()
	}
}

func (k *keeper) recordEnd() {
	if k.stopped {
		// Its work was cut short, even if it left in good order.
		k.Plan.Set.recordEnd(k.Run, ending{Name: k.end.Name, Status: 128 + int(syscall.SIGTERM)})
		return
	}
	isNews := k.Plan.Set.recordEnd(k.Run, k.end)
	if isNews && k.end.Status != 0 && !k.end.Unknown {
		k.startLogs("--tail", "100")()
	}
}
