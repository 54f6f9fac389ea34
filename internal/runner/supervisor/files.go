// Package supervisor runs each attempt of a job under a process of its own, which outlives the daemon.
//
//	daemon                                       supervisor
//	Prepare: makes the attempt's two files   ──▶ holds the claim and the control FIFO
//	commits the launch
//	Run: sends the Order down a pipe         ──▶ starts the job, keeps its log and its time limit
//	Stop: writes to the FIFO                 ──▶ signals the job, and later kills it
//	                                             when the last process has gone: frees the claim,
//	Run: sees the FIFO lose its reader       ◀── writes the exit file, closes the FIFO
//	commits the outcome; Forget
//
// The daemon never signals a supervisor, or judges its life by a PID. A later release may adopt a supervisor
// of this one, so the FIFO's bytes and the exit file's fields never change their meaning.
package supervisor

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"cotenant/config"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner"
)

func runsFolder(paths config.Paths) string { return filepath.Join(paths.State, "runs") }

func stem(id runner.ID) string { return strconv.Itoa(id.Job) + "-" + id.Token }

func controlPath(paths config.Paths, id runner.ID) string {
	return filepath.Join(runsFolder(paths), stem(id)+".control")
}

func exitPath(paths config.Paths, id runner.ID) string {
	return filepath.Join(runsFolder(paths), stem(id)+".exit")
}

func tokenEntry(id runner.ID) string { return instance.TokenVariable + "=" + id.Token }

const (
	stopByte = 's'
	// trialByte comes before the stop of a trial, and shortens its grace. The first release skips it.
	trialByte = 't'
	// killByte comes after a stop, and ends its grace. The first release skips it too.
	killByte      = 'k'
	recordVersion = 1
	// recordSize is set aside before the launch, so that a disk that fills later still takes the exit.
	// The supervisor's own standard error follows it.
	recordSize = 4096
)

// A record is the exit file's content. Until the attempt has ended its Kind is empty, and the rest serves to clear up after a killed supervisor.
type record struct {
	Version int `json:"version"`
	runner.Outcome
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
