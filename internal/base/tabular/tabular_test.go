package tabular

import (
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const clean = "lr,batch_size\n0.1,8\n0.2,a b\n"

func utf16(t testing.TB, order unicode.Endianness, bom unicode.BOMPolicy, s string) string {
	encoded, err := unicode.UTF16(order, bom).NewEncoder().String(s)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func savedTables(t testing.TB) map[string]string {
	return map[string]string{
		"clean":              clean,
		"BOM":                "\ufeff" + clean,
		"UTF-16LE":           utf16(t, unicode.LittleEndian, unicode.UseBOM, "lr\tbatch_size\r\n0.1\t8\r\n0.2\ta b\r\n"),
		"UTF-16BE":           utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"no final newline":   strings.TrimSpace(clean),
		"semicolons":         strings.ReplaceAll(clean, ",", ";"),
		"tabs":               strings.ReplaceAll(clean, ",", "\t"),
		"sep line":           "sep=|\n" + strings.ReplaceAll(clean, ",", "|"),
		"blank rows":         "\nlr,batch_size\n\n0.1,8\n  \n,\n0.2,a b\n,,,\n\n",
		"title":              "Runs for May,\n,\n" + clean,
		"header as typed":    "LR , Batch Size \n0.1, \"8\"\n 0.2 ,a b\n",
		"trailing separator": strings.ReplaceAll(clean, "\n", ",\n"),
		"two files joined":   "\ufefflr,batch_size\n0.1,8\n\ufefflr,batch_size\n0.2,a b\n",
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	for name, content := range savedTables(t) {
		for _, wanted := range [][]string{nil, {"lr"}, {"batch_size", "lr"}} {
			table, err := Parse("t.csv", strings.NewReader(content), wanted...)
			if err != nil {
				t.Errorf("%s, wanting %v: %v", name, wanted, err)
				continue
			}
			var got []string
			for _, row := range table.Rows {
				got = append(got, row.Get("lr"), row.Get("batch_size"))
			}
			if !slices.Equal(got, []string{"0.1", "8", "0.2", "a b"}) || len(table.Columns) != 2 {
				t.Errorf("%s, wanting %v: got %q under %q", name, wanted, got, table.Columns)
			}
		}
	}
}

func TestCellsKeepTheirText(t *testing.T) {
	table, err := Parse("t.tsv", strings.NewReader("Exported, by me, today\na\tb\n\t{\"x\": 1, \"y\": 2}\n\"two\nlines\"\t\n"), "a")
	if err != nil {
		t.Fatal(err)
	}
	want := []Row{{3, []string{"", `{"x": 1, "y": 2}`}, table}, {4, []string{"two\nlines", ""}, table}}
	if !reflect.DeepEqual(table.Rows, want) {
		t.Errorf("got %+v", table.Rows)
	}
}

func TestBadTablesNameTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"":                           "t.csv is empty",
		"PK\x03\x04\x14\x00":         "t.csv:1: this is a workbook",
		"lr\ncaf\xe9\n":              "t.csv:2: it is not UTF-8",
		"l\x00r\x00":                 "UTF-16 without",
		"rate,seed\n1,2\n":           "t.csv:1: no column is named lr; the header has rate, seed",
		"lr,LR\n1,2\n":               `two columns are named "LR"`,
		"lr,seed\n1,2\nTotal\n":      "t.csv:3: the row has 1 cell,",
		"lr,seed\n0,1,2\n":           "t.csv:2: the row has 3 cells",
		"lr,seed\n1,\"a\n2,b\n3,c\n": "t.csv:2: a cell opens with a double quote",
	} {
		if _, err := Parse("t.csv", strings.NewReader(content), "lr"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestNumbers(t *testing.T) {
	for cell, want := range map[string]string{"12": "", "12.0": "", "1.2e1": "", "12,5": "comma", "NaN": "not a number", "": "empty"} {
		table, err := Parse("t.csv", strings.NewReader("n;m\n"+cell+";1\n"), "n")
		if err != nil {
			t.Fatal(err)
		}
		n, err := table.Rows[0].Number("n")
		if want == "" && (err != nil || n != 12) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, %v", cell, n, err)
		}
	}
}

func TestLines(t *testing.T) {
	const content = "sep=;\r\na b \r\n\r\n;;\n \t\n\tc\rd"
	want := []Line{{2, "a b"}, {6, "\tc"}, {7, "d"}}
	for _, saved := range []string{content, "\ufeff" + content, utf16(t, unicode.LittleEndian, unicode.UseBOM, content)} {
		for _, r := range []io.Reader{strings.NewReader(saved), iotest.OneByteReader(strings.NewReader(saved))} {
			var got []Line
			for line, err := range Lines("f", r) {
				if err != nil {
					t.Fatal(err)
				}
				got = append(got, line)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%q: got %v", saved, got)
			}
		}
	}
}

func TestAsText(t *testing.T) {
	for cell, want := range map[string]string{
		"": "", "a=b": "a=b", "-1e-3": "-1e-3", "+5": "+5", "=1+1": "'=1+1", "\t@x": "'\t@x", "-inf": "'-inf", "--lr": "'--lr", "-1+1": "'-1+1",
	} {
		if got := AsText(cell); got != want {
			t.Errorf("AsText(%q) = %q, want %q", cell, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, content := range savedTables(f) {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		for line, err := range Lines("f", strings.NewReader(content)) {
			if err == nil && (line.Text == "" || strings.ContainsAny(line.Text, "\r\n\x00")) {
				t.Errorf("line %q", line.Text)
			}
		}
		table, err := Parse("f", strings.NewReader(content))
		if err != nil {
			return
		}
		for _, row := range table.Rows {
			if len(row.Cells) != len(table.Columns) {
				t.Errorf("%q under %q", row.Cells, table.Columns)
			}
		}
	})
}
