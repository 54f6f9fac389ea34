package joblog

import (
	"cmp"
	"context"
	"io"
	"regexp"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

const (
	// tailBudget bounds the search for the start of a line. It holds a night of progress bars.
	tailBudget = 32 << 20
	// redrawnLines is how many lines more than were asked for are read, where most of them only redraw others.
	redrawnLines = 4096
	longestPause = 200 * time.Millisecond
)

// Tail returns a log's last n lines, with progress bars collapsed. Of a very long line it gives the end.
// The lines are untrusted text. A log that does not exist is empty, here and in the other readers.
func Tail(path string, n int) ([]string, error) {
	v, err := openView(path, 0)
	if err != nil {
		return nil, err
	}
	defer v.close()
	return v.tail(n, tailBudget, longestRow/2)
}

// LastLine returns the last line that has something on it, or "". It is cheap enough to call for each job on a screen.
func LastLine(path string) string {
	v, err := openView(path, 0)
	if err != nil {
		return ""
	}
	defer v.close()
	lines, _ := v.tail(8, 8<<10, 4<<10)
	for i := len(lines) - 1; i >= 0; i-- {
		if strings.TrimSpace(text.Clean(lines[i])) != "" {
			return strings.TrimSpace(lines[i])
		}
	}
	return ""
}

func (v *view) tail(n int, budget, longestLine int64) ([]string, error) {
	n = int(min(int64(n), v.size))
	if n <= 0 {
		return nil, nil
	}
	for count := n; ; count = min(8*count, n+redrawnLines) {
		starts, exhausted, err := v.lastLines(count, budget+int64(n)<<10)
		if err != nil {
			return nil, err
		}
		lines, err := v.render(starts, longestLine)
		if err != nil || len(lines) >= n || exhausted || count == n+redrawnLines {
			return lines[max(0, len(lines)-n):], err
		}
	}
}

func (v *view) render(starts []int64, longestLine int64) (lines []string, err error) {
	s := newScreen(func(row []byte, _ bool) { lines = append(lines, string(row)) })
	from := starts[0]
	for i, start := range starts {
		end := v.size
		if i+1 < len(starts) {
			end = starts[i+1]
		}
		if end-start > longestLine {
			if err := v.copy(s, from, start); err != nil {
				return nil, err
			}
			from = end - longestLine
		}
	}
	err = v.copy(s, from, v.size)
	s.finish()
	return lines, err
}

// Options say how much of a log is shown, and in what form. The zero Options give all of it, with progress bars collapsed.
type Options struct {
	// Tail is a number of lines.
	Tail config.Maybe[int]
	// Raw gives the job's bytes unchanged. Without it, no escape sequence but a colour passes.
	Raw bool
	// Width is that of the terminal being written to, if it is one. A terminal gets no controls but colours and tabs,
	// and sees an unfinished line, such as a progress bar, as it changes.
	Width int
	// Mark goes before each line. Lines are then written whole, so that several logs can share a writer.
	Mark string
	// Grep keeps only the lines that it matches, and Tail then counts those.
	Grep *regexp.Regexp
	// Fetch is set for a log on another machine.
	Fetch Fetch
}

// A Fetch calls ReadPart on another machine.
type Fetch func(context.Context, PartQuery) (Part, error)

// Copy writes a log as it is now.
func Copy(w io.Writer, path string, options Options) error {
	return Follow(context.Background(), w, path, options, func() bool { return true })
}

// Follow writes a log as it grows, until done reports that nothing more will be added. It asks done up to five times a second.
func Follow(ctx context.Context, w io.Writer, path string, options Options, done func() bool) error {
	p := newPrinter(w, options)
	err := follow(ctx, p, path, options.Tail, done)
	return cmp.Or(err, p.finish())
}

func follow(ctx context.Context, p *printer, path string, tail config.Maybe[int], done func() bool) error {
	var offset int64
	for pause := longestPause / 20; ; pause = min(2*pause, longestPause) {
		// Asked before the read, so that the last output is never missed.
		ended := done()
		next, err := p.print(ctx, path, offset, tail)
		if err != nil || ended {
			return err
		}
		if err := p.pause(); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		offset = next
		tail = config.Maybe[int]{}
	}
}
