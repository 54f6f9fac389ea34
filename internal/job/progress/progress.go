// Package progress tells how far a job has come, from the progress bar at the end of its log.
package progress

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/joblog"
)

// Progress is what a bar says.
type Progress struct {
	Percent float64                 `json:"percent"`
	EndsAt  config.Maybe[time.Time] `json:"ends_at"`
	// WholeJob is set when the bar seems to span the job, and not one epoch or a download. Only then is its end the job's.
	WholeJob bool `json:"whole_job"`
}

// Describe gives "42%, ends about 14:10".
func (p Progress) Describe(now time.Time) string {
	percent := fmt.Sprintf("%d%%", int(p.Percent))
	if !p.WholeJob {
		percent = "bar at " + percent
	}
	if !p.EndsAt.Known {
		return percent
	}
	return percent + ", ends about " + text.Moment(p.EndsAt.Value, now)
}

// More of a log is read only when its last bar is part of something that was drawn earlier.
var windows = []int64{8 << 10, 256 << 10, 4 << 20}

const (
	// A bar that more lines than this have followed was abandoned.
	mostLinesAfter = 20
	longestFrame   = 4 << 10
	// tqdm ends each drawing of an inner bar by moving the cursor back up.
	cursorUp = "\x1b[A"
)

// Read gives the progress of a running job that started at some time. It reads the log, so it is not for the daemon's loop.
func Read(log string, started, now time.Time) config.Maybe[Progress] {
	var found config.Maybe[bar]
	var written time.Time
	for _, window := range windows {
		output, lastWritten, err := joblog.End(log, window)
		if err != nil {
			break
		}
		written = lastWritten
		found = lastBar(output)
		if !found.Value.needsEarlier || int64(len(output)) < window {
			break
		}
	}
	if !found.Known {
		return config.Maybe[Progress]{}
	}
	return found.Value.progress(started, written, now)
}

// lastBar finds the outermost of the bars that are being drawn.
func lastBar(output []byte) config.Maybe[bar] {
	var inner config.Maybe[bar]
	passed := 0
	for start, frame := range framesBackward(output) {
		nested := bytes.HasSuffix(frame, []byte(cursorUp))
		if nested && inner.Known {
			continue
		}
		b, isBar := parseBar(frame)
		switch {
		case !isBar:
			passed++
		case nested:
			b.needsEarlier = true
			b.partOfJob = true
			inner = config.Known(b)
		default:
			// An outer bar was last drawn when the inner one began.
			b.age = inner.Value.elapsed.Value
			return config.Known(b.withEpochFrom(output[:start]))
		}
		if passed > mostLinesAfter {
			break
		}
	}
	return inner
}

// framesBackward yields each line, or drawing of a line, that has something on it, with where it starts.
func framesBackward(output []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for end := len(output); end > 0; {
			start := bytes.LastIndexAny(output[:end], "\r\n") + 1
			frame := bytes.TrimRight(output[start:end], " \b")
			blank := len(bytes.Trim(frame, " "+cursorUp)) == 0
			if !blank && !yield(start, frame) {
				return
			}
			end = start - 1
		}
	}
}

func (b bar) progress(started, written, now time.Time) config.Maybe[Progress] {
	fraction := b.fraction
	left := b.left
	drawn := written.Add(-b.age)
	if b.epochs > 0 {
		fraction = (float64(b.epoch-1) + b.fraction) / float64(b.epochs)
		seconds := left.Value.Seconds() + float64(b.epochs-b.epoch)*b.length.Value.Seconds()
		left = durationOf(seconds)
		left.Known = left.Known && b.left.Known && b.length.Known
	}
	if fraction >= 1 {
		return config.Maybe[Progress]{} // the job has gone on to something else
	}
	spansMost := b.elapsed.Known && 2*b.elapsed.Value >= drawn.Sub(started)
	p := Progress{
		Percent:  math.Floor(1000*fraction+1e-9) / 10,
		WholeJob: b.epochs > 0 || (spansMost && !b.partOfJob),
	}
	end := drawn.Add(left.Value).Truncate(time.Second)
	if left.Known && end.After(now.Add(-time.Minute)) {
		p.EndsAt = config.Known(end)
	}
	return config.Known(p)
}
