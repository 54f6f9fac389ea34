package tabular

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

// MaxLineBytes is the longest line that can be read.
const MaxLineBytes = 16 << 20

// A Line is a line of text without its line end.
type Line struct {
	Number int // in the file, from 1
	Text   string
}

// Lines streams the lines that hold something, without their trailing spaces. A spreadsheet's blank row of bare
// separators holds nothing. An error names the file and the line, and ends the sequence.
func Lines(name string, r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		for line, err := range EveryLine(name, r) {
			if err != nil {
				yield(line, err)
				return
			}
			if _, forExcel := separatorLine(line.Text); (forExcel && line.Number == 1) || isBlank(line.Text) {
				continue
			}
			line.Text = strings.TrimRight(line.Text, " ")
			if !yield(line, nil) {
				return
			}
		}
	}
}

func isBlank(line string) bool { return strings.Trim(line, " \t\u00a0,;") == "" }

// EveryLine is Lines with the blank ones, and with their trailing spaces.
func EveryLine(name string, r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		scanner := bufio.NewScanner(decode(r))
		scanner.Buffer(make([]byte, 64<<10), MaxLineBytes)
		scanner.Split(splitLines())
		number := 1
		for ; scanner.Scan(); number++ {
			// Files that were joined with cat have a byte-order mark in the middle.
			text := strings.TrimPrefix(scanner.Text(), "\ufeff")
			if err := checkText(text); err != nil {
				yield(Line{}, fmt.Errorf("%s:%d: %w", name, number, err))
				return
			}
			if !yield(Line{number, text}, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{}, fmt.Errorf("%s:%d: the line is longer than %dM, which is the limit: is this a text file?", name, number, MaxLineBytes>>20))
		} else if err != nil {
			yield(Line{}, fmt.Errorf("cannot read %s: %w", name, err))
		}
	}
}

// splitLines ends a line at LF, CRLF or a bare CR.
func splitLines() bufio.SplitFunc {
	searched := 0 // so that a long line is not searched again with every read
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		end := bytes.IndexAny(data[searched:], "\r\n")
		if end < 0 && atEOF && len(data) > 0 {
			searched = 0
			return len(data), data, nil
		}
		if end < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		end += searched
		if data[end] == '\r' && end == len(data)-1 && !atEOF {
			searched = end // an LF may follow
			return 0, nil, nil
		}
		searched = 0
		if bytes.HasPrefix(data[end:], []byte("\r\n")) {
			return end + 2, data[:end], nil
		}
		return end + 1, data[:end], nil
	}
}
