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
		from = v.size
		if len(starts) > 0 {
			from = starts[0]
		}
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
		ended = ended || len(row) < longestRow
		row = forTerminal(row)
	} else {
		row = forPipe(row)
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
