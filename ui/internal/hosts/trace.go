package hosts

import "math"

// GPUSamples is how many samples of a GPU are kept, which bounds the memory of a dashboard that is open for weeks.
const GPUSamples = 600

const processSamples = 200

// A Trace is a ring of the latest samples of several metrics. An unknown sample is NaN.
type Trace struct {
	metrics, kept int
	count         int // ever recorded
	values        []float32
}

// record adds a sample to a trace, which may be nil, and returns the trace.
func record[T any](t *Trace, metrics []Metric[T], subject *T, keep int) *Trace {
	if t == nil {
		t = &Trace{metrics: len(metrics), kept: keep, values: make([]float32, keep*len(metrics))}
	}
	sample := t.values[t.count%t.kept*t.metrics:]
	for i, metric := range metrics {
		sample[i] = float32(metric.Read(subject).Or(math.NaN()))
	}
	t.count++
	return t
}

// Mean is that of a group of `step` samples, `back` groups before the latest, or NaN if none is known.
// Groups are counted from the first sample, so that a chart scrolls without changing its shape.
func (t *Trace) Mean(metric, back, step int) float64 {
	first := ((t.count-1)/step - back) * step
	var sum, known float64
	for i := max(first, t.count-t.kept, 0); i < min(first+step, t.count); i++ {
		value := float64(t.values[i%t.kept*t.metrics+metric])
		if !math.IsNaN(value) {
			sum += value
			known++
		}
	}
	return sum / known
}

// Has reports whether any sample of a metric is known.
func (t *Trace) Has(metric int) bool { return !math.IsNaN(t.Mean(metric, 0, t.count)) }
