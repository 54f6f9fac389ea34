package joblog

import (
	"bytes"
	"slices"
	"strconv"
	"unicode/utf8"
)

const (
	escape = 0x1b
	// reach is how many rows a program can go back up, as nested progress bars do.
	reach         = 32
	longestRow    = 64 << 10
	longestEscape = 512
)

// A screen acts on the controls that progress bars are drawn with: carriage return, backspace, cursor up and erase line.
// Other escape sequences stay in the text and take no room.
type screen struct {
	// emit gets each row once it can no longer change. A very long one comes in pieces, of which only the last has ended.
	emit func(row []byte, ended bool)

	rows     [][]byte
	row, at  int    // the cursor; at counts bytes
	unparsed []byte // the start of a character or sequence that the next write completes
}

func newScreen(emit func(row []byte, ended bool)) *screen {
	return &screen{emit: emit, rows: make([][]byte, 1, 2*reach)}
}

// Write implements io.Writer, and never fails.
func (s *screen) Write(output []byte) (int, error) {
	rest := output
	if len(s.unparsed) > 0 {
		rest = append(s.unparsed, output...) //nolint:gocritic // unparsed is replaced below
	}
	for len(rest) > 0 {
		n := s.step(rest)
		if n == 0 {
			break
		}
		rest = rest[n:]
		if len(s.rows[s.row]) >= longestRow {
			s.release(s.row)
			s.emit(s.rows[0], false)
			s.rows[0] = s.rows[0][:0]
			s.at = 0
		}
	}
	s.unparsed = bytes.Clone(rest)
	return len(output), nil
}

func (s *screen) step(output []byte) (used int) {
	switch output[0] {
	case '\n':
		s.down()
	case '\r':
		s.at = 0
	case '\b':
		_, size := utf8.DecodeLastRune(s.rows[s.row][:s.at])
		s.at -= size
	case escape:
		n := escapeLength(output)
		if n == 0 {
			return 0
		}
		obeyed := s.obey(output[:n])
		if !obeyed {
			s.replace(escapeLength(s.rows[s.row][s.at:]), output[:n])
		}
		return n
	default:
		return s.print(output)
	}
	return 1
}

func (s *screen) down() {
	s.row++
	s.at = 0
	if s.row == len(s.rows) {
		s.rows = append(s.rows, nil)
	}
	if s.row == 2*reach-1 {
		s.release(reach)
	}
}

// release emits the top n rows.
func (s *screen) release(n int) {
	for _, row := range s.rows[:n] {
		s.emit(row, true)
	}
	s.rows = slices.Delete(s.rows, 0, n)
	s.row -= n
}

// finish emits everything.
func (s *screen) finish() {
	s.row = len(s.rows) - 1
	s.release(s.row)
	if last := append(s.rows[0], s.unparsed...); len(last) > 0 { //nolint:gocritic // the screen is done with
		s.emit(last, false)
	}
}

func (s *screen) print(output []byte) (used int) {
	text := output[:min(len(output), longestRow)]
	for i, b := range text {
		if b <= escape && (b == '\n' || b == '\r' || b == '\b' || b == escape) {
			text = text[:i]
			break
		}
	}
	// The text covers as many characters as it has, and the sequences among them.
	under := s.rows[s.row][s.at:]
	covered := 0
	for used < len(text) {
		size := 1
		if text[used] >= utf8.RuneSelf {
			if !utf8.FullRune(output[used:]) {
				break
			}
			_, size = utf8.DecodeRune(output[used:])
		}
		used += size
		if covered < len(under) {
			covered += cellLength(under[covered:])
		}
	}
	s.replace(covered, output[:used])
	return used
}

func cellLength(row []byte) (n int) {
	for n < len(row) && row[n] == escape {
		n += max(1, escapeLength(row[n:]))
	}
	_, size := utf8.DecodeRune(row[n:])
	return n + size
}

func (s *screen) replace(covered int, text []byte) {
	s.rows[s.row] = slices.Replace(s.rows[s.row], s.at, s.at+covered, text...)
	s.at += len(text)
}

func (s *screen) obey(sequence []byte) (obeyed bool) {
	if len(sequence) < 3 || sequence[1] != '[' {
		return false
	}
	count, _ := strconv.Atoi(string(sequence[2 : len(sequence)-1]))
	final := sequence[len(sequence)-1]
	switch {
	case final == 'A' || final == 'F':
		s.row = max(0, s.row-max(1, count))
		s.at = 0
	case final == 'G' && count <= 1:
		s.at = 0
	case final == 'K' && count == 0:
		s.rows[s.row] = s.rows[s.row][:s.at]
	case final == 'K' && count == 2:
		s.rows[s.row] = s.rows[s.row][:0]
		s.at = 0
	default:
		return false
	}
	return true
}

// escapeLength measures the sequence that text begins with. It is 0 when there is none, or it is not complete.
func escapeLength(text []byte) int {
	if len(text) < 2 || text[0] != escape {
		return 0
	}
	kind := text[1]
	if kind < ' ' || kind > '~' {
		return 1
	}
	if kind != '[' && kind != ']' {
		return 2
	}
	for i := 2; i < len(text); i++ {
		b := text[i]
		switch {
		case kind == '[' && b >= '@' && b <= '~', kind == ']' && b == '\a':
			return i + 1
		case b < ' ', kind == '[' && b > '~', i == longestEscape:
			return i
		}
	}
	return 0
}
