package progress

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A bar is one drawing of a progress bar.
type bar struct {
	fraction              float64
	elapsed, left, length config.Maybe[time.Duration]
	// age is how long before the log's last write it was drawn.
	age time.Duration
	// epoch counts from 1. Both are 0 unless both are known.
	epoch, epochs int
	partOfJob     bool
	// needsEarlier is set when earlier output may say what it is a part of.
	needsEarlier bool
}

var (
	// As in "Epoch 2:  40%|████      | 4/10 [00:08<00:12,  2.00s/it]". Lightning and the Hugging Face Trainer draw these too.
	tqdmBar = text.Pattern(`^(.*?)(\d{1,3})%(?:\|[^|]*\|)? ([\d.]+\w?)/([\d.]+\w?) \[([\d:]+)<([\d:]+|\?)`)
	// As in "  4/10 ━━━━━━━━ 12s 2s/step", and before Keras 3 "  4/10 [===>......] - ETA: 12s".
	kerasBar = text.Pattern(`^ *(\d+)/(\d+) (?:━+ |\[[=>.]+\] - (?:ETA: )?)(\d+s|[\d:]+)(?: (\d+(?:s|ms|us))/)?`)

	epochOfTotal = text.Pattern(`(?i)\bepoch\W{0,3}(\d{1,7}) ?/ ?(\d{1,7})\b`)
	namesAPart   = text.Pattern(`(?i)\bepoch\W{0,3}\d|download|loading|sanity|valid|\bmap\b|tokeniz`)
)

func parseBar(frame []byte) (b bar, isBar bool) {
	if len(frame) > longestFrame || !bytes.ContainsRune(frame, '/') {
		return bar{}, false
	}
	line := ansi.Strip(string(frame))
	if match := tqdmBar().FindStringSubmatch(line); match != nil {
		return fromTqdm(match), true
	}
	if match := kerasBar().FindStringSubmatch(line); match != nil {
		return fromKeras(match), true
	}
	return bar{}, false
}

func fromTqdm(match []string) bar {
	title := match[1]
	b := bar{
		elapsed:   parseClock(match[5]),
		left:      parseClock(match[6]),
		partOfJob: namesAPart().MatchString(title),
	}
	b.fraction = number(match[2]) / 100
	// The counts are finer than the percentage, unless they are scaled, as 1.2M is.
	done := number(match[3])
	total := number(match[4])
	if done > 0 && total > 0 {
		b.fraction = min(done/total, 1)
	}
	if b.left.Known {
		b.length = config.Known(b.elapsed.Value + b.left.Value)
	}
	b.readEpoch([]byte(title))
	return b
}

func fromKeras(match []string) bar {
	total := max(number(match[2]), 1)
	b := bar{fraction: min(number(match[1])/total, 1), partOfJob: true, needsEarlier: true}
	clock := parseClock(strings.TrimSuffix(match[3], "s"))
	// A finished bar has the time that it took in the place of the time that is left.
	if b.fraction == 1 {
		b.left = config.Known(time.Duration(0))
		b.length = clock
		return b
	}
	b.left = clock
	b.length = durationOf(clock.Value.Seconds() / (1 - b.fraction))
	step, err := time.ParseDuration(match[4])
	nearItsEnd := b.fraction > 0.5 // where the time that is left is too coarse to scale up
	if err == nil && nearItsEnd {
		b.length = durationOf(step.Seconds() * total)
	}
	return b
}

// withEpochFrom finds the "Epoch 2/10" that Keras prints on the line above a bar.
func (b bar) withEpochFrom(earlier []byte) bar {
	if !b.needsEarlier {
		return b
	}
	lineStart := bytes.LastIndexByte(earlier, '\n')
	if lineStart < 0 {
		return b
	}
	above := earlier[bytes.LastIndexByte(earlier[:lineStart], '\n')+1 : lineStart]
	b.readEpoch(above[:min(len(above), longestFrame)])
	b.needsEarlier = false
	return b
}

func (b *bar) readEpoch(title []byte) {
	match := epochOfTotal().FindSubmatch(title)
	if match == nil {
		return
	}
	epoch := max(int(number(string(match[1]))), 1)
	epochs := int(number(string(match[2])))
	if epoch <= epochs {
		b.epoch = epoch
		b.epochs = epochs
	}
}

// number is 0 for what is not one.
func number(digits string) float64 {
	value, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return 0
	}
	return value
}

// parseClock reads 12, 03:12 or 1:03:12.
func parseClock(clock string) config.Maybe[time.Duration] {
	if clock == "?" {
		return config.Maybe[time.Duration]{}
	}
	seconds := 0.0
	for part := range strings.SplitSeq(clock, ":") {
		seconds = 60*seconds + number(part)
	}
	return durationOf(seconds)
}

// durationOf is unknown past a year, which only a bar's first steps say.
func durationOf(seconds float64) config.Maybe[time.Duration] {
	const year = 365 * 24 * 3600
	if seconds > year {
		return config.Maybe[time.Duration]{}
	}
	return config.Known(time.Duration(seconds * float64(time.Second)))
}
