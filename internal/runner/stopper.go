package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/runner/keeper"
)

const (
	// While nothing changes, the processes are looked at less and less often.
	shortestLook = 10 * time.Millisecond
	longestLook  = 500 * time.Millisecond
	// mostNoted bounds the memory that a fork bomb can take.
	mostNoted = 1000
)

// Wrappers are the programs that run another, and do not pass signals on.
var Wrappers = []string{"sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "fish", "csh", "tcsh", "time", "flock", "xargs"}

// Relays are the programs whose `run` holds back a command's output until that has ended. Signalled, they lose it, or cut its grace short.
var Relays = []string{"conda", "mamba", "micromamba"}

// A Stopper ends a job's processes in waves. The first is the main process, with what it runs through wrappers.
// Each next wave is whatever is uppermost once the last has gone, so a program is never robbed of a helper while
// it writes its checkpoint. At the end of the grace period all are killed.
type Stopper struct {
	main     int // 0 once it has ended
	signal   syscall.Signal
	grace    time.Duration
	signalAt time.Time

	pause     time.Duration
	signalled map[proc.ID]bool
	// passedOver are the relays that end when their command has.
	passedOver map[int]bool
	rescue     outputRescue
	// leftOver were signalled after the main process had ended.
	leftOver []proc.Process
	killed   []proc.Process
}

// NewStopper sends its first signal at a time, which may be now.
func NewStopper(main int, signal syscall.Signal, grace time.Duration, at time.Time) *Stopper {
	return &Stopper{main: main, signal: signal, grace: grace, signalAt: at, signalled: map[proc.ID]bool{}, passedOver: map[int]bool{}}
}

// Advance sends the signals that are due to the job's living processes, which are listed parents first.
// It says when to call it again.
func (s *Stopper) Advance(living []proc.Process, now time.Time) (wait time.Duration) {
	if !slices.ContainsFunc(living, func(p proc.Process) bool { return p.PID == s.main }) {
		s.main = 0
	}
	killAt := s.signalAt.Add(s.grace)
	lastWaveLives := slices.ContainsFunc(living, func(p proc.Process) bool { return s.signalled[p.ID] })
	switch {
	case !now.Before(killAt):
		s.kill(living)
	case !now.Before(s.signalAt) && !lastWaveLives:
		s.sendWave(living)
	}

	s.pause = min(2*s.pause+shortestLook, longestLook)
	wait = s.pause
	for _, next := range []time.Time{s.signalAt, killAt} {
		if next.After(now) {
			wait = min(wait, next.Sub(now))
		}
	}
	return wait
}

// EndGrace makes the next Advance kill all.
func (s *Stopper) EndGrace(now time.Time) {
	s.grace = min(s.grace, max(now.Sub(s.signalAt), 0))
}

// sendWave signals parents first, so that a shell has its signal before it can go on to its next command.
func (s *Stopper) sendWave(living []proc.Process) {
	s.rescue.cover(living)
	for _, p := range s.nextWave(living) {
		s.signalled[p.ID] = true
		s.pause = 0
		err := p.Signal(s.signal)
		if err == nil && s.main == 0 {
			s.leftOver = append(s.leftOver, p)
		}
		_ = p.Signal(syscall.SIGCONT) // a stopped process would never see the other
	}
}

func (s *Stopper) nextWave(living []proc.Process) (wave []proc.Process) {
	ofJob := map[int]bool{}
	hasChild := map[int]bool{}
	for _, p := range living {
		ofJob[p.PID] = true
		hasChild[p.Parent] = true
	}
	mainIsDone := s.main == 0 || s.passedOver[s.main]
	wrappers := map[int]bool{}
	for _, p := range living {
		uppermost := mainIsDone && !ofJob[p.Parent]
		reached := uppermost || wrappers[p.Parent]
		if p.PID != s.main && (!reached || isFilter(p)) {
			continue
		}
		if s.passedOver[p.PID] || (hasChild[p.PID] && isRelay(p)) {
			s.passedOver[p.PID] = true
			wrappers[p.PID] = true
			continue
		}
		wrappers[p.PID] = isWrapper(p)
		wave = append(wave, p)
	}
	return wave
}

func (s *Stopper) kill(living []proc.Process) {
	for _, p := range keeper.WithoutHelpers(living) {
		err := keeper.Kill(p)
		noted := slices.ContainsFunc(s.killed, func(killed proc.Process) bool { return killed.ID == p.ID })
		if err == nil && !noted && len(s.killed) < mostNoted {
			s.killed = append(s.killed, p)
			s.pause = 0
		}
	}
}

// Finish is called when the last process has gone. Its notes say what had to be ended besides the main one.
func (s *Stopper) Finish() (notes []string) {
	s.rescue.finish()
	if len(s.leftOver) > 0 {
		notes = append(notes, "stopped what was left running after the main process: "+ListProcesses(s.leftOver))
	}
	if len(s.killed) > 0 {
		notes = append(notes, fmt.Sprintf("killed what was still running after the grace period of %s: %s", text.Duration(s.grace), ListProcesses(s.killed)))
	}
	return notes
}

func isWrapper(p proc.Process) bool {
	// Not its Name, because the kernel names a script's process after the script.
	program := strings.TrimPrefix(filepath.Base(p.Args()[0]), "-")
	return slices.Contains(Wrappers, program)
}

func isRelay(p proc.Process) bool {
	args := p.Args()
	// conda is a script, so its interpreter comes first.
	for i, arg := range args[:min(len(args), 2)] {
		if slices.Contains(Relays, filepath.Base(arg)) {
			return slices.Contains(args[i+1:], "run")
		}
	}
	return false
}

func isFilter(p proc.Process) bool {
	return slices.Contains(job.Filters, p.Name) && strings.HasPrefix(p.Descriptor(0), "pipe:")
}

// ListProcesses names the first few, as clean text.
func ListProcesses(processes []proc.Process) string {
	const most = 5
	var names []string
	for _, p := range processes[:min(most, len(processes))] {
		names = append(names, fmt.Sprintf("%s (PID %d)", text.Clean(p.Name), p.PID))
	}
	if len(processes) > most {
		names = append(names, fmt.Sprintf("%d more", len(processes)-most))
	}
	return text.List(names)
}
