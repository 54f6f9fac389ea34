package monitor

import (
	"os"
	"time"
)

// A machine is all that snapshots are made from.
type machine struct {
	interval time.Duration
	prompt   bool
	system   System
	host     hostMeter
	log      *cardLog
	pollers  *pollers // nil without a driver
	earlier  *pollers // those that were stopped last, which know the released cards
}

func newMachine(interval time.Duration) *machine {
	hostname, _ := os.Hostname()
	return &machine{interval: interval, system: System{Hostname: hostname}, log: &cardLog{byUUID: map[string]cardRecord{}}}
}

func (m *machine) connect(stop <-chan struct{}) {
	d, problem := openDriver(m.earlier.cardsToSkip(), stop)
	m.system.Error = problem.message
	m.system.Fault = problem.fault
	if d == nil {
		return
	}
	m.system.Driver = d.version
	m.system.CUDA = d.cuda
	m.pollers = startPollers(d, m.interval, m.log)
	m.pollers.prompt = m.prompt
	m.pollers.inherit(m.earlier)
}

// disconnect does not wait. Its channel is closed once the driver has been left.
func (m *machine) disconnect() <-chan struct{} {
	if m.pollers == nil {
		return nil
	}
	m.earlier = m.pollers
	m.pollers = nil
	return m.earlier.stop()
}

func (m *machine) snapshot() Snapshot {
	s := Snapshot{System: m.system, GPUs: []GPU{}}
	s.Time = time.Now()
	if m.pollers != nil {
		s.GPUs = m.pollers.gpus(s.Time)
	}
	s.Host = m.host.complete(s.GPUs, s.Time)
	return s
}
