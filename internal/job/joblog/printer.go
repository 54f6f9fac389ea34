package joblog

import (
	"bufio"
	"bytes"
	"io"
	"math"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A printer turns a job's bytes into what the reader asked for.
type printer struct {
	out    *bufio.Writer
	screen *screen // nil when raw
	width  int
	draft  []byte // the unfinished line that the terminal shows
}

func newPrinter(w io.Writer, options Options) *printer {
	p := &printer{out: bufio.NewWriterSize(w, 64<<10), width: options.Width}
	if !options.Raw {
		p.screen = newScreen(p.emit)
	}
	return p
}

func (p *printer) print(path string, offset int64, tail config.Maybe[int]) (next int64, err error) {
	v, err := openView(path, offset)
	if err != nil {
		return 0, err
	}
	defer v.close()
	var from int64
	if tail.Known {
		starts, _, err := v.lastLines(tail.Value, math.MaxInt64)
		if err != nil {
			return 0, err
		}
		from = append(starts, v.size)[0]
	}
	return v.end, v.copy(p, from, v.size)
}

// Write implements io.Writer.
func (p *printer) Write(output []byte) (int, error) {
	if p.screen == nil {
		return p.out.Write(output)
	}
	_, _ = p.screen.Write(output)
	_, err := p.out.Write(nil) // an earlier failure, such as a closed pipe
	return len(output), err
}

func (p *printer) emit(row []byte, ended bool) {
	if p.width > 0 {
		p.redraw(nil)
		row, ended = forTerminal(row), ended || len(row) < longestRow
	}
	_, _ = p.out.Write(row)
	if ended {
		_ = p.out.WriteByte('\n')
	}
}

func (p *printer) pause() error {
	if s := p.screen; s != nil {
		s.release(s.row)
		if p.width > 0 {
			// A line that wraps could not be erased.
			p.redraw([]byte(text.Shorten(text.Clean(string(bytes.Join(s.rows, []byte("  ")))), p.width-1)))
		}
	}
	return p.out.Flush()
}

func (p *printer) redraw(draft []byte) {
	if bytes.Equal(draft, p.draft) {
		return
	}
	if len(p.draft) > 0 {
		_, _ = p.out.WriteString("\r\x1b[K")
	}
	_, _ = p.out.Write(draft)
	p.draft = draft
}

func (p *printer) finish() error {
	if p.screen != nil {
		p.screen.finish()
		p.redraw(nil)
	}
	return p.out.Flush()
}

// forTerminal keeps a row's colours and tabs, and makes the rest harmless.
func forTerminal(row []byte) (safe []byte) {
	coloured := false
	for {
		i := bytes.IndexAny(row, "\t\x1b")
		if i < 0 {
			break
		}
		n := max(1, escapeLength(row[i:]))
		safe = append(safe, text.Clean(string(row[:i]))...)
		if control := row[i : i+n]; control[0] == '\t' || isColour(control) {
			safe, coloured = append(safe, control...), coloured || n > 1
		}
		row = row[i+n:]
	}
	safe = append(safe, text.Clean(string(row))...)
	if coloured {
		safe = append(safe, "\x1b[m"...)
	}
	return safe
}

func isColour(sequence []byte) bool {
	start, ends := bytes.CutSuffix(sequence, []byte("m"))
	return ends && string(bytes.TrimRight(start, "0123456789;:")) == "\x1b["
}
