package tabular

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A Table is a header and the rows below it that hold something.
type Table struct {
	Name      string   // of its file
	Columns   []string // as the header spells them; one that has no name is ""
	Rows      []Row
	Separator rune

	index map[string]int
}

// A Row has a cell for each column, without the spaces around it.
type Row struct {
	Line  int
	Cells []string

	table *Table
}

// Key is the form in which column names are compared: "Batch Size", "batch-size" and "batch_size" have the same.
func Key(column string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFC.String(column)), func(r rune) bool {
		return unicode.IsSpace(r) || r == '_' || r == '-'
	})
	return strings.Join(words, "_")
}

// Column finds a column by its name, or gives -1.
func (t *Table) Column(name string) int {
	if i, ok := t.index[name]; ok {
		return i
	}
	if i, ok := t.index[Key(name)]; ok {
		return i
	}
	return -1
}

// Has reports whether there is such a column.
func (t *Table) Has(column string) bool { return t.Column(column) >= 0 }

// Get gives a cell, or "" if there is no such column.
func (r Row) Get(column string) string {
	if i := r.table.Column(column); i >= 0 {
		return r.Cells[i]
	}
	return ""
}

// Number reads a cell as a finite number.
func (r Row) Number(column string) (float64, error) {
	cell := r.Get(column)
	number, err := strconv.ParseFloat(cell, 64)
	switch {
	case err == nil && !math.IsNaN(number) && !math.IsInf(number, 0):
		return number, nil
	case cell == "":
		return 0, r.Errorf("%s is empty, and must be a number", column)
	case LocalNumber(cell):
		return 0, r.Errorf("%s is %q, whose comma is ambiguous: write numbers with a decimal point and no thousands separator", column, cell)
	}
	return 0, r.Errorf("%s is %.60q, which is not a number", column, cell)
}

// Errorf makes an error that begins with the row's file and line.
func (r Row) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.table.Name, r.Line, fmt.Errorf(format, args...))
}

// LocalNumber reports whether a cell could be a number with a decimal comma or a thousands comma, such as 0,5 or 1.234,5.
func LocalNumber(cell string) bool {
	digits := strings.Map(func(r rune) rune {
		if r == ',' || r == '.' || r == '\u00a0' || r == '\u202f' {
			return -1
		}
		return r
	}, cell)
	_, err := strconv.ParseFloat(digits, 64)
	return err == nil && strings.Count(cell, ",") == 1
}

// AsText keeps a spreadsheet that opens a CSV file from running a cell as a formula. Numbers stay numbers.
func AsText(cell string) string {
	trimmed := strings.TrimLeft(cell, " \t\r\n")
	if trimmed == "" || !strings.ContainsRune("=+-@", rune(trimmed[0])) {
		return cell
	}
	if _, err := strconv.ParseFloat(trimmed, 64); err == nil && strings.Trim(trimmed, "0123456789+-.eE") == "" {
		return cell
	}
	return "'" + cell
}
