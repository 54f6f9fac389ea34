package tabular

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
)

var totalsLabel = text.Pattern(`(?i)^((grand |sub)?totals?|sum|summe|gesamt):?$`)

// RefuseTotals keeps a spreadsheet's last row from counting as one more. A label in lower case may be a value,
// as in reduction=sum, so it counts only if the rest of the row bears it out.
func (t *Table) RefuseTotals() error {
	if len(t.Rows) < 2 {
		return nil
	}
	last := t.Rows[len(t.Rows)-1]
	at := slices.IndexFunc(last.Cells, totalsLabel().MatchString)
	if at < 0 {
		return nil
	}
	label := last.Cells[at]
	if label == strings.ToLower(label) && !t.endsInSums() {
		return nil
	}
	return last.Errorf("%q looks like a row of totals: remove the row or, if it is a value, move it up", label)
}

// endsInSums reports whether a column of numbers ends in their sum, or in no number at all.
func (t *Table) endsInSums() bool {
	above := t.Rows[:len(t.Rows)-1]
	last := t.Rows[len(t.Rows)-1]
	for column, cell := range last.Cells {
		sum, numeric := sumOf(above, column)
		if !numeric {
			continue
		}
		total, err := strconv.ParseFloat(cell, 64)
		if err != nil || len(above) > 1 && math.Abs(total-sum) <= 1e-6*math.Abs(sum) {
			return true
		}
	}
	return false
}

func sumOf(rows []Row, column int) (sum float64, numeric bool) {
	for _, row := range rows {
		number, err := strconv.ParseFloat(row.Cells[column], 64)
		if err != nil {
			return 0, false
		}
		sum += number
	}
	return sum, true
}

var (
	thousandsPoints = text.Pattern(`^[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+$`)
	decimalPoint    = text.Pattern(`^[-+]?[0-9]+\.[0-9]+$`)
)

// RefuseThousandsPoints refuses a number such as 3.600 in these columns of a table with semicolons. Spreadsheets save
// those where the point separates thousands. One number such as 0.5 shows that in this table it does not.
func (t *Table) RefuseThousandsPoints(columns ...string) error {
	if t.Separator != ';' {
		return nil
	}
	var first error
	for _, row := range t.Rows {
		for _, column := range columns {
			cell := row.Get(column)
			switch {
			case !strings.Contains(cell, "."):
			case thousandsPoints().MatchString(cell):
				if first == nil {
					first = row.Errorf("%s is %q, whose point may separate thousands in a table with semicolons: "+
						"write %s or, if it is a decimal point, save the table with commas or tabs", column, cell, strings.ReplaceAll(cell, ".", ""))
				}
			case decimalPoint().MatchString(cell):
				return nil
			}
		}
	}
	return first
}
