package joblog

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"regexp"
	"slices"

	"github.com/charmbracelet/x/ansi"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// A printer turns a job's bytes into what the reader asked for.
type printer struct {
	out    *bufio.Writer
	screen *screen // nil when raw
	width  int
	draft  []byte // the unfinished line that the terminal shows
	fetch  Fetch

	mark string
	grep *regexp.Regexp
	// While a tail of matching lines is sought, they go to lastMatches, which is cut to the tail's length.
	tail        config.Maybe[int]
	lastMatches [][]byte
}

func newPrinter(w io.Writer, options Options) *printer {
	p := &printer{out: bufio.NewWriterSize(w, 64<<10), width: options.Width, mark: options.Mark, grep: options.Grep, fetch: options.Fetch}
	if !options.Raw {
		p.screen = newScreen(p.emit)
	}
	return p
}

func (p *printer) print(ctx context.Context, path string, offset int64, tail config.Maybe[int]) (next int64, err error) {
	if p.grep != nil {
		p.tail = tail
		tail = config.Maybe[int]{}
	}
	if p.fetch != nil {
		return p.printParts(ctx, PartQuery{Path: []byte(path), Offset: offset, Tail: tail})
	}
	v, err := openView(path, offset)
	if err != nil {
		return 0, err
	}
	defer v.close()
	from, err := v.startOfTail(tail)
	if err != nil {
		return 0, err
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
	if p.grep != nil && !p.grep.Match(withoutEscapes(row)) {
		return
	}
	if p.width > 0 {
		p.redraw(nil)
		ended = ended || len(row) < longestRow
		row = forTerminal(row)
	} else {
		row = forPipe(row)
	}
	if p.picksLines() {
		p.emitWhole(slices.Concat([]byte(p.mark), row, []byte("\n")))
		return
	}
	_, _ = p.out.Write(row)
	if ended {
		_ = p.out.WriteByte('\n')
	}
}

// picksLines reports whether the lines are among other logs', or chosen from their own. An unfinished one is then not shown.
func (p *printer) picksLines() bool { return p.mark != "" || p.grep != nil }

func withoutEscapes(row []byte) []byte {
	if bytes.IndexByte(row, escape) < 0 {
		return row
	}
	return []byte(ansi.Strip(string(row)))
}

func (p *printer) emitWhole(line []byte) {
	if p.tail.Known {
		p.lastMatches = append(p.lastMatches, line)
		p.lastMatches = p.lastMatches[max(len(p.lastMatches)-p.tail.Value, 0):]
		return
	}
	if p.out.Available() < len(line) {
		_ = p.out.Flush() // the error stays, for the next write to report
	}
	_, _ = p.out.Write(line)
}

func (p *printer) flush() error {
	p.tail = config.Maybe[int]{}
	for _, line := range p.lastMatches {
		p.emitWhole(line)
	}
	p.lastMatches = nil
	return p.out.Flush()
}

func (p *printer) pause() error {
	if s := p.screen; s != nil {
		s.release(s.row)
		if p.width > 0 && !p.picksLines() {
			// A line that wraps could not be erased.
			p.redraw([]byte(text.Shorten(text.Clean(string(bytes.Join(s.rows, []byte("  ")))), p.width-1)))
		}
	}
	return p.flush()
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
	return p.flush()
}
