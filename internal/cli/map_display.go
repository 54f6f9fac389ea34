package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"cotenant/internal/base/text"
	"cotenant/internal/runner/workers"
)

// A mapDisplay keeps a progress bar below the remarks on a terminal. Elsewhere it writes a line now and then.
type mapDisplay struct {
	mu       sync.Mutex
	gauge    workers.Gauge
	terminal bool
	shown    string
	shownAt  time.Time
}

const progressLineEvery = 30 * time.Second

func newMapDisplay() *mapDisplay {
	d := &mapDisplay{terminal: isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb"}
	if d.terminal {
		d.gauge.Bar = []string{"#", "."}
		if text.InUTF8(os.Getenv) {
			d.gauge.Bar = []string{"█", "·"}
		}
	}
	return d
}

func (d *mapDisplay) progress(p workers.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gauge.Add(p)
	line := text.Clean(d.gauge.Line())
	switch {
	case line == d.shown:
	case d.terminal:
		width, _, _ := term.GetSize(int(os.Stderr.Fd()))
		if width <= 0 {
			width = 80
		}
		d.shown = line
		fmt.Fprint(os.Stderr, "\r", text.Shorten(line, width-1), "\x1b[K")
	case d.shownAt.IsZero() && p.Workers == 0 && p.Waiting == "":
	case p.At.Sub(d.shownAt) >= progressLineEvery:
		d.shown = line
		d.shownAt = p.At
		remark("%s", line)
	}
}

func (d *mapDisplay) remark(sentence string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	remark("%s", sentence)
}

func (d *mapDisplay) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
}

func (d *mapDisplay) erase() {
	if d.terminal && d.shown != "" {
		d.shown = ""
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
