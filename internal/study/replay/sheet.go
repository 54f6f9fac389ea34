package replay

import (
	"fmt"
	"slices"

	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
)

// A sheet is a table whose columns go by several names, as the public traces spell them.
type sheet struct {
	*tabular.Table
	read map[string]bool
	// err is the first bad cell.
	err error
}

// column gives the first of some names that the table has, or "".
func (s *sheet) column(names ...string) string {
	at := slices.IndexFunc(names, s.Has)
	if at < 0 {
		return ""
	}
	if s.read == nil {
		s.read = map[string]bool{}
	}
	s.read[tabular.Key(names[at])] = true
	return names[at]
}

func (s *sheet) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *sheet) text(row tabular.Row, column string) string {
	if column == "" {
		return ""
	}
	return row.Get(column)
}

// number reads a cell that must be from least to most. It is 0 if the table has no such column.
func (s *sheet) number(row tabular.Row, column string, least, most float64) float64 {
	if column == "" {
		return 0
	}
	n, err := row.Number(column)
	if err == nil && (n < least || n > most) {
		err = row.Errorf("%s is %s: it must be from %.0f to %.0f", column, row.Get(column), least, most)
	}
	if err != nil {
		s.fail(err)
		return 0
	}
	return n
}

// optional is like number, but an empty cell is 0 too.
func (s *sheet) optional(row tabular.Row, column string, least, most float64) float64 {
	if s.text(row, column) == "" {
		return 0
	}
	return s.number(row, column, least, most)
}

func (s *sheet) count(row tabular.Row, column string, most int) int {
	n := s.number(row, column, 0, float64(most))
	if n != float64(int(n)) {
		s.fail(row.Errorf("%s is %s: it must be a whole number", column, row.Get(column)))
	}
	return int(n)
}

// refuseSpreadsheetHabits checks for a row of totals, and for thousands separators in these columns.
func (s *sheet) refuseSpreadsheetHabits(numbers ...string) {
	s.fail(s.RefuseTotals())
	s.fail(s.RefuseThousandsPoints(numbers...))
}

// unread remarks on the columns that were not asked for, since one may be misspelt.
func (s *sheet) unread() []string {
	var names []string
	for _, name := range s.Columns {
		if name != "" && !s.read[tabular.Key(name)] {
			names = append(names, text.Shorten(name, 40))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: ignoring %s; `cotenant replay --help` lists the columns", s.Name, text.List(names[:min(len(names), 8)]))}
}
