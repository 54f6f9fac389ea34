package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/internal/job/instance"
)

// checkNamesEvery finds files that were moved, and not deleted.
const checkNamesEvery = 10 * time.Second

// deletedFiles are an attempt's exit file and FIFO that have lost their names. A daemon that opened them in time still watches them.
type deletedFiles struct{ exit, control *os.File }

// restoreFiles makes the attempt's files again if they were deleted, so that it can still be stopped and adopted.
// If that fails, the next tick tries again.
func (s *supervisor) restoreFiles(stopAsked chan<- stopRequest) {
	if s.filesAreIntact() || !instance.Used(s.paths) {
		return
	}
	removeFiles(s.paths, s.id)
	exit, err := createExitFile(s.paths, s.id)
	if err != nil {
		return
	}
	control, err := createControl(controlPath(s.paths, s.id))
	if err != nil {
		exit.Close()
		return
	}
	_ = s.running.write(exit) // only a killed supervisor would miss it
	s.deleted = append(s.deleted, deletedFiles{exit: s.exit, control: s.control})
	s.exit = exit
	s.control = control
	go readControl(control, stopAsked)
}

// filesAreIntact mostly asks the open files, because a look by name at every tick would add a twentieth to a supervisor's memory.
func (s *supervisor) filesAreIntact() bool {
	if !isUnlinked(s.exit) && !isUnlinked(s.control) && time.Since(s.namesChecked) < checkNamesEvery {
		return true
	}
	s.namesChecked = time.Now()
	return !isMissing(exitPath(s.paths, s.id)) && !isMissing(controlPath(s.paths, s.id))
}

func isUnlinked(file *os.File) bool {
	var status unix.Stat_t
	return unix.Fstat(int(file.Fd()), &status) != nil || status.Nlink == 0
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (s *supervisor) reportToDeleted() {
	for _, files := range s.deleted {
		_ = record{Outcome: s.result}.write(files.exit) // its space was set aside
		files.exit.Close()
		files.control.Close()
	}
	s.deleted = nil
}
