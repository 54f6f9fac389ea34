package views

import (
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/history"
	"cotenant/ui/internal/hosts"
)

// An axis cuts time into columns, which begin at round multiples of the step so that charts keep their shape.
type axis struct {
	to      time.Time
	step    time.Duration
	columns int
}

func (x axis) start(column int) time.Time { return x.to.Add(time.Duration(column-x.columns) * x.step) }

func (x axis) column(t time.Time) int {
	return int(math.Floor(float64(t.Sub(x.start(0))) / float64(x.step)))
}

// pastCharts is one metric of each GPU over an axis. The records behind it are many times its size, and are not kept.
type pastCharts struct {
	axis
	metric   int
	gpus     []pastChart
	troubled []bool // the columns that have a finding
}

type pastChart struct {
	label  string
	full   float64
	values []config.Maybe[float64]
}

func readCharts(paths config.Paths, x axis, metric int) (pastCharts, error) {
	records, err := history.Read(paths, x.start(0), x.to, x.step)
	charts := pastCharts{axis: x, metric: metric, troubled: make([]bool, x.columns)}
	recorded := hosts.GPUMetrics[metric].Recorded
	for _, record := range records {
		if len(record.Findings) > 0 {
			charts.markTroubled(record.From, record.To)
		}
		for _, gpu := range record.GPUs {
			if slices.ContainsFunc(charts.gpus, func(c pastChart) bool { return c.label == gpu.Label }) {
				continue
			}
			chart := pastChart{label: gpu.Label, full: 100}
			chart.values = history.Series(records, gpu.Label, recorded, x.start(0), x.to, x.columns)
			if recorded == history.Memory {
				chart.full = float64(gpu.MemoryTotal)
			}
			for _, value := range chart.values {
				chart.full = max(chart.full, value.Value)
			}
			charts.gpus = append(charts.gpus, chart)
		}
	}
	return charts, err
}

func (c *pastCharts) markTroubled(from, to time.Time) {
	for column := max(c.column(from), 0); column < c.columns && c.start(column).Before(to); column++ {
		c.troubled[column] = true
	}
}
