package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/metric"
)

// Columns are what tells some jobs apart, and what they scored.
type Columns struct {
	// Params leaves out those in which the jobs of a sweep are all alike, unless it is listed with only one.
	Params  []string
	Metrics []string
}

// ColumnsOf names them in the order in which they were given.
func ColumnsOf(jobs []api.Job) Columns {
	first := map[int]*api.Job{}
	several := map[int]bool{}
	differs := map[string]bool{}
	var c Columns
	for i := range jobs {
		j := &jobs[i]
		for _, m := range j.Metrics {
			c.Metrics = appendNew(c.Metrics, m.Name)
		}
		model, seen := first[j.Sweep]
		if !seen {
			first[j.Sweep] = j
			model = j
		}
		several[j.Sweep] = seen
		for _, param := range j.Params {
			c.Params = appendNew(c.Params, param.Name)
			if !slices.Contains(model.Params, param) {
				differs[param.Name] = true
			}
		}
	}
	for id, only := range first {
		for _, param := range only.Params {
			differs[param.Name] = differs[param.Name] || !several[id]
		}
	}
	c.Params = slices.DeleteFunc(c.Params, func(name string) bool { return !differs[name] })
	return c
}

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

const longestCell = 24

// Titles heads the cells.
func (c Columns) Titles() []string { return slices.Concat(c.Params, c.Metrics) }

// Cells gives a job's value of each parameter and its last of each metric, or a dash. They are untrusted text.
func (c Columns) Cells(j *api.Job) []string {
	cells := make([]string, 0, len(c.Params)+len(c.Metrics))
	for _, name := range c.Params {
		cells = append(cells, cmp.Or(text.Shorten(valueOf(j, name).Value, longestCell), "-"))
	}
	for _, name := range c.Metrics {
		cells = append(cells, cmp.Or(metricOf(j, name).String(), "-"))
	}
	return cells
}

// Showing adds a column for the order, if it is by a metric's lowest or highest value.
func (c Columns) Showing(order Order) Columns {
	if isExtremeOf(c.Metrics, order.By) {
		c.Metrics = appendNew(slices.Clip(c.Metrics), order.By)
	}
	return c
}

func isExtremeOf(metrics []string, name string) bool {
	return slices.ContainsFunc(metrics, func(m string) bool { return name == m+".min" || name == m+".max" })
}

// metricOf gives NAME.min and NAME.max as if they were metrics of their own.
func metricOf(j *api.Job, name string) metric.Summary {
	for _, m := range j.Metrics {
		rest := strings.TrimPrefix(name, m.Name)
		switch {
		case name == m.Name:
			return m.Summary
		case rest == ".min":
			return metric.Summary{Last: m.Min}
		case rest == ".max":
			return metric.Summary{Last: m.Max}
		}
	}
	return metric.Summary{}
}

func valueOf(j *api.Job, param string) config.Maybe[string] {
	for _, p := range j.Params {
		if p.Name == param {
			return config.Known(p.Value)
		}
	}
	return config.Maybe[string]{}
}

// A sortKey is a number, or else a text, which comes after the numbers. The zero one is unknown.
type sortKey struct {
	known, isText bool
	number        float64
	text          string
}

func numberKey[T ~int | ~int64 | ~float64](value config.Maybe[T]) sortKey {
	return sortKey{known: value.Known, number: float64(value.Value)}
}

func textKey(s string) sortKey { return sortKey{known: true, isText: true, text: s} }

func paramKey(value config.Maybe[string]) sortKey {
	number, err := strconv.ParseFloat(value.Value, 64)
	switch {
	case !value.Known || math.IsNaN(number):
		return sortKey{}
	case err != nil:
		return textKey(value.Value)
	}
	return sortKey{known: true, number: number}
}

var stateOrder = []job.State{job.Running, job.Queued, job.Held, job.Succeeded, job.Failed, job.Cancelled, job.Skipped}

// jobColumns are what any job sorts by.
var jobColumns = map[string]func(j *api.Job, now time.Time) sortKey{
	"id":       func(j *api.Job, _ time.Time) sortKey { return numberKey(config.Known(j.ID)) },
	"name":     func(j *api.Job, _ time.Time) sortKey { return textKey(j.Name) },
	"priority": func(j *api.Job, _ time.Time) sortKey { return numberKey(config.Known(j.Priority)) },
	"energy":   func(j *api.Job, _ time.Time) sortKey { return numberKey(j.Energy) },
	"state": func(j *api.Job, _ time.Time) sortKey {
		return numberKey(config.Known(slices.Index(stateOrder, j.State)))
	},
	"gpu": func(j *api.Job, _ time.Time) sortKey {
		if len(j.GPUs) == 0 {
			return sortKey{}
		}
		return numberKey(config.Known(j.GPUs[0]))
	},
	"memory": func(j *api.Job, _ time.Time) sortKey {
		if j.State.Waiting() {
			return numberKey(j.Memory)
		}
		return numberKey(cmp.Or(j.UsedMemory, j.PeakMemory, j.Memory))
	},
	"time": func(j *api.Job, now time.Time) sortKey {
		return numberKey(config.Known(j.EndedAt.Or(now).Sub(j.StartedAt.Or(j.SubmittedAt))))
	},
}

// An Order sorts jobs by a metric (NAME, NAME.min or NAME.max), a parameter or a column, in that precedence.
type Order struct {
	By         string
	Descending bool
}

// ParseOrder reads NAME or -NAME.
func ParseOrder(typed string) Order {
	name, descending := strings.CutPrefix(typed, "-")
	return Order{By: name, Descending: descending}
}

// lowerIsBetter has the parts of names of metrics that are to be made small.
var lowerIsBetter = strings.Fields("loss err error errors ppl perplexity nll bpb bpc mse rmse mae mape wer cer eer fid kl lpips regret cost time runtime latency")

// BestFirst guesses from a metric's name whether high or low values are good.
func BestFirst(metric string) Order {
	name := strings.ToLower(metric)
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
	lower := strings.Contains(name, "loss") || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(lowerIsBetter, word) })
	return Order{By: metric, Descending: !lower}
}

// Describe gives "highest val_acc first".
func (o Order) Describe() string {
	if o.Descending {
		return "highest " + o.By + " first"
	}
	return "lowest " + o.By + " first"
}

// Sort returns the jobs in order. Those whose value is unknown or not finite go last, either way round.
func (o Order) Sort(jobs []api.Job, now time.Time) ([]*api.Job, error) {
	keyOf, err := o.keyIn(jobs, now)
	if err != nil {
		return nil, err
	}
	type keyed struct {
		sortKey
		job *api.Job
	}
	all := make([]keyed, len(jobs))
	for i := range jobs {
		all[i] = keyed{keyOf(&jobs[i]), &jobs[i]}
	}
	slices.SortFunc(all, func(a, b keyed) int { return cmp.Or(o.compare(a.sortKey, b.sortKey), a.job.ID-b.job.ID) })
	sorted := make([]*api.Job, len(all))
	for i, k := range all {
		sorted[i] = k.job
	}
	return sorted, nil
}

func (o Order) compare(a, b sortKey) int {
	switch {
	case a.rank() != b.rank():
		return a.rank() - b.rank()
	case o.Descending:
		a, b = b, a
	}
	return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.text, b.text))
}

func (k sortKey) rank() int {
	switch {
	case !k.known:
		return 2
	case k.isText:
		return 1
	}
	return 0
}

func (o Order) keyIn(jobs []api.Job, now time.Time) (func(*api.Job) sortKey, error) {
	var metrics, params []string
	for i := range jobs {
		for _, m := range jobs[i].Metrics {
			metrics = appendNew(metrics, m.Name)
		}
		for _, param := range jobs[i].Params {
			params = appendNew(params, param.Name)
		}
	}
	column := jobColumns[strings.ToLower(o.By)]
	switch {
	case slices.Contains(metrics, o.By) || isExtremeOf(metrics, o.By):
		return func(j *api.Job) sortKey { return numberKey(metricOf(j, o.By).Last) }, nil
	case slices.Contains(params, o.By):
		return func(j *api.Job) sortKey { return paramKey(valueOf(j, o.By)) }, nil
	case column != nil:
		return func(j *api.Job) sortKey { return column(j, now) }, nil
	case len(jobs) == 0:
		return nil, nil
	}
	known := slices.Concat(metrics, params, slices.Sorted(maps.Keys(jobColumns)))
	return nil, fmt.Errorf("these jobs have no %q, only %s: to read it from their logs, `cotenant set IDS --metric NAME`", o.By, text.List(known))
}
