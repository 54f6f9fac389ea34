package supervisor

import (
	"time"
)

// commitTime is what a daemon is given to take a result.
const commitTime = 50 * time.Millisecond

// report makes the exit known, and then safe from a power cut, unless a daemon has committed it first.
func (s *supervisor) report() {
	if s.entry != nil {
		s.entry.Release()
	}
	write := func() error { return record{Outcome: s.result}.write(s.exit) }
	s.persist(write)
	if !s.retiring {
		offerToGoOn()
	}
	s.reportToDeleted()
	s.control.Close()
	defer s.exit.Close()
	awaitLine(commitTime)
	if s.forgotten() {
		return
	}
	s.persist(func() error {
		err := s.exit.Sync()
		if err != nil {
			_ = write() // a failed sync may have dropped the page
		}
		return err
	})
}

// persist tries until the disk has space, or the exit file is no longer wanted. Space that was set aside does not help on a copy-on-write file system.
func (s *supervisor) persist(try func() error) {
	for try() != nil && !s.forgotten() {
		time.Sleep(tickEvery)
	}
}

func (s *supervisor) forgotten() bool { return isUnlinked(s.exit) }
