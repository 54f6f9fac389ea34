package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/preempt"
	"cotenant/internal/admit/trial"
	"cotenant/internal/runner"
	"cotenant/internal/runner/memcap"
)

const (
	tickEvery = 500 * time.Millisecond
	// The exit file's time is what dates an attempt that a power cut ends.
	heartbeatEvery = time.Minute
	// shutdownLag is how long after its job a supervisor may get the same signal.
	shutdownLag = 200 * time.Millisecond
)

// A supervisor is the state of the process. One goroutine owns it.
type supervisor struct {
	paths      config.Paths
	childEnded chan os.Signal
	terminated chan os.Signal
	reviver    reviver
	// lookout is nil until it has had a preemptible job.
	lookout *preempt.Lookout
	// retiring is set when it must take no other attempt.
	retiring bool

	assignment
	entry  *ledger.Entry // the claim's, if there is one
	result runner.Outcome
	// running is what the exit file says until the end.
	running      record
	deleted      []deletedFiles
	namesChecked time.Time
}

// Divert makes this process a supervisor if it was started as one, and then never returns. Call it before the command line is read.
func Divert() {
	divertToExec()
	paths, ok := parseArguments(os.Args)
	if !ok {
		return
	}
	// A job is killed when the thread that started it ends, so that must be one that lasts.
	runtime.LockOSThread()
	s := &supervisor{paths: paths, reviver: reviver{paths: paths}}
	if err := s.serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (s *supervisor) serve() error {
	if err := s.prepare(); err != nil {
		return err
	}
	for !s.retiring {
		next, assigned := nextAssignment()
		if !assigned {
			break
		}
		if err := s.take(next); err != nil {
			return err
		}
		s.supervise()
		s.report()
	}
	if len(s.terminated) == 0 {
		s.reviver.beforeLeaving()
	}
	return nil
}

func (s *supervisor) prepare() error {
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
	s.childEnded = make(chan os.Signal, 1)
	s.terminated = make(chan os.Signal, 1)
	signal.Notify(s.terminated, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	signal.Notify(s.childEnded, syscall.SIGCHLD)
	keepInheritanceFromJobs()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

func (s *supervisor) take(next assignment) (err error) {
	s.assignment = next
	s.entry = nil
	s.result = runner.Outcome{}
	// A crash is then explained in the exit file.
	if err = unix.Dup3(int(s.exit.Fd()), syscall.Stderr, 0); err == nil && s.claim != nil {
		s.entry, err = ledger.Inherit(s.claim, s.paths.Ledger)
	}
	return err
}

func (s *supervisor) supervise() {
	var order runner.Order
	err := json.NewDecoder(s.orders).Decode(&order)
	s.orders.Close()
	if err != nil {
		s.endUnstarted(runner.NeverStarted)
		return
	}
	if n, _ := unix.Read(int(s.control.Fd()), make([]byte, 1)); n > 0 {
		s.endUnstarted(runner.Stopped)
		return
	}
	// A cap's counter goes with the last process that has it open, and must outlast the daemon.
	if order.Cap.Counter != "" {
		counter, err := memcap.Open(order.Cap.Counter)
		if err == nil {
			defer counter.Close()
		}
	}
	out, err := openOutput(s.paths, s.id, order)
	if err != nil {
		failure := runner.LaunchError{Status: runner.CannotExecute, Detail: "cannot make a pipe for its output: " + err.Error()}
		s.result = runner.Unstarted(failure, time.Now())
		return
	}
	s.result.Started = time.Now()
	s.running = record{Outcome: s.result, Session: os.Getpid(), Pipe: out.name()}
	_ = s.running.write(s.exit) // only a killed supervisor would miss it
	claimedLimit := limitOf(s.entry)
	pid, err := s.launch(&order, out.jobsEnd)
	out.start()
	if err != nil {
		s.result = runner.Unstarted(err, s.result.Started)
	} else {
		s.watch(&tree{paths: s.paths, order: order, main: pid}, newTimeLimit(order.TimeLimit, claimedLimit))
	}
	s.result.Ended = time.Now()
	// If the wall clock was set meanwhile, it is the start that was dated wrongly.
	ran := s.result.Ended.Sub(s.result.Started)
	ranByWallClock := s.result.Ended.Round(0).Sub(s.result.Started)
	if (ranByWallClock - ran).Abs() > time.Second {
		s.result.Started = s.result.Ended.Add(-ran)
	}
	s.result.Notes = out.finish(s.result.Detail, s.result.Notes)
}

func (s *supervisor) endUnstarted(kind runner.Kind) {
	now := time.Now()
	s.result = runner.Outcome{Kind: kind, Started: now, Ended: now}
}

// watch returns when the job's last process has gone.
func (s *supervisor) watch(job *tree, limit *timeLimit) {
	stopAsked := make(chan stopRequest, 2) // a stop, and the end of its grace
	go readControl(s.control, stopAsked)
	s.result.Kind = runner.Finished
	stop := func(kind runner.Kind, detail string) (cutShort bool) {
		cutShort = job.stop()
		if cutShort {
			s.result.Kind = kind
			s.result.Detail = detail
		}
		return cutShort
	}
	ticks := time.Tick(tickEvery)
	lastHeartbeat := time.Time{}
	for !job.gone {
		select {
		case <-s.childEnded:
			job.advance()
		case <-job.due:
			job.advance()
		case request := <-stopAsked:
			if request.ofTrial {
				job.order.Grace = min(job.order.Grace, trial.Grace)
			}
			stop(runner.Stopped, "")
			if request.atOnce {
				job.endGrace()
			}
		case <-limit.reached:
			moved := limit.follow(s.entry)
			if !moved {
				stop(runner.TimedOut, "")
			}
		case received := <-s.terminated:
			stop(runner.Interrupted, s.interruption(received))
		case <-ticks:
			s.tick()
			s.restoreFiles(stopAsked)
			limit.follow(s.entry)
			why := s.whyMakeWay()
			if why != "" && stop(runner.Stopped, why) {
				s.result.Cause = preempted
			}
			job.errorFiles.tick()
			if time.Since(lastHeartbeat) >= heartbeatEvery {
				s.heartbeat()
				lastHeartbeat = time.Now()
			}
		}
	}
	// Spared processes would pass for the next job's, and a look at leftovers may have opened the driver.
	s.retiring = s.retiring || job.leftovers != nil || job.spared
	s.result.Notes = job.notes()
	s.result.SetStatus(job.status)
	job.order.OutlastContainers(&s.result)
	if !s.result.Succeeded() {
		s.result.ErrorFiles = job.errorFiles.paths
	}
	s.noticeShutdown()
}

// noticeShutdown covers a shutdown that reached the job before it reached its supervisor.
func (s *supervisor) noticeShutdown() {
	diedOf := syscall.Signal(s.result.Code.Value - 128)
	if s.result.Kind != runner.Finished || (diedOf != syscall.SIGTERM && diedOf != syscall.SIGHUP) {
		return
	}
	select {
	case received := <-s.terminated:
		s.result.Kind = runner.Interrupted
		s.result.Detail = s.interruption(received)
	case <-time.After(shutdownLag):
	}
}

func (s *supervisor) interruption(received os.Signal) string {
	s.retiring = true
	s.reviver.off = true
	return "its supervisor got " + unix.SignalName(received.(syscall.Signal)) + ", as at a shutdown, or a logout that ends the user's processes"
}

type stopRequest struct{ ofTrial, atOnce bool }

func readControl(control *os.File, stopAsked chan<- stopRequest) {
	var request stopRequest
	asked := false
	for next := make([]byte, 1); ; {
		if _, err := control.Read(next); err != nil {
			return
		}
		switch next[0] {
		case trialByte:
			request.ofTrial = true
		case stopByte:
			if !asked {
				stopAsked <- request
			}
			asked = true
		case killByte:
			stopAsked <- stopRequest{atOnce: true}
			return
		}
	}
}

func (s *supervisor) tick() {
	if s.entry != nil {
		_ = s.entry.Restore() // tried again at the next tick
	}
	s.reviver.check()
}

func (s *supervisor) heartbeat() {
	_ = unix.Futimes(int(s.exit.Fd()), nil)
	debug.FreeOSMemory()
}
