package monitor

// How a snapshot is made:
//
//	interval ─▶ samplers (one per card: GPM, PCIe, Xid) ─ ─ ─ ─ ─ ─ ─ ─ ─ ─ ─ ┐ carried over
//	   └─ a moment later ─┐                                                   ▼
//	Refresh ──────────────┴─▶ round ─▶ pollers (one per card: NVML, /proc) ─▶ snapshot

import (
	"os"
	"sync"
	"time"
)

const (
	// The samplers start this long before a snapshot, which is enough for PCIe's 40 ms.
	samplerLead = 50 * time.Millisecond
	driverRetry = 5 * time.Second
)

// Read takes one snapshot as fast as it can. Readings that need two samples, or that block, are unknown.
func Read() Snapshot {
	m := newMachine(0)
	if m.connect(nil); m.pollers != nil {
		defer m.pollers.stop()
		m.pollers.round(request{}, nil)
	}
	m.host.measure()
	return m.snapshot()
}

// Open streams a snapshot on every interval, and at once for every Refresh. It does not wait for the driver:
// a problem with that is the snapshots' Error, until it has gone away.
func Open(interval time.Duration) Source {
	s := &source{
		snapshots: make(chan Snapshot, 1), refresh: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	go s.run(interval)
	return s
}

type source struct {
	snapshots     chan Snapshot
	refresh       chan struct{}
	stop, stopped chan struct{}
	closing       sync.Once
}

func (s *source) Snapshots() <-chan Snapshot { return s.snapshots }

func (s *source) Refresh() { nudge(s.refresh) }

func (s *source) Close() {
	s.closing.Do(func() { close(s.stop) })
	<-s.stopped
}

func (s *source) run(interval time.Duration) {
	defer close(s.stopped)
	defer close(s.snapshots)
	m := newMachine(interval)
	if s.awaitDriver(m); m.pollers != nil {
		defer m.pollers.stop()
		s.poll(m)
	}
}

// awaitDriver streams the host alone, for as long as the driver will not start.
func (s *source) awaitDriver(m *machine) {
	ticker := time.NewTicker(m.interval)
	defer ticker.Stop()
	var tried time.Time
	for onInterval := true; ; {
		if time.Since(tried) >= driverRetry {
			if m.connect(s.stop); m.pollers != nil {
				return
			}
			tried = time.Now()
		}
		if onInterval {
			m.host.measure()
		}
		s.publish(m.snapshot())
		select {
		case <-ticker.C:
			onInterval = true
		case <-s.refresh:
			onInterval = false
		case <-s.stop:
			return
		}
	}
}

func (s *source) poll(m *machine) {
	ps := m.pollers
	measure := func() {
		m.host.measure()
		ps.round(request{onInterval: true}, s.stop)
	}
	measure()
	ps.sample()
	lead := min(samplerLead, m.interval/2)
	ticker := time.NewTicker(m.interval)
	defer ticker.Stop()
	var sampled <-chan time.Time
	for {
		snapshot := m.snapshot()
		s.publish(snapshot)
		if ps.owed() {
			s.Refresh()
		}
		hang := ps.nextHang(snapshot.Time)
	wait:
		select {
		case <-ticker.C:
			if sampled == nil {
				ps.sample()
				sampled = time.After(lead)
			}
			goto wait
		case <-sampled:
			sampled = nil
			measure()
		case <-s.refresh:
			ps.round(request{}, s.stop)
		case late := <-ps.answers:
			ps.record(late)
		case <-hang:
		case <-s.stop:
			return
		}
	}
}

// publish replaces a snapshot that nobody has taken.
func (s *source) publish(snapshot Snapshot) {
	select {
	case <-s.stop:
		return // its round may have been cut short
	case <-s.snapshots:
	default:
	}
	s.snapshots <- snapshot
}

// A machine is all that snapshots are made from.
type machine struct {
	interval time.Duration
	system   System
	host     hostMeter
	pollers  *pollers // nil without a driver
}

func newMachine(interval time.Duration) *machine {
	hostname, _ := os.Hostname()
	return &machine{interval: interval, system: System{Hostname: hostname}}
}

func (m *machine) connect(stop <-chan struct{}) {
	d, err := loadDriver(stop)
	if err != nil {
		m.system.Error = Text(err.Error())
		return
	}
	m.system.Error, m.system.Driver, m.system.CUDA = "", d.version, d.cuda
	m.pollers = startPollers(d, m.interval)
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
