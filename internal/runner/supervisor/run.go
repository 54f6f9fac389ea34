// Package supervisor runs each attempt of a job under a process of its own, which outlives the daemon.
//
//	daemon                                       supervisor
//	Spawn: makes the run's two files         ──▶ holds the claim and the control FIFO
//	commits the launch
//	Release: sends the Order down a pipe     ──▶ starts the job, keeps its log and its time limit
//	Stop: writes to the FIFO                 ──▶ signals the job, and later kills it
//	                                             when the last process has gone: frees the claim,
//	Wait: sees the FIFO lose its reader      ◀── writes the exit file, closes the FIFO
//	commits the result; Forget
//
// The daemon never signals a supervisor, or judges its life by a PID. A later release may adopt a supervisor
// of this one, so the FIFO's bytes and the exit file's fields never change their meaning.
package supervisor

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/instance"
)

// A Run is one launch of a job. The daemon commits it, so that any later daemon can find its files.
type Run struct {
	Job     int `json:"job"`
	Attempt int `json:"attempt"`
	// Token is random. It is in the names of the run's files, and in the environment of its processes.
	Token string `json:"token"`
	Boot  string `json:"boot"`
}

// NewRun names a launch that is about to be made.
func NewRun(job, attempt int) Run {
	return Run{Job: job, Attempt: attempt, Token: strings.ToLower(rand.Text()[:12]), Boot: proc.Boot()}
}

// Log is the path of the run's log, for package joblog.
func (r Run) Log(paths config.Paths) string {
	return filepath.Join(logFolder(paths, r.Job), fmt.Sprintf("%d-%d-%s.log", r.Job, r.Attempt, r.Token))
}

// logFolder holds the logs of a hundred jobs, so that it is quick to list.
func logFolder(paths config.Paths, job int) string {
	return filepath.Join(paths.State, "logs", strconv.Itoa(job/100*100))
}

// RemoveLogs deletes the logs of all of a job's attempts.
func RemoveLogs(paths config.Paths, job int) error {
	folder := logFolder(paths, job)
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), strconv.Itoa(job)+"-") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, file.Name())))
		}
	}
	_ = os.Remove(folder) // it goes with its last log
	return err
}

func runsFolder(paths config.Paths) string { return filepath.Join(paths.State, "runs") }

func (r Run) stem() string { return strconv.Itoa(r.Job) + "-" + r.Token }

func (r Run) controlPath(paths config.Paths) string {
	return filepath.Join(runsFolder(paths), r.stem()+".control")
}

func (r Run) exitPath(paths config.Paths) string {
	return filepath.Join(runsFolder(paths), r.stem()+".exit")
}

func (r Run) tokenEntry() string { return instance.TokenVariable + "=" + r.Token }

// An Order says what a supervisor is to run.
type Order struct {
	Argv job.Words
	// Context is final, but for the token that the supervisor adds. Of two entries for a variable, the last counts.
	Context job.Context
	// TimeLimit is 0 for none.
	TimeLimit time.Duration
	// Grace runs from the stop signal to the kill. It has no default.
	Grace time.Duration
	// StopSignal is a name such as SIGINT, or empty for SIGTERM.
	StopSignal string
	// Output, if set, gets a copy of the log, without its limit. The first attempt empties it.
	Output  job.Path
	LogSize config.Bytes
}

// A Kind is a way for a run to end.
type Kind string

// The kinds of exit.
const (
	Finished     Kind = "finished" // by itself, with any status
	Stopped      Kind = "stopped"
	TimedOut     Kind = "timed_out"
	LaunchFailed Kind = "launch_failed"
	NeverStarted Kind = "never_started" // for certain
	Interrupted  Kind = "interrupted"
)

// An Exit says how a run ended. None of its processes is left by then.
type Exit struct {
	Kind Kind `json:"kind"`
	// Code is the main process's. As in a shell, it is 128+N after signal N, and 127 or 126 for a failed launch.
	Code config.Maybe[int] `json:"code"`
	// Signal names the one that ended the main process, such as SIGSEGV.
	Signal string `json:"signal,omitzero"`
	// Detail gives the cause of a failed launch or an interruption. Like Notes, it is clean text.
	Detail string `json:"detail,omitzero"`
	// Ended less Started is the time that it ran, even if the clock was set in between.
	Started time.Time `json:"started_at"`
	Ended   time.Time `json:"ended_at"`
	Notes   []string  `json:"notes,omitzero"`
}

const (
	stopByte      = 's'
	recordVersion = 1
	// recordSize is set aside before the launch, so that a disk that fills later still takes the exit.
	// The supervisor's own standard error follows it.
	recordSize = 4096
)

// A record is the exit file's content. Until the run has ended its Kind is empty, and the rest serves to clear up after a killed supervisor.
type record struct {
	Version int `json:"version"`
	Exit
	Session int    `json:"session,omitzero"`
	Pipe    string `json:"pipe,omitzero"` // the job's output, as /proc names it
}

func (r record) write(file *os.File) error {
	r.Version = recordVersion
	encoded, err := json.Marshal(r)
	if err == nil {
		_, err = file.WriteAt(append(encoded, '\n'), 0)
	}
	return err
}

// readRecord gives the zero record for one that is missing or torn.
func readRecord(file io.ReaderAt) (r record) {
	if json.NewDecoder(io.NewSectionReader(file, 0, 1<<20)).Decode(&r) != nil {
		return record{}
	}
	return r
}
