package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
)

// tableAxis makes an axis of the named columns, in the table's order.
func tableAxis(table *tabular.Table, names []string) (a axis, remarks []string, err error) {
	if len(table.Rows) == 0 {
		return a, nil, fmt.Errorf("%s has no rows below its header, so there is nothing to queue", table.Name)
	}
	if err := cmp.Or(table.RefuseTotals(), table.RefuseThousandsPoints(names...)); err != nil {
		return a, nil, err
	}
	a = axis{label: table.Name, names: slices.Clone(names), size: int64(len(table.Rows)), rows: table.Rows}
	slices.SortStableFunc(a.names, func(x, y string) int { return table.Column(x) - table.Column(y) })
	a.values = func(i int64) []string {
		values := make([]string, len(a.names))
		for j, name := range a.names {
			values[j] = table.Rows[i].Get(name)
		}
		return values
	}
	for _, name := range a.names {
		remark, err := checkColumn(table, name)
		if err != nil {
			return a, nil, err
		}
		if remark != "" {
			remarks = append(remarks, remark)
		}
	}
	unused := slices.DeleteFunc(slices.Clone(table.Columns), func(column string) bool {
		return column == "" || slices.ContainsFunc(names, func(name string) bool { return tabular.Key(name) == tabular.Key(column) })
	})
	if len(unused) == 0 {
		return a, remarks, nil
	}
	remarks = append(remarks, fmt.Sprintf("%s: no placeholder uses %s", table.Name, text.Shorten(text.List(unused), 300)))
	return a, remarks, checkDistinct(table, a, unused)
}

var thousandsCommas = text.Pattern(`^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$`)

// checkColumn looks for what a spreadsheet does to numbers: decimal commas, a row of units, a gap, #N/A.
func checkColumn(table *tabular.Table, name string) (remark string, err error) {
	var others []tabular.Row
	for _, row := range table.Rows {
		cell := row.Get(name)
		if table.Separator == ';' && tabular.LocalNumber(cell) {
			return "", row.Errorf("%s is %q, which looks like a decimal comma: save numbers with a point, or, if the comma is meant, save the table with tabs or commas", name, cell)
		}
		if !isNumber(cell) {
			others = append(others, row)
		}
	}
	if !slices.ContainsFunc(table.Rows, func(row tabular.Row) bool { return row.Get(name) != "" }) {
		return fmt.Sprintf("%s: the column %s is empty, so every job gets an empty value", table.Name, name), nil
	}
	for _, row := range others {
		if thousandsCommas().MatchString(row.Get(name)) {
			return row.Errorf("%s is %q, which few programs read as one number; it is passed as it stands", name, row.Get(name)).Error(), nil
		}
	}
	if len(others) == 0 || 2*len(others) >= len(table.Rows) {
		return "", nil
	}
	return others[0].Errorf("%s is %.60q where most rows have a number; it is passed as it stands", name, others[0].Get(name)).Error(), nil
}

// checkDistinct refuses rows that would make the same job only because a column was forgotten.
func checkDistinct(table *tabular.Table, a axis, unused []string) error {
	seen := map[string]tabular.Row{}
	for i, row := range table.Rows {
		key := strings.Join(a.values(int64(i)), "\x00")
		earlier, repeated := seen[key]
		if !repeated {
			seen[key] = row
			continue
		}
		for _, column := range unused {
			if row.Get(column) != earlier.Get(column) {
				return row.Errorf("the column %s is not used, so this row would make the same job as line %d: put {%s} in the command or in --name",
					column, earlier.Line, tabular.Key(column))
			}
		}
	}
	return nil
}
