package workers

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A Summary is what `map --json` prints. Its counts cover the whole results file, and its workers this run alone.
type Summary struct {
	Tasks     int `json:"tasks"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Left      int `json:"left"`
	// Earlier counts those that had a result before this run.
	Earlier int      `json:"resumed"`
	Elapsed float64  `json:"elapsed_s"`
	Workers []*Share `json:"workers"`
	// FirstFailure is untrusted text.
	FirstFailure string `json:"-"`
}

// A Share is the work of the workers that had one number on the same GPUs.
type Share struct {
	Worker int     `json:"worker"`
	GPUs   []int   `json:"gpus"`
	Tasks  int     `json:"tasks"`
	Failed int     `json:"failed"`
	Busy   float64 `json:"busy_s"`
	Starts int     `json:"starts"`
	Log    string  `json:"log"`

	labels string
	busy   time.Duration
}

func (c *crew) shareOf(w *worker) *Share {
	share := &Share{Worker: w.number, GPUs: []int{}, Log: c.logOf(w.number)}
	var labels []string
	for _, device := range w.claim.Grant.Devices {
		share.GPUs = append(share.GPUs, device.Index)
		labels = append(labels, device.Label)
	}
	share.labels = cmp.Or(strings.Join(labels, ","), "-")
	for _, known := range c.summary.Workers {
		if known.Worker == share.Worker && known.labels == share.labels {
			return known
		}
	}
	c.summary.Workers = append(c.summary.Workers, share)
	return share
}

func (c *crew) sumUp() *Summary {
	s := c.summary
	s.Succeeded += c.board.succeeded
	s.Failed += c.board.failed
	s.FirstFailure = c.board.firstFailure
	s.Left = s.Tasks - s.Succeeded - s.Failed
	s.Elapsed = time.Since(c.started).Round(time.Millisecond).Seconds()
	for _, share := range s.Workers {
		share.Busy = share.busy.Round(time.Millisecond).Seconds()
	}
	slices.SortStableFunc(s.Workers, func(a, b *Share) int { return a.Worker - b.Worker })
	return &s
}

// Table has a row for each worker.
func (s *Summary) Table() [][]string {
	rows := [][]string{{"WORKER", "GPU", "TASKS", "SHARE", "FAILED", "BUSY", "STARTS", "LOG"}}
	for _, w := range s.Workers {
		percent := 100 * float64(w.Tasks) / float64(max(s.Succeeded+s.Failed-s.Earlier, 1))
		rows = append(rows, []string{
			strconv.Itoa(w.Worker), w.labels, strconv.Itoa(w.Tasks), fmt.Sprintf("%.0f%%", percent),
			strconv.Itoa(w.Failed), text.Duration(w.busy), strconv.Itoa(w.Starts), w.Log,
		})
	}
	return rows
}

// String is one sentence.
func (s *Summary) String() string {
	said := fmt.Sprintf("%s: %d succeeded, %d failed", text.Count(s.Tasks, "task"), s.Succeeded, s.Failed)
	if s.Left > 0 {
		said += fmt.Sprintf(", %d left", s.Left)
	}
	if s.Earlier > 0 {
		said += fmt.Sprintf(" (%d before this run)", s.Earlier)
	}
	return said + ", in " + text.Duration(time.Duration(s.Elapsed*float64(time.Second)))
}

// Progress is how a run stands at a moment.
type Progress struct {
	Tasks, Done, Failed, Workers int
	// Waiting says why another worker cannot start.
	Waiting string
	At      time.Time
}

// A Gauge turns a run's progress into a line of text.
type Gauge struct {
	// Bar is what the bar is drawn with, when there is one: its full and its empty character.
	Bar     []string
	samples []Progress // at moments when a task had just ended, oldest first
	last    config.Maybe[Progress]
}

// The rate is that of the last minute, so that it follows workers as they join, but of enough tasks to be steady.
const (
	rateWindow  = time.Minute
	rateSamples = 20
	barWidth    = 20
)

// Add takes in a moment.
func (g *Gauge) Add(p Progress) {
	if last, known := g.last.Get(); known && p.Done > last.Done {
		g.samples = append(g.samples, p)
	}
	for len(g.samples) > rateSamples && p.At.Sub(g.samples[0].At) > rateWindow {
		g.samples = g.samples[1:]
	}
	g.last = config.Known(p)
}

// Line spells the last moment.
func (g *Gauge) Line() string {
	p := g.last.Value
	parts := []string{fmt.Sprintf("%d%%", 100*p.Done/max(p.Tasks, 1)), fmt.Sprintf("%d/%d", p.Done, p.Tasks)}
	if p.Workers == 0 && p.Waiting != "" {
		return parts[1] + "  waiting: " + p.Waiting
	}
	if len(g.Bar) == 2 {
		full := barWidth * p.Done / max(p.Tasks, 1)
		parts = slices.Insert(parts, 0, strings.Repeat(g.Bar[0], full)+strings.Repeat(g.Bar[1], barWidth-full))
	}
	if len(g.samples) > 1 {
		rate := float64(p.Done-g.samples[0].Done) / p.At.Sub(g.samples[0].At).Seconds()
		const century = 100 * 365 * 24 * 3600
		left := time.Duration(min(float64(p.Tasks-p.Done)/rate, century) * float64(time.Second))
		parts = append(parts, spellRate(rate), fmt.Sprintf("%s left (%s)", text.Duration(left), text.Moment(p.At.Add(left), p.At)))
	}
	parts = append(parts, text.Count(p.Workers, "worker"))
	if p.Failed > 0 {
		parts = append(parts, fmt.Sprintf("%d failed", p.Failed))
	}
	return strings.Join(parts, "  ")
}

func spellRate(perSecond float64) string {
	switch {
	case perSecond >= 100:
		return fmt.Sprintf("%.0f/s", perSecond)
	case perSecond >= 1:
		return fmt.Sprintf("%.1f/s", perSecond)
	case perSecond >= 1.0/60:
		return fmt.Sprintf("%.1f/min", perSecond*60)
	}
	return fmt.Sprintf("%.1f/h", perSecond*3600)
}
