package tabular

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// The limits of a table.
const (
	MaxTableBytes = 128 << 20
	maxTitleRows  = 50
)

// Read reads a CSV or TSV file; "-" is standard input. Its header is the first row that names all the wanted
// columns, so titles above it are skipped. With none wanted, it is the first of the fullest rows near the top.
func Read(path string, wanted ...string) (*Table, error) {
	if path == "-" {
		return Parse("standard input", os.Stdin, wanted...)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Parse(path, file, wanted...)
}

// Parse is Read for a file that is already open.
func Parse(name string, r io.Reader, wanted ...string) (*Table, error) {
	content, separators, err := load(name, r)
	if err != nil {
		return nil, err
	}
	header := findHeader(content, separators, wanted)
	if header.named == 0 {
		return nil, fmt.Errorf("%s is empty: it needs a row of column names, and rows of values below it", name)
	}
	table := &Table{Name: name, Columns: header.cells, Separator: header.separator, index: map[string]int{}}
	top := Row{Line: header.line, table: table}
	for i, column := range table.Columns {
		if Key(column) == "" {
			table.Columns[i] = ""
			continue
		}
		if table.Has(column) {
			return nil, top.Errorf("two columns are named %.60q: rename one, or add a row of column names", column)
		}
		table.index[Key(column)] = i
	}
	if missing := slices.DeleteFunc(slices.Clone(wanted), table.Has); len(missing) > 0 {
		return nil, top.Errorf("no column is named %s; the header has %s",
			strings.Join(missing, " or "), text.Shorten(strings.Join(table.Columns, ", "), 300))
	}
	if err := table.readRows(content, header.line); err != nil {
		return nil, err
	}
	return table, nil
}

// load gives the text with LF line ends, and the separators that it may have.
func load(name string, r io.Reader) (content string, separators []rune, err error) {
	var all strings.Builder
	separators = []rune{',', '\t', ';'}
	for line, err := range EveryLine(name, r) {
		if err != nil {
			return "", nil, err
		}
		if separator, ok := separatorLine(line.Text); ok && line.Number == 1 {
			separators = []rune{separator}
			line.Text = ""
		}
		if all.Len()+len(line.Text) > MaxTableBytes {
			return "", nil, fmt.Errorf("%s is larger than %dM, which is the limit of a table: split it", name, MaxTableBytes>>20)
		}
		all.WriteString(line.Text)
		all.WriteByte('\n')
	}
	return all.String(), separators, nil
}

type header struct {
	cells     []string
	separator rune
	line      int
	found     int // of the wanted columns
	named     int // cells that are not empty
}

func findHeader(content string, separators []rune, wanted []string) (best header) {
	for _, separator := range separators {
		reader := newReader(content, separator)
		for range maxTitleRows {
			cells, err := reader.Read()
			if err != nil {
				break
			}
			line, _ := reader.FieldPos(0)
			trim(cells)
			row := header{cells: cells, separator: separator, line: line, named: countFilled(cells)}
			for _, column := range wanted {
				if key := Key(column); slices.ContainsFunc(cells, func(cell string) bool { return Key(cell) == key }) {
					row.found++
				}
			}
			if row.beats(best) {
				best = row
			}
		}
	}
	return best
}

func (h header) beats(other header) bool {
	switch {
	case h.found != other.found:
		return h.found > other.found
	case h.found > 0 && h.line != other.line:
		return h.line < other.line
	}
	return h.named > other.named
}

// newReader takes a quote inside a cell as it stands, as in a TSV file that holds JSON.
func newReader(content string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(content))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

func trim(cells []string) {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
}

func countFilled(cells []string) (filled int) {
	for _, cell := range cells {
		if cell != "" {
			filled++
		}
	}
	return filled
}

func (t *Table) readRows(content string, headerLine int) error {
	if err := t.checkQuotes(content, headerLine); err != nil {
		return err
	}
	needed := len(t.Columns)
	for t.Columns[needed-1] == "" && needed > 1 {
		needed--
	}
	t.Columns = t.Columns[:needed]
	reader := newReader(content, t.Separator)
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
		trim(cells)
		row := Row{table: t}
		row.Line, _ = reader.FieldPos(0)
		if row.Line <= headerLine || countFilled(cells) == 0 {
			continue
		}
		if len(cells) < needed {
			return row.Errorf("the row has %s, and the header on line %d has %d: complete it, or remove it if it is a note",
				text.Count(len(cells), "cell"), headerLine, needed)
		}
		if countFilled(cells[needed:]) > 0 {
			return row.Errorf("the row has %d cells, and the header on line %d has %d: put a value that holds %q in double quotes",
				len(cells), headerLine, needed, t.Separator)
		}
		// Files that were joined with cat repeat their header.
		row.Cells = cells[:needed]
		if needed == 1 || !slices.Equal(row.Cells, t.Columns) {
			t.Rows = append(t.Rows, row)
		}
	}
}

// checkQuotes finds a quoted cell that does not end where it should, which would swallow the rows after it.
func (t *Table) checkQuotes(content string, headerLine int) error {
	if !strings.Contains(content, `"`) {
		return nil
	}
	reader := newReader(content, t.Separator)
	reader.LazyQuotes = false
	reader.ReuseRecord = true
	for {
		_, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok && errors.Is(err, csv.ErrQuote) && bad.Line >= headerLine {
			return Row{Line: bad.StartLine, table: t}.Errorf(`a cell opens with a double quote and does not end with one: close it, and write "" for a quote inside it`)
		}
	}
}
