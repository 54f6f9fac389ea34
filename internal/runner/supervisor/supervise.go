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
)

const (
	tickEvery = 500 * time.Millisecond
	// The exit file's time is what dates a run that a power cut ends.
	heartbeatEvery = time.Minute
)

// A supervisor is the state of the process. One goroutine owns it.
type supervisor struct {
	paths      config.Paths
	childEnded chan os.Signal
	terminated chan os.Signal
	reviver    reviver
	// retiring is set when it must take no other run.
	retiring bool

	assignment
	entry  *ledger.Entry // the claim's, if there is one
	result Exit
}

// Divert makes this process a supervisor if it was started as one, and then never returns. Call it before the command line is read.
func Divert() {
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
	s.childEnded, s.terminated = make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(s.terminated, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	signal.Notify(s.childEnded, syscall.SIGCHLD)
	keepInheritanceFromJobs()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

func (s *supervisor) take(next assignment) (err error) {
	s.assignment, s.entry, s.result = next, nil, Exit{}
	// A crash is then explained in the exit file.
	if err = unix.Dup3(int(s.exit.Fd()), syscall.Stderr, 0); err == nil && s.claim != nil {
		s.entry, err = ledger.Inherit(s.claim, s.paths.Ledger)
	}
	return err
}

func (s *supervisor) supervise() {
	var order Order
	err := json.NewDecoder(s.orders).Decode(&order)
	if s.orders.Close(); err != nil {
		s.endUnstarted(NeverStarted)
		return
	}
	if n, _ := unix.Read(int(s.control.Fd()), make([]byte, 1)); n > 0 {
		s.endUnstarted(Stopped)
		return
	}
	out, err := openOutput(s.paths, s.run, order)
	if err != nil {
		s.endUnstarted(LaunchFailed)
		s.result.Code, s.result.Detail = config.Known(cannotExecute), "cannot make a pipe for its output: "+err.Error()
		return
	}
	s.result.Started = time.Now()
	_ = record{Exit: s.result, Session: os.Getpid(), Pipe: out.name()}.write(s.exit) // only a killed supervisor would miss it
	pid, failure := s.launch(order, out.jobsEnd)
	out.start()
	if failure != nil {
		s.result.Kind, s.result.Code, s.result.Detail = LaunchFailed, config.Known(failure.code), failure.detail
	} else {
		s.watch(newTree(pid, s.paths, order), order.TimeLimit)
	}
	// On the monotonic clock. If the other was set meanwhile, it is the start that was dated wrongly.
	s.result.Ended = time.Now()
	if ran := s.result.Ended.Sub(s.result.Started); (s.result.Ended.Round(0).Sub(s.result.Started) - ran).Abs() > time.Second {
		s.result.Started = s.result.Ended.Add(-ran)
	}
	s.result.Notes = out.finish(s.result.Detail, s.result.Notes)
}

func (s *supervisor) endUnstarted(kind Kind) {
	now := time.Now()
	s.result = Exit{Kind: kind, Started: now, Ended: now}
}

// watch returns when the job's last process has gone.
func (s *supervisor) watch(job *tree, timeLimit time.Duration) {
	stopAsked := make(chan struct{}, 1)
	go readControl(s.control, stopAsked)
	var timedOut <-chan time.Time
	if timeLimit > 0 {
		timedOut = time.After(timeLimit)
	}
	s.result.Kind = Finished
	stop := func(kind Kind, detail string) {
		if job.stop() {
			s.result.Kind, s.result.Detail = kind, detail
		}
	}
	ticks, lastHeartbeat := time.Tick(tickEvery), time.Time{}
	for !job.gone {
		select {
		case <-s.childEnded:
			job.advance()
		case <-job.due:
			job.advance()
		case <-stopAsked:
			stop(Stopped, "")
		case <-timedOut:
			stop(TimedOut, "")
		case received := <-s.terminated:
			stop(Interrupted, s.interruption(received))
		case <-ticks:
			s.tick()
			if time.Since(lastHeartbeat) >= heartbeatEvery {
				s.heartbeat()
				lastHeartbeat = time.Now()
			}
		}
	}
	s.retiring = s.retiring || job.spared // they would pass for the next job's
	s.result.Code, s.result.Notes = config.Known(job.status.ExitStatus()), job.notes()
	if job.status.Signaled() {
		s.result.Code, s.result.Signal = config.Known(128+int(job.status.Signal())), unix.SignalName(job.status.Signal())
	}
	// A shutdown signals every process, and may reach the job first.
	if code := syscall.Signal(s.result.Code.Value - 128); s.result.Kind == Finished && (code == syscall.SIGTERM || code == syscall.SIGHUP) {
		select {
		case received := <-s.terminated:
			s.result.Kind, s.result.Detail = Interrupted, s.interruption(received)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (s *supervisor) interruption(received os.Signal) string {
	s.retiring, s.reviver.off = true, true
	return "its supervisor got " + unix.SignalName(received.(syscall.Signal)) + ", as at a shutdown, or a logout that ends the user's processes"
}

func readControl(control *os.File, stopAsked chan<- struct{}) {
	for request := make([]byte, 1); ; {
		if _, err := control.Read(request); err != nil {
			return
		}
		if request[0] == stopByte {
			stopAsked <- struct{}{}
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
