// Package tabular reads tables and files of lines as people, Windows and spreadsheets save them.
package tabular

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode gives UTF-8 without a byte-order mark, from UTF-8 or from UTF-16 with one.
func decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// checkText says why a line is not text, if it is not.
func checkText(line string) error {
	switch {
	case strings.HasPrefix(line, "PK\x03\x04"), strings.HasPrefix(line, "\xd0\xcf\x11\xe0"):
		return errors.New("this is a workbook (.xlsx, .xls, .ods) or a zip archive, not text: save it as CSV UTF-8")
	case strings.HasPrefix(line, "\x1f\x8b"):
		return errors.New("this is compressed with gzip: unpack it first")
	case strings.Contains(line, "\x00"):
		return errors.New("it holds a NUL byte, so it is binary or UTF-16 without a byte-order mark: save it as UTF-8 text")
	case !utf8.ValidString(line):
		return errors.New("it is not UTF-8 (Windows-1252, perhaps): save it as UTF-8")
	}
	return nil
}

// separatorLine reads the line "sep=;", by which a file tells Excel its separator.
func separatorLine(line string) (separator rune, ok bool) {
	line = strings.Trim(line, `" `)
	if len(line) != len("sep=;") || !strings.EqualFold(line[:4], "sep=") {
		return 0, false
	}
	return rune(line[4]), strings.ContainsRune(",;\t|:", rune(line[4]))
}
