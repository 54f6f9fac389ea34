package monitor

// How a snapshot is made:
//
//	interval ─▶ samplers (one per card: GPM, PCIe, Xid) ─ ─ ─ ─ ─ ─ ─ ─ ─ ─ ─ ┐ carried over
//	   └─ a moment later ─┐                                                   ▼
//	Refresh ──────────────┴─▶ round ─▶ pollers (one per card: NVML, /proc) ─▶ snapshot

import (
	"slices"
	"sync"
	"time"
)

const (
	// The samplers start this long before a snapshot, which is enough for PCIe's 40 ms.
	samplerLead = 50 * time.Millisecond
	driverRetry = 5 * time.Second
	// A source that lets go waits this long for its last calls to return.
	releaseTimeout = 5 * time.Second
)

// Read takes one snapshot as fast as it can. Readings that need two samples, or that block, are unknown.
// It waits for a cold card as long as one usually takes, and then gives it the fault Waking. Containers' names get up to 2 s.
func Read() Snapshot {
	m := newMachine(0)
	m.connect(nil)
	defer m.disconnect()
	if m.pollers != nil {
		m.pollers.round(request{}, nil)
	}
	m.host.measure()
	snapshot := m.snapshot()
	awaitContainerNames(snapshot.GPUs)
	return snapshot
}

// Open streams a snapshot on every interval, and at once for every Refresh. It does not wait for the driver:
// a problem with that is the snapshots' Error, until it has gone away. The first snapshot waits for cold cards as Read does.
func Open(interval time.Duration) Source { return stream(newMachine(interval)) }

// OpenPromptly is Open for someone who is looking on. Once a card has answered, snapshots go on without those that are Waking.
func OpenPromptly(interval time.Duration) Source {
	m := newMachine(interval)
	m.prompt = true
	return stream(m)
}

func stream(m *machine) Source {
	s := &source{
		machine:   m,
		snapshots: make(chan Snapshot, 1),
		refresh:   make(chan struct{}, 1),
		changed:   make(chan struct{}, 1),
		stop:      make(chan struct{}),
		stopped:   make(chan struct{}),
	}
	go s.run()
	return s
}

type source struct {
	machine          *machine
	snapshots        chan Snapshot
	refresh, changed chan struct{}
	stop, stopped    chan struct{}
	closing          sync.Once

	mu             sync.Mutex
	driverReleased bool
	releasedGPUs   []string
}

func (s *source) Snapshots() <-chan Snapshot { return s.snapshots }

func (s *source) Refresh() { nudge(s.refresh) }

func (s *source) Close() {
	s.closing.Do(func() { close(s.stop) })
	<-s.stopped
}

func (s *source) ReleaseDriver(released bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if released != s.driverReleased {
		s.driverReleased = released
		nudge(s.changed)
	}
}

func (s *source) ReleaseGPUs(uuids []string) {
	uuids = slices.Sorted(slices.Values(uuids))
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(uuids, s.releasedGPUs) {
		s.releasedGPUs = uuids
		nudge(s.changed)
	}
}

func (s *source) released() (driver bool, gpus []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.driverReleased, s.releasedGPUs
}

func (s *source) closed() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}

func (s *source) run() {
	defer close(s.stopped)
	defer close(s.snapshots)
	for !s.closed() {
		s.awaitDriver()
		if s.machine.pollers != nil {
			s.poll()
			s.letGo()
		}
		s.rest()
	}
}

// awaitDriver streams the host alone, for as long as the driver is wanted and will not start.
func (s *source) awaitDriver() {
	m := s.machine
	ticker := time.NewTicker(m.interval)
	defer ticker.Stop()
	var tried time.Time
	onInterval := true
	for {
		if time.Since(tried) >= driverRetry {
			m.connect(s.stop)
			tried = time.Now()
		}
		if m.pollers != nil {
			return
		}
		if onInterval {
			m.host.measure()
		}
		s.publish(m.snapshot())
		released, _ := s.released()
		if released {
			return
		}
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

// poll streams snapshots until the source is closed, or the driver has to be shut down.
func (s *source) poll() {
	m := s.machine
	ps := m.pollers
	// read asks the cards that are not released.
	read := func(request request) {
		_, gpus := s.released()
		ps.release(gpus)
		ps.round(request, s.stop)
		ps.release(gpus) // a card's UUID is only known once it has been read
	}
	measure := func() {
		m.host.measure()
		read(request{onInterval: true})
	}
	measure()
	ps.sample()
	ticker := time.NewTicker(m.interval)
	defer ticker.Stop()
	var sampled, hang <-chan time.Time
	for news := true; ; {
		if news {
			snapshot := m.snapshot()
			s.publish(snapshot)
			hang = ps.nextHang(snapshot.Time)
			if ps.owed() {
				s.Refresh()
			}
			if s.mustLetGo() {
				return
			}
		}
		news = true
		select {
		case <-ticker.C:
			news = false
			if sampled == nil {
				ps.sample()
				sampled = time.After(min(samplerLead, m.interval/2))
			}
		case <-sampled:
			sampled = nil
			measure()
		case <-s.refresh:
			read(request{})
		case <-s.changed:
			read(request{})
		case late := <-ps.answers:
			ps.record(late)
		case <-hang:
		case <-s.stop:
			return
		}
	}
}

// mustLetGo is false while a reading is under way, which a shutdown would have to wait for, perhaps for ever.
func (s *source) mustLetGo() bool {
	ps := s.machine.pollers
	released, _ := s.released()
	return !ps.busy() && (released || ps.holdsReleased())
}

func (s *source) letGo() {
	select {
	case <-s.machine.disconnect():
	case <-time.After(releaseTimeout):
	case <-s.stop:
	}
}

// rest returns when the driver is wanted again, if only for one snapshot.
func (s *source) rest() {
	for {
		released, _ := s.released()
		if !released {
			return
		}
		select {
		case <-s.changed:
		case <-s.refresh:
			return
		case <-s.stop:
			return
		}
	}
}

// publish replaces a snapshot that nobody has taken.
func (s *source) publish(snapshot Snapshot) {
	if s.closed() {
		return // its round may have been cut short
	}
	select {
	case <-s.snapshots:
	default:
	}
	s.snapshots <- snapshot
}
