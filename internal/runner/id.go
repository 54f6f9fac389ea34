package runner

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
)

// An ID names one attempt of a job. The daemon records it, so that any later daemon can find the attempt's files.
type ID struct {
	Job     int `json:"job"`
	Attempt int `json:"attempt"`
	// Token is random. It is in the names of the attempt's files, and in the environment of its processes.
	Token string `json:"token"`
	Boot  string `json:"boot"`
}

// NewID names an attempt that is about to be launched.
func NewID(job, attempt int) ID {
	return ID{Job: job, Attempt: attempt, Token: strings.ToLower(rand.Text()[:12]), Boot: proc.Boot()}
}

// IDOf names an attempt in a job's record. The first is number 1.
func IDOf(j *job.Job, attempt int) ID {
	recorded := j.Attempts[attempt-1]
	return ID{Job: j.ID, Attempt: attempt, Token: recorded.Token, Boot: recorded.Boot}
}

// Log is the path of the attempt's log, for package joblog.
func (id ID) Log(paths config.Paths) string {
	return filepath.Join(logFolder(paths, id.Job), fmt.Sprintf("%d-%d-%s.log", id.Job, id.Attempt, id.Token))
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
