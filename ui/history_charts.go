package ui

import (
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/history"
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
	values []reading
}

func readCharts(paths config.Paths, x axis, metric int) (pastCharts, error) {
	records, err := history.Read(paths, x.start(0), x.to, x.step)
	charts := pastCharts{axis: x, metric: metric, troubled: make([]bool, x.columns)}
	for _, record := range records {
		for column := max(x.column(record.From), 0); len(record.Findings) > 0 && column < x.columns && x.start(column).Before(record.To); column++ {
			charts.troubled[column] = true
		}
		for _, gpu := range record.GPUs {
			if slices.ContainsFunc(charts.gpus, func(c pastChart) bool { return c.label == gpu.Label }) {
				continue
			}
			chart := pastChart{gpu.Label, 100, history.Series(records, gpu.Label, recordedAs[metric], x.start(0), x.to, x.columns)}
			if recordedAs[metric] == history.Memory {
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
