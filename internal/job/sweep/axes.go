package sweep

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// An axis is one dimension of a sweep: a parameter's values, or a table's rows.
type axis struct {
	label  string
	names  []string
	size   int64
	values func(i int64) []string // one for each name
	rows   []tabular.Row          // of a table, whose axis comes first
}

func paramAxis(param string) (axis, error) {
	name, list, found := strings.Cut(param, "=")
	name = strings.TrimSpace(name)
	switch {
	case !found:
		return axis{}, fmt.Errorf("--param %s has no values: write NAME=VALUES, as in lr=1e-3,1e-4 or seed=1..5", param)
	case !validName(name):
		return axis{}, fmt.Errorf("--param %q: a name begins with a letter, and has only letters, digits, points, hyphens and underscores", name)
	case name == idName:
		return axis{}, errors.New("--param id: {id} is the job's own id, so give the parameter another name")
	}
	spans, err := parseValues(list)
	if err != nil {
		return axis{}, fmt.Errorf("--param %s: %w", name, err)
	}
	a := axis{label: name, names: []string{name}}
	starts := make([]int64, len(spans))
	for i, s := range spans {
		starts[i] = a.size
		a.size += min(s.count, math.MaxInt64-a.size)
	}
	a.values = func(i int64) []string {
		at, exact := slices.BinarySearch(starts, i)
		if !exact {
			at--
		}
		return []string{spans[at].value(i - starts[at])}
	}
	return a, nil
}

// axes finds the sweep's dimensions, and checks that they and the placeholders match.
func (r Request) axes(placeholders []string) (axes []axis, remarks []string, err error) {
	var given []string
	for _, param := range r.Params {
		a, err := paramAxis(param)
		if err != nil {
			return nil, nil, err
		}
		if slices.Contains(given, a.label) {
			return nil, nil, fmt.Errorf("--param %s is given twice: list all its values in one, with commas", a.label)
		}
		axes = append(axes, a)
		given = append(given, a.label)
	}
	rest := slices.DeleteFunc(slices.Clone(placeholders), func(name string) bool { return name == idName || slices.Contains(given, name) })
	switch {
	case r.Table == nil && len(given) == 0:
		return nil, nil, errors.New("there is nothing to sweep over: give --param NAME=VALUES or --table FILE")
	case r.Table == nil && len(rest) > 0:
		return nil, nil, fmt.Errorf("{%[1]s} is not a parameter (the sweep has %[2]s): add --param %[1]s=VALUES, or write {{%[1]s}} to pass the braces on",
			rest[0], text.List(given))
	}
	for _, name := range given {
		if !slices.Contains(placeholders, name) {
			return nil, nil, fmt.Errorf("--param %[1]s is not used, so its jobs would all be the same: put {%[1]s} in the command, with no $ before it, or in --name", name)
		}
	}
	if r.Table == nil {
		return axes, nil, nil
	}
	table, err := r.Table(rest...)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range placeholders {
		switch {
		case name == idName && table.Has(name):
			return nil, nil, fmt.Errorf("{id} is the job's own id, and %s has a column of that name too: rename the column", table.Name)
		case slices.Contains(given, name) && table.Has(name):
			return nil, nil, fmt.Errorf("%s is both a --param and a column of %s: drop or rename one", name, table.Name)
		}
	}
	if len(rest) == 0 {
		return nil, nil, fmt.Errorf("no column of %s is used: put one in the command as {NAME}; it has %s", table.Name, text.Shorten(text.List(table.Columns), 300))
	}
	rows, remarks, err := tableAxis(table, rest)
	return append([]axis{rows}, axes...), remarks, err
}

// countJobs multiplies the axes' sizes, and refuses an absurd product.
func countJobs(axes []axis) (int, error) {
	product := 1.0
	sizes := make([]string, len(axes))
	for i, a := range axes {
		product *= float64(a.size)
		sizes[i] = fmt.Sprintf("%s has %d", a.label, a.size)
	}
	if product > job.MaxSubmission {
		return 0, fmt.Errorf("the sweep would have %.15g jobs, and the limit is %d (%s): take fewer values, or use `cotenant map` for many small tasks",
			product, job.MaxSubmission, strings.Join(sizes, ", "))
	}
	return int(product), nil
}

// combination gives the values of the nth of total jobs. The last axis changes fastest.
func combination(axes []axis, n, total int) (params []job.Param) {
	stride := int64(total)
	for _, a := range axes {
		stride /= a.size
		for i, value := range a.values(int64(n) / stride % a.size) {
			params = append(params, job.Param{Name: a.names[i], Value: value})
		}
	}
	return params
}
