package monitor

import (
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

const (
	// The driver refuses GPM samples that are less than 100 ms apart.
	shortestGPMSpan = 105 * time.Millisecond
	// Without GPM, PCIe throughput blocks a thread for 20 ms in each direction, which is too dear for every interval.
	shortestPCIeGap = 1900 * time.Millisecond
)

// A sampler takes a card's readings that block or that need two samples. It has a goroutine of its own,
// so that they hold up no snapshot, and runs only on the interval, so that refreshes do not distort them.
type sampler struct {
	card     *card
	log      *cardLog
	counters map[string]*counters // by UUID; nil for a device without GPM
	events   nvml.EventSet
	pcieAt   time.Time

	mu             sync.Mutex
	activity       map[string]activity // by UUID
	received, sent config.Maybe[config.Bytes]
}

type activity struct {
	sm, occupancy, tensor, bandwidth config.Maybe[float64]
	received, sent                   config.Maybe[config.Bytes]
}

// counters are two GPM samples, used in turn.
type counters struct {
	older, newer nvml.GpmSample
	olderAt      time.Time
	latest       activity
	query        nvml.GpmMetricsGetType // kept because it is 19 KB
}

func (s *sampler) run(ticks <-chan struct{}) {
	for range ticks {
		devices := s.card.shared.Load()
		if devices == nil {
			continue
		}
		s.collectXids((*devices)[0])
		s.sampleActivity(*devices)
		s.samplePCIe((*devices)[0])
	}
	s.sampleActivity(nil) // frees the samples
	if s.events != nil {
		s.collectXids((*s.card.shared.Load())[0])
		_ = s.events.Free()
	}
}

// fill adds the latest samples to a reading.
func (s *sampler) fill(r *Reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Error != "" {
		return
	}
	a := s.activity[r.UUID]
	r.SMActivity = a.sm
	r.Occupancy = a.occupancy
	r.Tensor = a.tensor
	r.Bandwidth = a.bandwidth
	switch {
	case a.sent.Known:
		r.PCIeReceived = a.received
		r.PCIeSent = a.sent
	case !r.Slice.Known:
		r.PCIeReceived = s.received
		r.PCIeSent = s.sent
	}
}

func (s *sampler) sampleActivity(devices []device) {
	kept := map[string]*counters{}
	latest := map[string]activity{}
	for _, d := range devices {
		c := s.counters[d.reading.UUID]
		if c == nil && s.card.driver.gpm {
			c = newCounters(devices[0].handle)
		}
		if c != nil {
			c.sample(devices[0].handle, d)
			kept[d.reading.UUID] = c
			latest[d.reading.UUID] = c.latest
		}
	}
	for uuid, c := range s.counters {
		if kept[uuid] == nil {
			_, _ = c.older.Free(), c.newer.Free()
		}
	}
	s.counters = kept
	s.mu.Lock()
	defer s.mu.Unlock()
	s.activity = latest
}

func newCounters(card nvml.Device) *counters {
	support, ret := card.GpmQueryDeviceSupport()
	if ret != nvml.SUCCESS || support.IsSupportedDevice == 0 {
		return nil
	}
	older, ret := nvml.GpmSampleAlloc()
	if ret != nvml.SUCCESS {
		return nil
	}
	newer, ret := nvml.GpmSampleAlloc()
	if ret != nvml.SUCCESS {
		_ = older.Free()
		return nil
	}
	return &counters{older: older, newer: newer}
}

func (c *counters) sample(card nvml.Device, d device) {
	if time.Since(c.olderAt) < shortestGPMSpan {
		return
	}
	var ret nvml.Return
	if d.reading.Slice.Known {
		ret = card.GpmMigSampleGet(d.instance, c.newer)
	} else {
		ret = card.GpmSampleGet(c.newer)
	}
	if ret != nvml.SUCCESS {
		c.olderAt = time.Time{}
		c.latest = activity{}
		return
	}
	if !c.olderAt.IsZero() {
		c.latest = c.activity()
	}
	c.older, c.newer = c.newer, c.older
	c.olderAt = time.Now()
}

// activity is what happened between the two samples.
func (c *counters) activity() activity {
	ids := [...]nvml.GpmMetricId{
		nvml.GPM_METRIC_SM_UTIL, nvml.GPM_METRIC_SM_OCCUPANCY, nvml.GPM_METRIC_ANY_TENSOR_UTIL, nvml.GPM_METRIC_DRAM_BW_UTIL,
		nvml.GPM_METRIC_PCIE_RX_PER_SEC, nvml.GPM_METRIC_PCIE_TX_PER_SEC,
	}
	query := &c.query
	query.NumMetrics = uint32(len(ids))
	query.Sample1 = c.older
	query.Sample2 = c.newer
	for i, id := range ids {
		query.Metrics[i].MetricId = uint32(id)
	}
	if nvml.GpmMetricsGet(query) != nvml.SUCCESS {
		return activity{}
	}
	metric := func(i int) config.Maybe[float64] {
		// Rounding in the driver can give a little over 100. NaN fails the test too.
		m := query.Metrics[i]
		if nvml.Return(m.NvmlReturn) == nvml.SUCCESS && m.Value >= 0 && m.Value <= 105 {
			return config.Known(min(m.Value, 100))
		}
		return config.Maybe[float64]{}
	}
	traffic := func(i int) config.Maybe[config.Bytes] {
		m := query.Metrics[i]
		if nvml.Return(m.NvmlReturn) == nvml.SUCCESS && m.Value >= 0 && m.Value < 1e9 {
			return config.Known(config.Bytes(m.Value * float64(config.MiB)))
		}
		return config.Maybe[config.Bytes]{}
	}
	return activity{metric(0), metric(1), metric(2), metric(3), traffic(4), traffic(5)}
}

func (s *sampler) collectXids(card device) {
	if s.events == nil {
		events, ret := nvml.EventSetCreate()
		if ret != nvml.SUCCESS {
			return
		}
		if card.handle.RegisterEvents(nvml.EventTypeXidCriticalError, events) != nvml.SUCCESS {
			_ = events.Free()
			return
		}
		s.events = events
	}
	const mostPerInterval = 64 // a failing card can raise them without end
	for range mostPerInterval {
		event, ret := s.events.Wait(0)
		if ret != nvml.SUCCESS {
			return
		}
		s.log.addXid(card.reading.UUID, Xid{Code: int(event.EventData), Time: time.Now()})
	}
}

func (s *sampler) samplePCIe(card device) {
	c := s.counters[card.reading.UUID]
	if c != nil && c.latest.sent.Known || time.Since(s.pcieAt) < shortestPCIeGap {
		return
	}
	s.pcieAt = time.Now()
	rate := func(counter nvml.PcieUtilCounter) config.Maybe[config.Bytes] {
		kib := whole(card.handle.GetPcieThroughput(counter))
		return config.Maybe[config.Bytes]{Value: config.Bytes(kib.Value) * config.KiB, Known: kib.Known}
	}
	received := rate(nvml.PCIE_UTIL_RX_BYTES)
	sent := rate(nvml.PCIE_UTIL_TX_BYTES)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = received
	s.sent = sent
}
