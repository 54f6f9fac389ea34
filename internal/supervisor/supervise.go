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
	"cotenant/internal/ledger"
)

const (
	tickEvery  = 500 * time.Millisecond
	commitTime = 50 * time.Millisecond // what a daemon is given to take a result
	// The exit file's time is what dates a run that a power cut ends.
	heartbeatEvery = time.Minute
)

// A supervisor is the state of the process. One goroutine owns it.
type supervisor struct {
	paths config.Paths
	run   Run
	claim *ledger.Entry // may be nil

	exitFile, control *os.File
	childEnded        chan os.Signal
	terminated        chan os.Signal
	reviver           reviver

	exit Exit
}

// Divert makes this process a supervisor if it was started as one, and then never returns. Call it before the command line is read.
func Divert() {
	paths, run, claimed, ok := parseArguments(os.Args)
	if !ok {
		return
	}
	// The job is killed when the thread that started it ends, so that must be one that lasts.
	runtime.LockOSThread()
	s := &supervisor{paths: paths, run: run, exitFile: os.Stderr, reviver: reviver{paths: paths}}
	if err := s.prepare(claimed); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	s.supervise()
	s.report()
	s.reviver.beforeLeaving()
	os.Exit(0)
}

func (s *supervisor) prepare(claimed bool) (err error) {
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
	s.childEnded, s.terminated = make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(s.terminated, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	signal.Notify(s.childEnded, syscall.SIGCHLD)
	s.control = os.NewFile(controlFD, "control")
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	if claimed {
		s.claim, err = ledger.Inherit(os.NewFile(claimFD, "claim"), s.paths.Ledger)
	}
	return err
}

func (s *supervisor) supervise() {
	var order Order
	if json.NewDecoder(os.Stdin).Decode(&order) != nil {
		s.endUnstarted(NeverStarted)
		return
	}
	if n, _ := unix.Read(controlFD, make([]byte, 1)); n > 0 {
		s.endUnstarted(Stopped)
		return
	}
	out, err := openOutput(s.paths, s.run, order)
	if err != nil {
		s.endUnstarted(LaunchFailed)
		s.exit.Code, s.exit.Detail = config.Known(cannotExecute), "cannot make a pipe for its output: "+err.Error()
		return
	}
	s.exit.Started = time.Now()
	_ = record{Exit: s.exit, Session: os.Getpid(), Pipe: out.name()}.write(s.exitFile) // only a killed supervisor would miss it
	pid, failure := s.launch(order, out.jobsEnd)
	out.start()
	if failure != nil {
		s.exit.Kind, s.exit.Code, s.exit.Detail = LaunchFailed, config.Known(failure.code), failure.detail
	} else {
		s.watch(newTree(pid, s.paths, order), order.TimeLimit)
	}
	// On the monotonic clock. If the other was set meanwhile, it is the start that was dated wrongly.
	s.exit.Ended = time.Now()
	if ran := s.exit.Ended.Sub(s.exit.Started); (s.exit.Ended.Round(0).Sub(s.exit.Started) - ran).Abs() > time.Second {
		s.exit.Started = s.exit.Ended.Add(-ran)
	}
	s.exit.Notes = out.finish(s.exit.Detail, s.exit.Notes)
}

func (s *supervisor) endUnstarted(kind Kind) {
	now := time.Now()
	s.exit = Exit{Kind: kind, Started: now, Ended: now}
}

// watch returns when the job's last process has gone.
func (s *supervisor) watch(job *tree, timeLimit time.Duration) {
	stopAsked := make(chan struct{}, 1)
	go readControl(s.control, stopAsked)
	var timedOut <-chan time.Time
	if timeLimit > 0 {
		timedOut = time.After(timeLimit)
	}
	s.exit.Kind = Finished
	stop := func(kind Kind, detail string) {
		if job.stop() {
			s.exit.Kind, s.exit.Detail = kind, detail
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
	s.exit.Code, s.exit.Notes = config.Known(job.status.ExitStatus()), job.notes()
	if job.status.Signaled() {
		s.exit.Code, s.exit.Signal = config.Known(128+int(job.status.Signal())), unix.SignalName(job.status.Signal())
	}
	// A shutdown signals every process, and may reach the job first.
	if code := syscall.Signal(s.exit.Code.Value - 128); s.exit.Kind == Finished && (code == syscall.SIGTERM || code == syscall.SIGHUP) {
		select {
		case received := <-s.terminated:
			s.exit.Kind, s.exit.Detail = Interrupted, s.interruption(received)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (s *supervisor) interruption(received os.Signal) string {
	s.reviver.off = true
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
	if s.claim != nil {
		_ = s.claim.Restore() // tried again at the next tick
	}
	s.reviver.check()
}

func (s *supervisor) heartbeat() {
	_ = unix.Futimes(exitFD, nil)
	debug.FreeOSMemory()
}

// report makes the exit known, and then safe from a power cut, unless a daemon has committed it first.
func (s *supervisor) report() {
	if s.claim != nil {
		s.claim.Release()
	}
	write := func() error { return record{Exit: s.exit}.write(s.exitFile) }
	s.persist(write)
	s.control.Close()
	if time.Sleep(commitTime); forgotten() {
		return
	}
	s.persist(func() error {
		err := s.exitFile.Sync()
		if err != nil {
			_ = write() // a failed sync may have dropped the page
		}
		return err
	})
}

// persist tries until the disk has space, or the exit file is no longer wanted. Space that was set aside does not help on a copy-on-write file system.
func (s *supervisor) persist(try func() error) {
	for try() != nil && !forgotten() {
		time.Sleep(tickEvery)
	}
}

func forgotten() bool {
	var status unix.Stat_t
	return unix.Fstat(exitFD, &status) != nil || status.Nlink == 0
}
